"""Late labels from a topic. The events wait in their own topic, and only the labels are held."""

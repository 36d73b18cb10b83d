"""From what the user passes in to numbers: containers, labels, values and the choice of fields."""

"""Labels that come after their events, in another file or topic. No input or output."""

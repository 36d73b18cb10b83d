"""The paths by which pickles of format 1 name their tables. The code is in `events`."""

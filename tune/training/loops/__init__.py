"""Training loops, one for each source of experience."""

"""One module for each tracker. Each is imported only in that tracker's own process."""

"""Terminal output, for the command line and for Python."""

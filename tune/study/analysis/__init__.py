"""Statistics and summaries of a study's results."""

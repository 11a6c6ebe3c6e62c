"""HTML pages and their components."""

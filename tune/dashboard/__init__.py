"""Pages and figures of stored studies, served to a browser or written to a file."""

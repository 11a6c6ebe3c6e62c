"""Export formats for trials and configurations."""

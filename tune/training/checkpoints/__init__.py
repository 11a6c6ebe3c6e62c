"""Policy and checkpoint files."""

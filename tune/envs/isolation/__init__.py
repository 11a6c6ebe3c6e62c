"""Environments whose copies cannot share a process."""

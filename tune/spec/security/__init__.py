"""Trusted code references, and removal of private values from shared files."""

"""Parsing and validation of files, units and code references."""

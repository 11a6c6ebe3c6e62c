"""Validation of options, and their conversion to a study specification."""

"""The objects that the Python API returns."""

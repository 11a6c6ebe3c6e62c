"""Reading and writing Minari datasets."""

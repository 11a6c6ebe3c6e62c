"""The shared core of each algorithm family, and a recipe for each algorithm."""

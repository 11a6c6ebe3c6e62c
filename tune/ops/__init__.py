"""Array math that is independent of any algorithm."""

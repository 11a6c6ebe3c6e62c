"""Learning from a fixed dataset."""

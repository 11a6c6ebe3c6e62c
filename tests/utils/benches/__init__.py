"""Contract-test fixtures, one module for each algorithm family."""

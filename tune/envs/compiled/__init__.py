"""Environments in pure JAX, which compile into the training loop."""

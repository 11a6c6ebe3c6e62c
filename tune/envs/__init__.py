"""Environments: naming, building and stepping them. Only `compiled` imports JAX."""

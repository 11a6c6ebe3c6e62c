"""Specifications of algorithms, configurations, search spaces and environments. Never imports JAX."""

"""Run specifications, JAX settings and batched environment state."""

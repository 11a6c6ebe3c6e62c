"""Policy evaluation on host environments, JAX environments and task families."""

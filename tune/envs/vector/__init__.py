"""Vectorized host environments, in one process or several."""

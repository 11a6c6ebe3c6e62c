"""Digests of user code, which detect changes between runs."""

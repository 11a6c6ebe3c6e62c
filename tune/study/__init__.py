"""Searching, checking the answer, and keeping both. Never imports JAX outside a running trial."""

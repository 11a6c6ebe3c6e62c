"""Learners: an agent with its observation normalizer and experience storage."""

"""Runs a user's command as a training run, and reads its scores."""

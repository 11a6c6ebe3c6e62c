"""Rollouts, replay buffers and datasets."""

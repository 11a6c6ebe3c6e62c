"""Adapters for third-party simulators."""

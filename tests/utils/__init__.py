"""Utilities and environments that the tests share."""

"""Objective functions for the command-line tests."""

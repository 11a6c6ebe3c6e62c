"""Process control and objective functions for the resilience tests."""

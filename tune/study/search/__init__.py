"""Schedulers, samplers and pruners."""

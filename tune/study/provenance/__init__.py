"""The location, version and trust of the user code that a study refers to."""

"""A study's specification, run records and scoring."""

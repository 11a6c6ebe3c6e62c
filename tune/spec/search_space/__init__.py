"""Search spaces: dimensions, conditions and the fields that they apply to."""

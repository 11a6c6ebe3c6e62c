"""Model-agnostic meta-learning: one inner step, used for regression and for policies."""

"""Reading of RL Zoo hyperparameter files. No text in them is evaluated."""

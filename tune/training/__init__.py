"""The loops that turn an agent's pure functions into a training run."""

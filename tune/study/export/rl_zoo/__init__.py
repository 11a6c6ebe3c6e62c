"""Export of a trial as a hyperparameter file for RL Baselines3 Zoo."""

from tune.study.export.rl_zoo.document import render_zoo_file

__all__ = ["render_zoo_file"]

"""Scores a policy that `tune train` saved."""

import sys
from pathlib import Path

import store
from episodes import compute_mean_return
from races import RACES

import tune

race, seed, policy = RACES[sys.argv[1]], int(sys.argv[2]), tune.load_policy(sys.argv[3])
store.write(
    Path("run.json"),
    {"return": compute_mean_return(race, policy, seed), "setting": store.get_platform_info("rl-tune")},
)

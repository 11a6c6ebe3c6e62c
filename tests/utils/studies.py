"""Instant objectives, and ways to run studies on them."""

import random

import tune

X = {"x": {"low": 0.0, "high": 1.0}}


def rising(params, seed):
    """Climbs to x, with a little seed noise."""
    noise = random.Random(seed).gauss(0, 0.01)
    for step in range(1, 11):
        yield step * 100, params["x"] * step / 10 + noise


def search(train=rising, **options):
    usual = {"space": X, "workers": 0, "storage": ":memory:", "confirm_seeds": 0, "progress": False}
    return tune.run(train, **usual | options)


def trials(result):
    return list(result.history.trials.values())


def recorded(train):
    """The same objective, and the list of the (params, seed) that it has been called with."""
    calls = []

    def train_and_record(params, seed):
        calls.append((dict(params), seed))
        yield from train(params, seed)

    return train_and_record, calls

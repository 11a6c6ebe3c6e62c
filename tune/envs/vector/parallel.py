"""A vectorized host environment whose copies are sharded across processes."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from itertools import chain, pairwise
from typing import Any

import numpy as np

from tune.envs.isolation.isolated import start_env_process
from tune.envs.vector.child_process import ChildProcess
from tune.envs.vector.sync import Observations, StepResult, SyncVectorEnv
from tune.spec.environments import EnvSpec


class ParallelVectorEnv:
    """Has the interface and results of `SyncVectorEnv`. Each process steps one shard of the copies."""

    def __init__(self, spec: EnvSpec, count: int, workers: int, keep_infos: bool = False) -> None:
        workers = min(workers, count)
        self.shards = [slice(*ends) for ends in pairwise(count * n // workers for n in range(workers + 1))]
        self.children: list[ChildProcess] = []
        with ExitStack() as cleanup:
            for shard in self.shards:
                child = start_env_process(_serve_shard, spec, shard.stop - shard.start, keep_infos)
                self.children.append(cleanup.enter_context(closing(child)))
            self.spaces, self.horizon = self._receive_replies()[0]
            # All connections close before any wait, so that the children shut down concurrently.
            for child in self.children:
                cleanup.callback(child.connection.close)
            self.close = cleanup.pop_all().close

    def reset(self, seeds: list[int]) -> Observations:
        return _concatenate_shards(self._call_children("reset", seeds))

    def step(self, actions: np.ndarray, active: Any = None) -> StepResult:
        results = self._call_children("step", actions, *([] if active is None else [active]))
        next_observation, *columns, observations, infos = zip(*results, strict=True)
        reward, terminated, done, success = map(np.concatenate, columns)
        merged = _concatenate_shards(next_observation)
        observation = _concatenate_shards(observations) if done.any() else merged
        return StepResult(merged, reward, terminated, done, success, observation, list(chain(*infos)))

    def get_last_metrics(self) -> list[dict[str, float]]:
        return list(chain(*self._call_children("get_last_metrics")))

    def _call_children(self, method: str, *batches: Any) -> list[Any]:
        for child, shard in zip(self.children, self.shards, strict=True):
            child.send((method, [batch[shard] for batch in batches]))
        return self._receive_replies()

    def _receive_replies(self) -> list[Any]:
        return [child.receive() for child in self.children]


type VectorEnv = SyncVectorEnv | ParallelVectorEnv


def open_envs(spec: EnvSpec, count: int, workers: int, keep_infos: bool = False) -> VectorEnv:
    """Opens `count` copies of `spec`: in this process if `workers` is 0, or one per process if isolated."""
    if workers or spec.isolated:
        return ParallelVectorEnv(spec, count, count if spec.isolated else workers, keep_infos)
    return SyncVectorEnv(spec, count, keep_infos)


def _serve_shard(spec: EnvSpec, count: int, keep_infos: bool) -> Generator[Any, Any]:
    with closing(SyncVectorEnv(spec, count, keep_infos)) as envs:
        reply = envs.spaces, envs.horizon
        while True:
            method, batches = yield reply
            reply = getattr(envs, method)(*batches)


def _concatenate_shards(shards: Sequence[Observations]) -> Observations:
    return {name: np.concatenate([shard[name] for shard in shards]) for name in shards[0]}

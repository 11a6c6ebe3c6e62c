"""Deterministic resets for panda-gym."""

from typing import Any

import gymnasium


class SeededReset(gymnasium.Wrapper):
    """Seeds every `reset`, since an unseeded one samples its goal from system entropy."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        seed = int(self.np_random.integers(2**31)) if seed is None else seed
        return self.env.reset(seed=seed, options=options)

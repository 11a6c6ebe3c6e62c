"""A learner's methods as jitted functions, for host loops and loaded policies."""

from functools import lru_cache, partial
from typing import Any

from tune.training.core.run_spec import StaticConfig, TracedParams
from tune.training.core.runtime import JIT_CACHE_SIZE, jit_function
from tune.training.learners.base import make_learner


@lru_cache(JIT_CACHE_SIZE)
class JittedFunctions:
    """Shared by all runs with an equal `static_config`. Each function takes `TracedParams` first."""

    def __init__(self, static_config: StaticConfig) -> None:
        def call_method(name: str, traced_params: TracedParams, *arguments: Any) -> Any:
            return getattr(make_learner(static_config, traced_params), name)(*arguments)

        self.init = jit_function(partial(call_method, "init"))
        self.explore = jit_function(partial(call_method, "explore"))
        self.exploit = jit_function(partial(call_method, "exploit"))
        self.sample = jit_function(partial(call_method, "sample"))
        self.learn = jit_function(partial(call_method, "learn"), donate=(1,))

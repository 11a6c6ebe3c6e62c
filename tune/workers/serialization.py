"""Serializes a user object, such as a function defined in a notebook, for worker processes."""

import pickle
import sys
from functools import lru_cache
from typing import Any

import cloudpickle

from tune.errors import InputError


class SerializedObject:
    """Pickled once and unpickled once per worker, so that the worker's compilation cache stays valid."""

    def __init__(self, content: Any, eager: bool) -> None:
        """If `eager`, pickles `content` now, so that an unpicklable object is rejected before training."""
        self.content, self._payload = content, _serialize(content) if eager else None

    def __reduce__(self) -> tuple[Any, ...]:
        return _deserialize, (self._payload or _serialize(self.content),)


def _serialize(content: Any) -> bytes:
    module = sys.modules.get(getattr(content, "__module__", ""))
    package = module.__name__.partition(".")[0] if module else "__main__"
    # A module that was loaded from a path cannot be imported by its name in another process.
    if package != "__main__" and not any(finder.find_spec(package, None) for finder in sys.meta_path):
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(content)
    except Exception as error:
        raise InputError(
            f"The algorithm cannot be sent to a worker process: {error}. "
            "Create that object inside the function, or use workers=0."
        ) from None


@lru_cache(maxsize=1)
def _deserialize(payload: bytes) -> SerializedObject:
    return SerializedObject(pickle.loads(payload), eager=False)

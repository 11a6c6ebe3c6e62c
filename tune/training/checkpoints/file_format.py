"""The policy and checkpoint file format: safetensors arrays and a JSON header, with no executable code."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tune.errors import InputError
from tune.spec.stored_keys import get_stored_key, has_stored_keys
from tune.training.checkpoints.header import Evaluation as Evaluation
from tune.training.checkpoints.header import Header, open_saved_file

type Arrays = dict[str, np.ndarray]


def _iterate_stored_leaves(tree: Any, prefix: tuple[Any, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Yields (tensor name, leaf) in the order of `jax.tree.leaves`."""
    for path, node in jax.tree.leaves_with_path(tree, is_leaf=has_stored_keys):
        if has_stored_keys(node):
            for field_name, child in zip(node._fields, node, strict=True):
                key = jax.tree_util.DictKey(get_stored_key(node, field_name))
                yield from _iterate_stored_leaves(child, (*prefix, *path, key))
        else:
            yield jax.tree_util.keystr((*prefix, *path), simple=True, separator="/"), node


def flatten_tree(tree: Any) -> Arrays:
    """Returns the leaves of `tree` by stored tensor name."""
    return {name: np.asarray(leaf, order="C") for name, leaf in _iterate_stored_leaves(tree)}


@dataclass(frozen=True)
class CheckpointFile:
    """A policy or checkpoint file, loaded into memory."""

    path: Path
    header: Header
    arrays: Arrays

    @staticmethod
    def read(path: Path) -> CheckpointFile:
        """Raises `InputError` if `path` is missing or invalid."""
        with open_saved_file(path) as (header, file):
            names = file.keys()
            return CheckpointFile(path, header, {name: file.get_tensor(name) for name in names})

    def restore_tree(self, template: Any) -> Any:
        """Returns the tree of `template`, with each leaf replaced by the stored array of the same name."""
        expected = {name: np.shape(leaf) for name, leaf in _iterate_stored_leaves(template)}
        roots = tuple(f"{name}/" for name in template)
        stored = {name: array.shape for name, array in self.arrays.items() if f"{name}/".startswith(roots)}
        for name in expected | stored:
            if stored.get(name) != expected.get(name):
                raise InputError(
                    f"{self.path} does not fit this run's networks: the shape of {name} is "
                    f"{stored.get(name, 'missing')} in the file, expected {expected.get(name, 'none')}."
                )
        return jax.tree.unflatten(jax.tree.structure(template), [self.arrays[name] for name in expected])

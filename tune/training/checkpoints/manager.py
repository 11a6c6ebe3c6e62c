"""Saving a run's policy and checkpoints, and starting from them."""

from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import safetensors.numpy

from tune.envs.factory import make_env
from tune.envs.space_codec import encode_space
from tune.errors import InputError
from tune.spec.algorithm import Algorithm
from tune.spec.parsing.files import write_atomically
from tune.spec.registry import ALGORITHMS
from tune.spec.save_options import SaveOptions
from tune.spec.security.privacy import withhold_from_policy_header
from tune.spec.stored_keys import get_stored_key
from tune.training.checkpoints.file_format import CheckpointFile, flatten_tree
from tune.training.checkpoints.header import Evaluation, Header, encode_metadata, read_header
from tune.training.core.run_spec import RunSpec
from tune.training.learners.base import Policy, TrainState, make_learner
from tune.training.loops.base import Loop


def read_policy(file: CheckpointFile, template: TrainState) -> Policy:
    """Returns the policy in `file`, with the tree structure of `template.policy`."""
    parts = file.restore_tree(_get_policy_parts(template))
    return Policy(parts["policy"], parts["normalizer"])


def _get_policy_parts(train_state: TrainState) -> dict[str, Any]:
    return {"policy": train_state.agent.policy, "normalizer": train_state.normalizer}


def inherit_image_scaling(run: RunSpec, save_options: SaveOptions) -> RunSpec:
    """Returns `run` with the `scale_images` of the checkpoint or policy whose weights it starts from."""
    checkpoint = save_options.checkpoint
    path = checkpoint if checkpoint and checkpoint.exists() else save_options.start_from
    if path and path == checkpoint and read_header(path).env.has_action_mask is None:
        run = run.update_envs(has_action_mask=None)
    return run if path is None else run.update_envs(scale_images=read_header(path).env.scale_images)


def _check_same_values(path: Path, stored: dict[str, Any], current: dict[str, Any]) -> None:
    for name, value in stored.items():
        if current.get(name) != value:
            raise InputError(
                f"{path} is the checkpoint of another run: it has {name}={value}, not {current.get(name)}. "
                "Name another file, or use --from-policy to start from its networks."
            )


def _get_run_settings(header: Header) -> dict[str, Any]:
    """Returns what a resumed run must share with its checkpoint, apart from the configuration."""
    # `isolated` only chooses the processes in which the environments run.
    excluded: Any = dict.fromkeys(("step", "curve", "config"), True)
    excluded |= {"env": {"isolated"}, "eval_env": {"isolated"}}
    return header.model_dump(exclude=excluded) | {"dataset": header.dataset}


class CheckpointManager:
    """Saves and restores the state of one run's `loop`."""

    def __init__(self, algorithm: Algorithm, run: RunSpec, loop: Loop) -> None:
        self.algorithm, self.run, self.loop = algorithm, run, loop

    @cached_property
    def _header(self) -> Header:
        run = self.run
        with make_env(run.env) as env:
            header = Header(
                algorithm=self.algorithm.name,
                built_in=ALGORITHMS.get(self.algorithm.name) == self.algorithm,
                config=run.config.model_dump(mode="json"),
                env=run.env,
                eval_env=run.eval_env,
                eval_episodes=run.eval_episodes,
                evaluation=run.evaluation,
                dataset=run.dataset,
                steps=run.steps,
                seed=run.seed,
                observation_space=encode_space(env.observation_space, bounds=False),
                action_space=encode_space(env.action_space, bounds=True),
            )
        # Round-trip through JSON, so that it compares equal to a stored header.
        return Header.model_validate_json(header.model_dump_json())

    def _build_header_record(self, curve: list[Evaluation]) -> dict[str, Any]:
        return self._header.model_copy(update={"step": self.loop.step, "curve": curve}).to_record()

    @cached_property
    def _weight_fields(self) -> dict[str, str]:
        """By stored key, the fields of the agent's state that a policy file holds."""
        field_names = "policy", *make_learner(self.loop.static_config, self.loop.traced_params).agent.weights
        return {get_stored_key(self.loop.train_state.agent, name): name for name in field_names}

    def _get_weights(self) -> dict[str, Any]:
        train_state = self.loop.train_state
        weights = {key: getattr(train_state.agent, name) for key, name in self._weight_fields.items()}
        return _get_policy_parts(train_state) | weights

    def serialize_policy(self, curve: list[Evaluation]) -> bytes:
        """Returns the contents of the policy file, with private values removed from its header."""
        header_record = withhold_from_policy_header(self._build_header_record(curve))
        return safetensors.numpy.save(flatten_tree(self._get_weights()), encode_metadata(header_record))

    def load_weights(self, path: Path) -> None:
        """Replaces the loop's network weights and normalizer with those in `path`."""
        file = CheckpointFile.read(path)
        if file.header.algorithm != self.algorithm.name:
            raise InputError(f"{path} was trained by {file.header.algorithm}, not {self.algorithm.name}.")
        weights, state = jax.device_put(file.restore_tree(self._get_weights())), self.loop.train_state
        agent = state.agent._replace(**{name: weights[key] for key, name in self._weight_fields.items()})
        self.loop.train_state = state._replace(agent=agent, normalizer=weights["normalizer"])

    def write_checkpoint(self, path: Path, curve: list[Evaluation]) -> None:
        """Writes the loop's snapshot and the policy, so that a checkpoint also loads as a policy."""
        arrays = flatten_tree(self._get_weights() | {"loop": self.loop.snapshot()})
        with write_atomically(path) as temp_path:
            safetensors.numpy.save_file(arrays, temp_path, encode_metadata(self._build_header_record(curve)))

    def resume(self, path: Path) -> list[Evaluation]:
        """Restores the loop from the checkpoint at `path`, and returns its evaluations."""
        file = CheckpointFile.read(path)
        if not any(name.startswith("loop/") for name in file.arrays):
            raise InputError(f"{path} is a policy, not a checkpoint. --from-policy starts from one.")
        _check_same_values(path, _get_run_settings(file.header), _get_run_settings(self._header))
        stored_config = file.header.parse_config(type(self.run.config))
        _check_same_values(path, stored_config.model_dump(mode="json"), self._header.config)
        self.loop.restore(file.restore_tree({"loop": self.loop.snapshot()})["loop"], file.header.step)
        return file.header.curve

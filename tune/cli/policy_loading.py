"""Opening a policy for `play` and `collect` without importing code that the user has not named."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tune.envs.names import resolve_env
from tune.envs.wrappers import WrapperCall
from tune.errors import InputError
from tune.spec.environments import EnvSpec
from tune.spec.extractors import EXTRACTOR, rebase_extractors
from tune.spec.options import Options
from tune.spec.parsing.references import expand_user_path
from tune.spec.security.privacy import check_supplied, is_withheld, split_call
from tune.spec.security.trust import check_trusted, record_trusted, resolve_policy_extractor
from tune.study.storage.policy_paths import read_private_header
from tune.training.checkpoints.file_format import CheckpointFile
from tune.training.checkpoints.header import Header


def open_policy(path: Path, options: Options) -> tuple[CheckpointFile, EnvSpec]:
    """Returns the policy, and the environment in which to run it."""
    if len(options.env) > 1:
        raise InputError(f"A policy runs in one environment, got env={options.env}. Pass --env once.")
    checkpoint = CheckpointFile.read(path)
    env = _resolve_paths(checkpoint.header.eval_env, path.resolve().parent)
    private_header = read_private_header(path)
    config = _resolve_extractor(checkpoint.header.config, private_header, path, options)
    if private_header:
        header = Header.model_validate(private_header)
        checkpoint = replace(checkpoint, header=header)
        env = _restore_private_values(env, header.eval_env)
    wrappers = tuple(WrapperCall.parse(wrapper).text for wrapper in options.wrappers)
    record_trusted(wrappers)
    if options.env:
        env = resolve_env(options.env[0], {}, wrappers).model_copy(update={"scale_images": env.scale_images})
        record_trusted([env.id])
    else:
        wrappers = _merge_wrappers(env.wrappers, wrappers, private_header is not None)
        env = env.model_copy(update={"wrappers": wrappers})
        if private_header is None:
            check_trusted([env.id, *env.wrappers])
    env = env.with_arguments(options.env_kwargs)
    check_supplied(env.kwargs, "--env-kwarg")
    for wrapper in filter(is_withheld, env.wrappers):
        raise InputError(f"The arguments of {wrapper} were withheld from {path}. Supply them with --wrapper.")
    return replace(checkpoint, header=checkpoint.header.model_copy(update={"config": config})), env


def _resolve_extractor(
    shared: dict[str, Any], private_header: dict[str, Any] | None, path: Path, options: Options
) -> dict[str, Any]:
    """Returns the policy's configuration, with the feature extractor that `options` name or else its own."""
    for name in options.set.keys() - {EXTRACTOR}:
        raise InputError(f"--set {name} cannot change {path}. It only names a policy's {EXTRACTOR}.")
    config, named = private_header["config"] if private_header else shared, options.set.get(EXTRACTOR)
    if private_header and config.get(EXTRACTOR) and not named:
        moved = rebase_extractors(shared, path.resolve().parent)[EXTRACTOR]
        named = moved if expand_user_path(_get_file(moved)).is_file() else config[EXTRACTOR]
    return resolve_policy_extractor(config, path, named and str(named))


def _resolve_paths(env: EnvSpec, directory: Path) -> EnvSpec:
    """Resolves the file references of `env` against `directory`, the policy's directory."""

    def resolve_reference(reference: str) -> str:
        file = _get_file(reference)
        path = str((directory / expand_user_path(file)).resolve()) if file else ""
        return path + reference.removeprefix(file)

    wrappers = tuple(map(resolve_reference, env.wrappers))
    return env.model_copy(update={"id": resolve_reference(env.id), "wrappers": wrappers})


def _get_file(reference: str) -> str:
    source = split_call(reference)[0].rpartition(":")[0]
    return source if source.endswith(".py") else ""


def _restore_private_values(shared: EnvSpec, private: EnvSpec) -> EnvSpec:
    """`private`, with the files of `shared` where they exist: a moved or copied project uses its own."""

    def choose_file(shared_reference: str, reference: str) -> str:
        file = _get_file(shared_reference)
        return file + reference.removeprefix(_get_file(reference)) if Path(file).is_file() else reference

    wrappers = tuple(map(choose_file, shared.wrappers, private.wrappers, strict=True))
    return private.model_copy(update={"id": choose_file(shared.id, private.id), "wrappers": wrappers})


def _merge_wrappers(stored: tuple[str, ...], added: tuple[str, ...], is_own_policy: bool) -> tuple[str, ...]:
    """Appends `added`. In another user's policy, a wrapper replaces the stored one of the same name."""
    merged = list(stored)
    indices = {} if is_own_policy else {split_call(wrapper)[0]: index for index, wrapper in enumerate(stored)}
    for wrapper in added:
        index = indices.pop(split_call(wrapper)[0], len(merged))
        merged[index : index + 1] = [wrapper]
    return tuple(merged)

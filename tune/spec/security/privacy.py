"""Removal of credentials and home paths from files that are meant to be shared."""

import ast
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from tune.errors import InputError
from tune.spec.extractors import map_extractors
from tune.spec.parsing.tagged_values import WITHHELD
from tune.spec.security.user_records import get_record_path, write_record

REDACTED = "<withheld>"
"""Replaces a secret inside text."""
MIN_SECRET_LENGTH = 4
"""A shorter value is withheld as an argument, but is not searched for in text."""

_CREDENTIAL_NAME = re.compile(
    r"(^|_)(secrets?|pass(word|wd|phrase)|credentials?|authorization|cookies?)(_|$)|(password|secret|apikey)$"
    r"|(^|_)(auth|pass|pwd|jwt|bearer|dsn|(api|access|auth)?token)$"
    r"|(^|_)(api|access|private|licen[cs]e|auth|ssh|account|app|client|service|wandb|openai)_?keys?(_|$)"
)
_CREDENTIAL_VALUE = re.compile(
    r"(?<=://)[^/\s:@]*:[^/\s]+(?=@)|(?<=Bearer )[\w.~+/=-]{8,}|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*"
    r"|\b(sk-|gh[pousr]_|github_pat_|hf_|xox[abp]-|AKIA)(?=[\w-]*[A-Z\d])[\w-]{16,}"
)
_ASSIGNMENT = re.compile(r"""\b([\w-]{1,64})=(?=("[^"]*"|'[^']*'|[^\s&;,)'"]+))""")
_CALL = re.compile(r"(.*?[.:]?\w)(\((?!.*\.py:\w+(?:\(|$)).*\))", re.DOTALL)


def _is_credential(name: object, value: Any) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", str(name)).lower()
    if value is None or value == "" or isinstance(value, bool | float):
        return False
    if isinstance(value, int) and not re.search(r"(password|passwd|key)$", words):
        return False  # Such as `pad_token=0` or `secret_number=7`.
    return bool(_CREDENTIAL_NAME.search(words))


def _iterate_leaves(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _iterate_leaves(item)
    elif isinstance(value, str | int) and not isinstance(value, bool):
        yield str(value)


def find_secrets(value: Any) -> set[str]:
    """Returns the credentials at any depth of `value`, which is JSON data."""
    secrets = set[str]()
    if isinstance(value, Mapping):
        for name, item in value.items():
            secrets.update(_iterate_leaves(item) if _is_credential(name, item) else find_secrets(item))
    elif isinstance(value, list | tuple):
        secrets.update(*map(find_secrets, value))
        for flag, text in pairwise(value):  # A command's arguments, such as `--api-key`, `KEY`.
            if isinstance(text, str) and re.fullmatch(r"--?[\w.-]+", str(flag)) and text[:2] != "--":
                secrets |= {text} if find_secrets(f"{flag}={text}") - find_secrets(text) else set()
    elif isinstance(value, str):
        for match in _CREDENTIAL_VALUE.finditer(value):
            secrets |= {match[0], match[0].partition(":")[2]}
        for name, text in _ASSIGNMENT.findall(value):
            if _is_credential(name, None if re.fullmatch(r"[\d.]{1,3}|True|False|None", text) else text):
                secrets.add(text.strip("'\""))
    return secrets - {"", REDACTED}


def redact_text(text: str, secrets: Iterable[str] = ()) -> str:
    """Replaces credentials and `secrets` in `text` with `REDACTED`, and home directories with `~`."""
    for secret in sorted({*secrets, *find_secrets(text)}, key=len, reverse=True):
        if len(secret) >= MIN_SECRET_LENGTH:
            text = text.replace(secret, REDACTED)
    homes = [re.escape(str(home)) for home in (Path.home(), Path.home().resolve()) if home.name]
    return re.sub(rf"(?<![\w.~-])({'|'.join([*homes, r'/(home|Users)/[\w.-]+'])})(?![\w-])", "~", text)


def _withhold_value(value: Any) -> Any:
    if isinstance(value, Mapping):
        return withhold_arguments(value)
    if isinstance(value, list | tuple):
        return [_withhold_value(item) for item in value]
    is_private = isinstance(value, str) and (find_secrets(value) or redact_text(value) != value)
    return dict(WITHHELD) if is_private else value


def withhold_arguments(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a copy of `kwargs` in which each credential and home path, at any depth, is `WITHHELD`."""
    return {
        name: dict(WITHHELD) if _is_credential(name, value) else _withhold_value(value)
        for name, value in kwargs.items()
    }


def is_withheld(value: Any) -> bool:
    """Returns whether `value`, or any part of it, was withheld."""
    if isinstance(value, Mapping):
        return value == WITHHELD or any(map(is_withheld, value.values()))
    if isinstance(value, list | tuple):
        return any(map(is_withheld, value))
    return isinstance(value, str) and REDACTED in value


def check_supplied(arguments: Mapping[str, Any], flag: str) -> None:
    """Raises `InputError` that names each withheld argument, and the option `flag` that supplies it."""
    if names := [name for name, value in arguments.items() if is_withheld(value)]:
        remedy = " ".join(f"{flag} {name}=VALUE" for name in names)
        raise InputError(f"The value of {', '.join(names)} was withheld from this file. Add {remedy}.")


def make_portable_path(text: str, directory: Path) -> str:
    """Makes an absolute path relative to `directory`, or to `~` if that would reveal the home directory."""
    path, directory, home = Path(text), directory.resolve(), Path.home().resolve()
    if not path.is_absolute():
        return text
    if path.is_relative_to(home) and not directory.is_relative_to(home):
        return str("~" / path.relative_to(home))
    relative_path = os.path.relpath(path, directory)
    return relative_path if relative_path.startswith("../") or text.endswith(".py") else f"./{relative_path}"


def split_call(reference: str) -> tuple[str, str]:
    """Splits `module.Wrapper(4)` into `module.Wrapper` and `(4)`."""
    match = _CALL.fullmatch(reference)
    return (match[1], match[2]) if match else (reference, "")


def make_portable_reference(reference: str, directory: Path) -> str:
    """Returns `reference` with its file relative to `directory` and its private arguments withheld."""
    target, arguments = split_call(reference)
    stem, separator, name = target.rpartition(".py:")
    if separator:
        target = f"{make_portable_path(f'{stem}.py', directory)}:{name}"
    return target + (f"({REDACTED})" if _has_private_arguments(arguments) else arguments)


def _has_private_arguments(arguments: str) -> bool:
    try:
        nodes = list(ast.walk(ast.parse(f"call{arguments}")))
    except SyntaxError:
        nodes = []
    keys = [key for node in nodes if isinstance(node, ast.Dict) for key in node.keys]
    has_credential_key = any(isinstance(key, ast.Constant) and _is_credential(key.value, "?") for key in keys)
    return has_credential_key or bool(find_secrets(arguments)) or redact_text(arguments) != arguments


def withhold_from_policy_header(header: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `header` without private values. `recover_policy_header` reverses this for the same user."""
    shared = make_shared_header(header, Path())
    if shared != header:
        write_record(_locate_header_record(shared), json.dumps(header))
    return shared


def recover_policy_header(shared: dict[str, Any]) -> dict[str, Any]:
    """Returns the header that `withhold_from_policy_header` recorded for `shared`, or else `shared`."""
    path = _locate_header_record(shared)
    return json.loads(path.read_bytes()) if path.is_file() else shared


def _locate_header_record(shared: Mapping[str, Any]) -> Path:
    return get_record_path("headers", json.dumps(shared, sort_keys=True).encode())


def make_shared_header(header: Mapping[str, Any], directory: Path) -> dict[str, Any]:
    """Returns a policy's JSON header without credentials, and with paths relative to `directory`."""
    algorithm = make_portable_reference(header["algorithm"], directory)
    config = map_extractors(header["config"], lambda value: make_portable_reference(value, directory))
    shared = {**header, "algorithm": algorithm, "config": withhold_arguments(config)}
    for key in ("env", "eval_env"):
        env = header[key]
        shared[key] = env | {
            "id": make_portable_reference(env["id"], directory),
            "kwargs": withhold_arguments(env["kwargs"]),
            "wrappers": [make_portable_reference(wrapper, directory) for wrapper in env["wrappers"]],
        }
    if dataset := header.get("dataset"):
        shared["dataset"] = dataset | {"name": make_portable_path(dataset["name"], directory)}
    return shared


def withhold_from_dataset_metadata(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Returns Minari metadata with its text redacted, and without an `env_spec` that has a private value."""
    shared = dict(metadata)
    if "env_spec" in shared and is_withheld(withhold_arguments(json.loads(shared["env_spec"]))):
        del shared["env_spec"]
    return {name: redact_text(value) if isinstance(value, str) else value for name, value in shared.items()}

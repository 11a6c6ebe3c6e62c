"""Wrappers as users write them: `file.py:Name`, `module:Name` or Gymnasium's `Name`, then `(arguments)`."""

import ast
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import gymnasium

from tune.errors import InputError, make_unknown_name_error
from tune.spec.environments import get_wrapper_prefix
from tune.spec.parsing.references import load_reference, make_absolute_reference

_CALL = re.compile(r"(?P<reference>(?:.*\.py:)?[\w.:]+)(?P<arguments>\(.*\))?")


class WrapperCall(NamedTuple):
    """A wrapper and its parsed arguments."""

    text: str
    """The same call, with an absolute path, valid in any working directory."""
    wrapper: Callable[..., Any]
    args: list[Any]
    kwargs: dict[str, Any]

    @classmethod
    def parse(cls, text: str) -> WrapperCall:
        """Imports the wrapper that `text` names, and validates its arguments."""
        match = _CALL.fullmatch(text.strip())
        if not match:
            raise InputError(f"The wrapper '{text}' must have the form file.py:Name or module:Name(size=4).")
        reference, arguments = match["reference"], match["arguments"] or ""
        wrapper = load_reference(f"gymnasium.wrappers:{reference}" if reference.isidentifier() else reference)
        args, kwargs = _parse_literals(arguments or "()", text)
        try:
            inspect.signature(wrapper).bind_partial("env", *args, **kwargs)
        except TypeError as error:
            raise InputError(f"The wrapper {text} has invalid arguments: {error}.") from None
        return cls(make_absolute_reference(reference) + arguments, wrapper, args, kwargs)

    def _bind_arguments(self, env: gymnasium.Env, overrides: Mapping[str, Any]) -> inspect.BoundArguments:
        signature = inspect.signature(self.wrapper)
        bound, kwargs = signature.bind_partial(env, *self.args), {**self.kwargs, **overrides}
        names = list(signature.parameters)[1:]
        if not any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values()):
            for name in overrides.keys() - names:
                prefix = get_wrapper_prefix(self.text)
                raise make_unknown_name_error("argument", prefix + name, [prefix + each for each in names])
        bound.arguments.update({name: kwargs.pop(name) for name in overrides if name in bound.arguments})
        try:
            return signature.bind(*bound.args, **kwargs)
        except TypeError as error:
            raise InputError(f"The wrapper {self.text} has invalid arguments: {error}.") from None

    def wrap_env(self, env: gymnasium.Env, overrides: Mapping[str, Any]) -> gymnasium.Env:
        """Applies the wrapper to `env`. The arguments in `overrides` replace those of the call."""
        bound = self._bind_arguments(env, overrides)
        wrapped = self.wrapper(*bound.args, **bound.kwargs)
        if not isinstance(wrapped, gymnasium.Env):
            raise InputError(f"Wrapper {self.text} returned a {type(wrapped).__name__}, not a gymnasium.Env.")
        return wrapped


def _parse_literals(arguments: str, text: str) -> tuple[list[Any], dict[str, Any]]:
    try:
        call: Any = ast.parse(f"wrapper{arguments}", mode="eval").body
        if not isinstance(call.func, ast.Name):
            raise SyntaxError("more than one call")
        kwargs = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        return list(map(ast.literal_eval, call.args)), kwargs
    except SyntaxError, ValueError, AttributeError:
        raise InputError(f"The arguments in {text} must be Python literals, such as 4 or 'zero'.") from None


def iterate_wrappers(env: gymnasium.Env) -> Iterator[gymnasium.Wrapper]:
    """Yields the wrappers of `env`, outermost first."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def get_time_limit(env: gymnasium.Env) -> int | None:
    """Returns the smallest limit of any `TimeLimit` wrapper of `env`.

    `env.spec.max_episode_steps` exists only for registered environments, and is only the outermost limit.
    """
    limits = [layer for layer in iterate_wrappers(env) if isinstance(layer, gymnasium.wrappers.TimeLimit)]
    return min((limit._max_episode_steps for limit in limits), default=None)


def reject_running_statistics(env: gymnasium.Env) -> None:
    """Raises `InputError` for a wrapper with running statistics, which are per copy and not saved."""
    for layer in iterate_wrappers(env):
        has_statistics = any(map(_is_running_statistic, (layer, *vars(layer).values())))
        if has_statistics and getattr(layer, "update_running_mean", True):
            raise InputError(
                f"The wrapper {type(layer).__name__} keeps running statistics, which would distort scores "
                "and are not saved with a policy. Remove it, and use the built-in "
                "`--set normalize_observations=true` or `--set normalize_rewards=true`."
            )


def _is_running_statistic(value: object) -> bool:
    words = {word for name in getattr(value, "__dict__", ()) for word in name.lower().split("_")}
    return {"mean", "count"} <= words and not words.isdisjoint({"var", "variance", "std", "m2"})

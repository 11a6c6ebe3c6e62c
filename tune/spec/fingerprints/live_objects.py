"""The fingerprint of a function or class given in Python: its bytecode, and every value that it refers to."""

import dis
import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from tune.spec.fingerprints import source_files
from tune.spec.fingerprints.source_files import Fingerprint, compute_digest, find_module_files

MAX_DEPTH = 50
"""Values nested deeper than this are compared by type alone."""
_CLASS_METADATA = {"__doc__", "__firstlineno__", "__module__", "__dict__", "__weakref__", "_abc_impl"}


def fingerprint_object(root: Any, name: str) -> Fingerprint:
    """Returns a digest for each project function and class reachable from `root`, and their variables."""
    walker = _Walker()
    walker.add_entry(name, root)
    return walker.fingerprint | source_files.fingerprint_files(walker.files)


def _is_project_object(value: Any) -> bool:
    """Returns True for a definition in a project file, a script or a notebook."""
    module_name = getattr(value, "__module__", None) or "__main__"
    if isinstance(value, FunctionType):  # `functools.wraps` copies `__module__`.
        module_name = value.__globals__.get("__name__", "__main__")
    if module_name.partition(".")[0] in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(module_name), "__file__", None)
    return module_name == "__main__" or file is None or source_files.is_project_file(Path(file))


def _walk_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for instruction in dis.get_instructions(code):
        yield instruction
        if isinstance(instruction.argval, CodeType):
            yield from _walk_instructions(instruction.argval)


class _Walker:
    def __init__(self) -> None:
        self.fingerprint: Fingerprint = {}
        self.files: list[Path] = []
        self._descriptions: dict[int, tuple[Any, str]] = {}
        """By `id`. Each value is held so that its `id` is not reused."""

    def add_entry(self, name: str, value: Any, depth: int = 0) -> None:
        description = self._describe(value, depth + 1)
        # Two lambdas, or two closures of one function, share a name.
        description = self.fingerprint.get(name, "") + description
        self.fingerprint[name] = compute_digest(description.encode(errors="backslashreplace"))

    def _describe(self, value: Any, depth: int) -> str:
        """Returns a string that is equal for equal values in any process."""
        if value is None or type(value) in (bool, int, float, complex):
            return repr(value)
        if isinstance(value, str):
            return repr(value.replace(str(Path.cwd()), "."))
        if isinstance(value, bytes | bytearray):
            return compute_digest(bytes(value))
        if id(value) not in self._descriptions:
            self._descriptions[id(value)] = value, type(value).__qualname__  # Terminates cycles.
            if depth < MAX_DEPTH:
                text = self._describe_compound(value, depth + 1)
                self._descriptions[id(value)] = value, compute_digest(text.encode(errors="backslashreplace"))
        return self._descriptions[id(value)][1]

    def _describe_compound(self, value: Any, depth: int) -> str:
        describe = partial(self._describe, depth=depth)
        match value:
            case ModuleType():
                self.files += find_module_files(value.__name__)
                return value.__name__
            case FunctionType() | type() if not _is_project_object(value):
                wrapped = getattr(value, "__wrapped__", None) if isinstance(value, FunctionType) else None
                return f"{value.__qualname__} {describe(wrapped)}"
            case FunctionType():
                self._add_function(value, depth)
                return value.__qualname__
            case type():
                members = {k: v for k, v in vars(value).items() if _is_fingerprinted(k, v)}
                self.add_entry(f"the class {value.__qualname__}", (value.__bases__, members), depth)
                return value.__qualname__
            case partial():
                for name, argument in (*enumerate(value.args), *value.keywords.items()):
                    self.add_entry(f"the bound argument {name}", argument, depth)
                return describe(value.func)
            case MethodType():
                return describe((value.__func__, value.__self__))
            case staticmethod() | classmethod():
                return describe(value.__func__)
            case property():
                return describe((value.fget, value.fset))
            case Mapping():
                return repr(sorted((describe(key), describe(item)) for key, item in value.items()))
            case set() | frozenset():
                return repr(sorted(map(describe, value)))
            case list() | tuple():
                return repr(list(map(describe, value)))
        return self._describe_instance(value, depth)

    def _describe_instance(self, value: Any, depth: int) -> str:
        """Describes the pickled state, ignoring random generator state, locks and open files."""
        description = self._describe(type(value), depth)
        if isinstance(value, random.Random) or type(value).__module__.startswith("numpy.random"):
            return description
        with suppress(Exception):
            if hasattr(value, "tolist"):  # A tensor's pickled form includes its address.
                is_numeric = hasattr(value, "tobytes") and not value.dtype.hasobject
                content = (value.shape, str(value.dtype), value.tobytes()) if is_numeric else value.tolist()
                return description + self._describe(content, depth)
            description += self._describe(getattr(value, "__wrapped__", None), depth)
            description += self._describe(value.__reduce_ex__(4)[1:3], depth)
        return description

    def _add_function(self, function: FunctionType, depth: int) -> None:
        name, instructions = function.__qualname__, list(_walk_instructions(function.__code__))
        effective = (op for op in instructions if op.opname != "NOP")
        operations = [(op.opname, None if isinstance(op.argval, CodeType) else op.argval) for op in effective]
        self.add_entry(f"the function {name}", (operations, function.__defaults__, function.__kwdefaults__))
        names = [op.argval for op in instructions if op.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
        variables = {key: function.__globals__[key] for key in names if key in function.__globals__}
        for variable, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The cell is empty.
                variables[variable] = cell.cell_contents
        for variable, value in variables.items():
            self.add_entry(f"the variable {variable} of {name}", value, depth)
        imported_module = ""
        for op in instructions:
            if op.opname == "IMPORT_NAME":
                self.files += find_module_files(imported_module := op.argval)
            elif op.opname == "IMPORT_FROM":
                self.files += find_module_files(f"{imported_module}.{op.argval}")


def _is_fingerprinted(name: str, member: Any) -> bool:
    """Libraries attach generated data, such as validation schemas, under names with two underscores."""
    return name not in _CLASS_METADATA and (not name.startswith("__") or isinstance(member, FunctionType))

import shlex
import subprocess
from pathlib import Path

import pytest

from tune.errors import InputError
from tune.scripts.command_line import format_command_line
from tune.scripts.placeholders import check_placeholders, fill_placeholders
from tune.scripts.spec import Script

VALUES = {"lr": 3e-05, "bias": -1e-05, "on": True, "off": False, "sizes": [8, 4], "kl": None, "a.b": "x {lr}"}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("--lr {lr} --bias {bias} lr={lr}", "--lr 3e-05 --bias -0.00001 lr=3e-05"),
        ("{on} {on?--x} {off?--y} {off?--z:--no-z} z={on?1:0}", "True --x --no-z z=1"),
        ("--sizes {sizes} sizes={sizes}", "--sizes 8 4 sizes=[8,4]"),
        ("--kl {kl} --inactive {inactive} kl={kl} end", "end"),
        ("{a.b}", "'x {lr}'"),
        ("""{{lr}} {} '{"a":{"b":{lr}}}' ${HOME}""", """{lr} {} '{"a":{"b":3e-05}}' ${HOME}"""),
    ],
)
def test_fill_placeholders(command, expected):
    assert fill_placeholders(shlex.split(command), VALUES) == shlex.split(expected)


@pytest.mark.parametrize(
    ("command", "names", "message"),
    [
        ("{rate} {rtae}", ["rate"], r"Unknown placeholder 'rtae'. Did you mean 'rate'\?.*\{\{rtae\}\}"),
        ("{rate} {{decay}}", ["rate", "decay"], "no placeholder for decay"),
        ("{rate} {steps}", ["rate"], "Add --steps"),
        ("{seed}", ["seed"], "'seed' cannot be a hyperparameter"),
    ],
)
def test_invalid_placeholders(command, names, message):
    with pytest.raises(InputError, match=message):
        check_placeholders(command.split(), names, (), None)


def test_command_line_quoting_and_credentials(directory, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    text = "it's $(true) ~ *"
    command = (
        *("printf", r"%s\n", "{text}", "", "--data=/home/someone/a b", "--seed", "{seed}"),
        *("--api-key", "k3y-value", "--password=abc", "--url", "{token}"),
    )
    script = Script(command=command, metric="(.)", directory=str(directory / "a project"))
    Path(script.directory).mkdir()
    line = format_command_line(script, {"text": text, "token": "t0ken-value"}, 7, None, directory)
    assert line.startswith("cd './a project' && ") and "someone" not in line
    assert subprocess.check_output(["sh", "-c", line], text=True).splitlines() == [
        *(text, "", "--data=/home/someone/a b", "--seed", "7"),
        *("--api-key", "<withheld>", "--password=<withheld>", "--url", "<withheld>"),
    ]

import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from tune.cli import cli

OBJECTIVES = Path(__file__).parents[1] / "utils/cli/objectives.py"
RUN = f"run {OBJECTIVES}:train --space space.yaml --default x=0.1 --workers 0"


def run_command(command, status=0, env=None):
    result = CliRunner().invoke(cli, shlex.split(command, comments=True), catch_exceptions=False, env=env)
    assert result.exit_code == status, result.output
    return result


def run_json(command, status=0):
    return json.loads(run_command(f"{command} --json", status).stdout)


def test_run_output_and_next_commands():
    name = "-my [bold] :smile: $study"
    output = run_command(f"{RUN} --trials 12 --study='{name}' --storage 'my studies/a.db'").stdout
    assert f"Study {name}:" in output and "Verdict: better" in output and "\x1b" not in output
    assert "trial 0 (defaults)" in output and "pruned at" in output and "Most important: x" in output
    for command in output.split("Next:\n")[1].splitlines():
        assert run_command(command.strip().removeprefix("tune")).output
    assert name in run_command("list --storage 'my studies/a.db'").stdout


def test_longer_confirmation_overrides_verdict():
    result = run_command(f"{RUN.replace(':train', ':misleading')} --trials 6 --steps 100 --study s").stdout
    assert "Keep the defaults." in result and "Recommended: the defaults (trial 0)" in result
    confirmation_output = run_command("confirm s --steps 200").stdout
    assert "200 steps a run" in confirmation_output and "Searching" not in confirmation_output
    assert (
        "Verdict: worse. The defaults beat" in confirmation_output
        and "Keep the defaults" not in confirmation_output
    )
    assert "searched at 100 steps, checked at 200" in " ".join(run_command("list").stdout.split())


def test_run_show_list_agree():
    result = run_json(f"{RUN} --trials 6 --study s")
    assert result == run_json("show s") and Path("studies/tune.db").exists()
    assert result["study"] == "s" and set(result["best"]["params"]) == {"x"}
    assert {"mean", "low", "high", "default_mean", "recommended", "verdict"} <= set(result["confirmation"])
    assert run_json("list")["studies"][0].items() <= result.items()
    seed_count = len(result["confirmation"]["seeds"])
    assert len(run_json("confirm s --confirm-seeds 2")["confirmation"]["seeds"]) == seed_count + 2
    assert run_json("run --study s --trials 7")["trials_finished"] == 7
    assert "loss" in run_command("show s --trial 0").stdout


@pytest.mark.parametrize("file", ["best.yaml", "best.json"])
def test_export_reproduces_trial(file):
    trials = run_json(f"{RUN} --trials 3 --study s --seeds-per-trial 2 --confirm-seeds 0")["trials"]
    for trial in (trials[0], trials[-1]):
        run_command(f"export s --trial {trial['trial']} -o {file}")
        trained = run_json(f"train {file} --workers 0")
        assert (trained["curve"], trained["config"]) == (trial["curve"], trial["params"])
        assert trained["return"] == trial["curve"][-1][1]
    assert run_json(f"train {file} --workers 0 --set x=3 --seed 1")["return"] == pytest.approx(30, abs=0.1)


def test_live_progress_on_terminal():
    output = run_command(f"{RUN} --trials 2", env={"TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1"}).stdout
    assert "0/2 trials" in output and "starting" in output and "\x1b[2K" in output


def test_failed_study_exit_status():
    command = f"run {OBJECTIVES}:broken --space space.yaml --workers 0 --study s --trials 3"
    assert "RuntimeError: [bold]no simulator" in run_command(command, 1).stderr
    assert (run_json(command, 1)["best"], run_json("show s")["confirmation"]) == (None, None)
    assert "trial 0 and 2 others crashed: RuntimeError: [bold]no simulator" in run_command("show s").stdout
    assert "no complete trial" in run_command("export s", 2).stderr + run_command("confirm s", 2).stderr
    assert run_json(f"train {OBJECTIVES}:broken --workers 0", 1)["return"] is None


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run ddgp --env Pendulum", "Did you mean 'ddpg'?"),
        ("run ddpg --env Pendulum --set tua=1", "Did you mean 'tau'?"),
        ("run ddpg --env Pendulum --set tau", "--set tau: Expected NAME=VALUE"),
        ("run ddpg --env Pendulum --set tau=1 --set tau=0.5", "given twice"),
        ("run ddpg --env Pendulum --set hidden=[64,", "--set hidden=[64,: line 1"),
        ("run ddpg --env Pendulum --steps many", "100k"),
        ("run ddpg --env Pendulum --sampler gp", "'tpe'"),
        ("run ddpg --env Pendulum --space space.yaml", "space.yaml: Unknown hyperparameter 'x'"),
        ("run", "Name an algorithm"),
        ("train ddpg --env Pendulum --set gamma=2", "gamma=2 is not possible"),
        ("train space.yaml", "space.yaml: Unknown key 'x'"),
        ("run ddpg --env Pendulum --space ~no-such-user/a.yaml", "No such file"),
        pytest.param(f"run ddpg --env Pendulum --storage {'a' * 300}", "name too long", id="a long path"),
        ("show nothing", "Unknown study 'nothing'"),
        ("list --storage space.yaml", "not a database"),
    ],
)
def test_invalid_input(directory, command, message):
    result = run_command(command, 2)
    assert message in result.stderr and len(result.stderr.splitlines()) == 1 and not result.stdout
    assert [path.name for path in directory.iterdir()] == ["space.yaml"]


@pytest.mark.parametrize(
    ("code", "command", "message"),
    [
        ("raise SystemExit(0)", "run mine.py:train --space space.yaml", "exits while it loads"),
        ("raise SystemExit(7)", "run ppo --env mine.py:make", "exits while it loads"),
        ("def make(): raise SystemExit(7)", "run ppo --env mine.py:make", "SystemExit: 7"),
    ],
)
def test_user_file_exits(directory, code, command, message):
    (directory / "mine.py").write_text(code)
    assert message in run_command(command, 2).stderr


def test_output_protects_database_and_config(directory):
    result = run_json(f"{RUN} --trials 1 --study s --confirm-seeds 0")
    for command in ("export s", "report s", "train ppo --env CartPole"):
        assert "is a database" in run_command(f"{command} -o studies/tune.db", 2).stderr
    assert run_json("show s") == result
    assert "the policy's file" in run_command("train ppo --env CartPole -o space.yaml", 2).stderr
    assert "cannot be combined with" in run_command("export s --json --format csv", 2).stderr


def test_export_newer_format(directory):
    (directory / "new.yaml").write_text("format: 3\nalgorithm: ddpg\nnovelty: 1")
    assert "newer version" in run_command("train new.yaml", 2).stderr


def test_registry_commands(directory):
    assert "ddpg" in run_command("algos").stdout and "HalfCheetahBulletEnv-v0" in run_command("envs").stdout
    assert "when noise=ou" in run_command("space ddpg").stdout
    assert run_json("space ddpg --env Pendulum --set tau=0.5")["defaults"]["tau"] == 0.5
    assert run_json("space ddpg --set buffer_size=100k")["defaults"]["buffer_size"] == 100_000
    assert "no studies" in run_command("list").stdout and not (directory / "studies").exists()


def test_resume_unknown_study_suggestion():
    run_command(f"{RUN} --trials 2 --study first")
    assert "Unknown study 'frist'. Did you mean 'first'?" in run_command("run --study frist", status=2).output


@pytest.mark.parametrize("command", ["train", "run --trials 1 --confirm-seeds 0"])
@pytest.mark.parametrize(("warm_up", "warned"), [(1000, True), (100, False)])
def test_warm_up_warning(command, warm_up, warned):
    output = run_command(
        f"{command} ddpg --env Pendulum --steps 200 --set learning_starts={warm_up} --workers 0"
    ).output
    assert ("Nothing will be learned: learning_starts is 1,000" in output) == warned

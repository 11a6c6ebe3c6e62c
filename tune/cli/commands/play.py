import hashlib
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from tune.cli import options
from tune.cli.output import print_json, reserve_stdout
from tune.errors import InputError, WorkFailed
from tune.spec.output_paths import check_replaceable, check_writable, record_output, translate_write_errors


@click.command(short_help="Run a saved policy.", cls=options.Command)
@click.argument("policy", type=click.Path(path_type=Path))
@click.option("--video", type=options.FILE, help="Record one episode: .mp4, .webm or .gif.")
@options.overwrite
@options.as_json
def play(policy: Path, video: Path | None, overwrite: bool, as_json: bool, **values: Any) -> None:
    """Score a saved policy. With no option, this repeats the last evaluation of its training."""
    from tune.cli.policy_loading import open_policy
    from tune.display import text
    from tune.envs.probe import inspect_env
    from tune.study.storage.videos import save_video_copy
    from tune.training.inference import evaluation
    from tune.training.inference.policy import LoadedPolicy, restore_run_spec
    from tune.training.inference.video import check_video, record_video

    parsed, console = options.parse_options(values), text.make_console(stderr=as_json)
    if video:
        check_video(video)
        check_writable(video)
    with reserve_stdout(as_json):
        checkpoint, env = open_policy(policy, parsed)
        info = inspect_env(env)
        env, measure = evaluation.inherit_masking(checkpoint.header, env, info), info.measure
        overrides = parsed.model_dump(include={"seed", "eval_episodes"}, exclude_unset=True)
        owner = repr((hashlib.sha256(policy.read_bytes()).hexdigest(), env, overrides.get("seed")))
        if video:
            check_replaceable(video, owner, overwrite)
        run = replace(restore_run_spec(checkpoint, parsed.algorithm), env=env, eval_env=env, **overrides)
        run = replace(run, evaluation=parsed.override_evaluation(run.evaluation))
        with translate_env_errors():
            episodes = evaluation.evaluate_policy(checkpoint, run)
        sample_size = f"{len(episodes.returns)} {'tasks' if len(episodes.before_adaptation) else 'episodes'}"
        line = f"{measure.capitalize()} {text.format_score(episodes.mean_return)}, the mean of {sample_size}"
        text.print_line(console, f"{line} of {env.id}", "bold")
        if details := {k: v for k, v in episodes.get_details().items() if v or k != "capped"}:
            text.print_line(console, text.format_values(details))
        if video:
            with translate_env_errors(), translate_write_errors(video):
                record_video(LoadedPolicy(checkpoint, parsed.algorithm), env, run.seed, video)
            record_output(video, owner)
            save_video_copy(policy, video)
            text.print_line(console, f"Wrote {video}")
    if as_json:
        scores = {"return": episodes.mean_return, "returns": episodes.returns.tolist(), "measure": measure}
        print_json({**scores, **episodes.get_details(), "video": video})


@contextmanager
def translate_env_errors() -> Iterator[None]:
    """Raises `WorkFailed` for a crash in the environment, which runs in this process instead of a worker."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        location = f"{frame.filename}, line {frame.lineno}"
        raise WorkFailed(f"The episode crashed: {type(error).__name__}: {error} ({location})") from error

"""Resolves and validates the feature extractors of a task before any training."""

from tune.spec.extractors import EXTRACTOR, LoadedExtractor, map_extractors
from tune.spec.option_types import SourcedMapping
from tune.spec.options import Options
from tune.spec.parsing.files import prefix_errors
from tune.spec.parsing.references import make_absolute_reference
from tune.study.model.task import TrainingTask


def respell_extractors(options: Options, stored: TrainingTask) -> Options:
    """Returns `options` with each extractor spelled as in `stored`, which may be from another directory."""
    spellings = {reference: value for value, reference in stored.extractors.items()}

    def respell_value(value: str) -> str:
        return value if value in stored.extractors else spellings.get(make_absolute_reference(value), value)

    def respell_file(file: SourcedMapping) -> SourcedMapping:
        return file.model_copy(update={"values": map_extractors(file.values, respell_value)})

    values = {
        "set": map_extractors(options.set, respell_value),
        "defaults": map_extractors(options.defaults, respell_value),
        "space": options.space and respell_file(options.space),
        "enqueue": tuple(map(respell_file, options.enqueue)),
    }
    return options.model_copy(update={k: v for k, v in values.items() if v != getattr(options, k)})


def validate_extractors(task: TrainingTask) -> None:
    """Raises `InputError` unless each extractor of `task` encodes the observations of each environment."""
    for value, reference in task.extractors.items():
        from tune.envs.factory import make_env
        from tune.envs.spaces import SpaceAdapter
        from tune.networks.extractors import check_extractor

        with prefix_errors(f"{EXTRACTOR}={value}"):
            extractor = LoadedExtractor(reference)
            for env_spec in task.envs:
                with make_env(env_spec) as env:
                    spaces = SpaceAdapter(env.observation_space, env.action_space).spaces
                check_extractor(extractor, spaces)

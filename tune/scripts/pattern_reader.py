"""Reads scores from lines of output, by a regular expression."""

import math
import re
from collections.abc import Iterator

from tune.scripts.aggregation import Sample

_NUMBER = re.compile(
    r"(?<![\w.])[-+]?(?:(?:(?:[1-9]\d{0,2}(?:,\d{3})+|\d[\d_]*)\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
    r"(?!\w|\.\d)",
    re.IGNORECASE,
)


def parse_number(text: str) -> float | None:
    """Returns the only number in `text`, such as `[22.]`, `tensor(3.5)` or `1,200,`, or else None."""
    try:
        return float(text)
    except ValueError:
        numbers = _NUMBER.findall(re.sub(r"""(["']).*?:\d+\1|<\w+>""", "", text[:200]))
        return float(re.sub("[,_]", "", numbers[0])) if len(numbers) == 1 else None


class PatternReader:
    """If the pattern has alternatives, a sample's groups may be on separate lines, in the same order."""

    def __init__(self, metric: str) -> None:
        self._pattern = re.compile(metric)
        self._groups = dict(self._pattern.groupindex) or {"score": 1}
        self.has_steps = "step" in self._groups
        self._last_name = max(self._groups.keys() & {"step", "score"}, key=self._groups.__getitem__)
        self._values: dict[str, float] = {}
        self._sample_count = 0
        self._invalid_capture: tuple[str, str] | None = None

    def read_samples(self, lines: list[str], is_last: bool) -> Iterator[Sample]:
        for match in filter(None, map(self._pattern.search, lines)):
            for name, index in self._groups.items():
                if (text := match[index]) is None:
                    continue
                number = parse_number(text)
                if number is None or (name == "step" and not math.isfinite(number)):
                    self._invalid_capture = name, text[:50]
                    self._values.pop(name, None)
                else:
                    self._values[name] = number
            if match[self._groups[self._last_name]] is not None and "score" in self._values:
                values, self._values = self._values, {}
                if "step" in values:
                    self._values["step"] = values["step"]
                elif self.has_steps:
                    continue
                self._sample_count += 1
                yield Sample(round(values.pop("step", self._sample_count)), values)

    def explain_no_samples(self) -> str:
        metric = f"metric='{self._pattern.pattern}'"
        if self._invalid_capture:
            name, text = self._invalid_capture
            return f"{metric} captured {text!r} as the {name}, which is not one number"
        return f"{metric} matched nothing in the command's output"

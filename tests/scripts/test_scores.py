import math
import random
from itertools import count
from statistics import fmean

import pytest

from tune.scripts import output
from tune.scripts.aggregation import Sample, aggregate_samples, align_evaluations
from tune.scripts.output import BoundedLog, LineSplitter
from tune.scripts.pattern_reader import PatternReader, parse_number


def aggregate(pairs, *args, **kwargs):
    samples = (Sample(step, {"score": score}) for step, score in pairs)
    return [(step, score) for step, score, _ in aggregate_samples(samples, *args, **kwargs)]


def make_episodes(seed, length):
    rng = random.Random(seed)
    return [(step, rng.random()) for step in sorted(rng.sample(range(1, length), 300))]


@pytest.mark.parametrize("options", [{"steps": 5000}, {"expected_steps": 5000}, {}])
def test_irregular_episodes_share_steps(options):
    for episodes in (make_episodes(0, 5000), make_episodes(1, 5000)):
        curve = aggregate(episodes, **options)
        assert [step for step, _ in curve] == list(range(500, 5001, 500))
        assert curve[3][1] == pytest.approx(fmean(score for step, score in episodes if 1500 < step <= 2000))


@pytest.mark.parametrize("expected_steps", [None, 700, 5000, 90_000])
def test_final_evaluation_ignores_expected_steps(expected_steps):
    episodes = make_episodes(2, 4321)
    expected = fmean(score for step, score in episodes if step > 0.9 * episodes[-1][0])
    assert aggregate(episodes, expected_steps=expected_steps)[-1][1] == pytest.approx(expected)


def test_merged_buckets_keep_means():
    curve = aggregate((step, step) for step in range(1, 20_001))
    assert [score for _, score in curve] == pytest.approx(range(1000, 20_000, 2000), abs=20)


def test_end_of_run():
    assert aggregate(((step, 1) for step in count(7, 7)), 100)[-1] == (100, 1)
    assert aggregate([(95, 1), (100, 2), (104, 6)], 100, stops_itself=True) == [(100, 3)]
    assert aggregate([(150, 4), (300, 5)], 100) == [(100, 4)]
    assert aggregate([(1, 4), (2, 5)], 100, stops_itself=True, has_steps=False) == [(50, 4), (100, 5)]


def test_scores_at_one_step_share_an_evaluation():
    assert aggregate([(50, 1), (50, 3), (100, 5), (100, 7)], 100) == [(50, 2), (100, 6)]


def test_regular_score_needs_no_successor():
    steps = count(10, 10)
    evaluations = aggregate_samples((Sample(step, {"score": 1}) for step in steps), 100)
    assert [next(evaluations)[0], next(evaluations)[0], next(steps)] == [10, 20, 30]


def test_nan_diverges_only_after_first_score():
    assert aggregate([(1, math.nan), (100, 2)], 100) == [(100, 2)]
    for pairs in ([(1, 2), (50, math.nan), (100, 2)], [(1, math.inf)]):
        assert math.isnan(aggregate(pairs, 100)[-1][1])


def test_align_evaluations_with_gaps():
    runs = [iter([(1, 10, {}), (3, 30, {})]), iter([(2, 20, {}), (4, 40, {})])]
    aligned = [(first[0], first[1], second[1]) for first, second in align_evaluations(runs)]
    assert aligned == [(1, 10, 20), (2, 30, 20), (3, 30, 40), (4, 30, 40)]


def test_parse_number():
    numbers = {"[22.]": 22, "np.float32(-1e-3)": -0.001, "1,200,": 1200, "3.5.": 3.5, "[-inf]": -math.inf}
    numbers |= {"tensor(2.5, device='cuda:0', grad_fn=<MeanBackward0>)": 2.5}
    numbers |= dict.fromkeys(["0,5", "[1 2]", "N/A", "10k", "1.5k", "1.2.3"])
    assert {text: parse_number(text) for text in numbers} == numbers


def test_groups_on_separate_lines():
    reader = PatternReader(r"mean \| (?P<score>\S+)|cost \| (?P<cost>\S+)|steps \| (?P<step>\d+)")
    lines = ["steps | 10", "mean | 1.5", "cost | 3", "steps | 20", "mean | none", "steps | 30"]
    assert list(reader.read_samples(lines, False)) == [Sample(20, {"score": 1.5, "cost": 3})]
    assert "captured 'none' as the score" in reader.explain_no_samples()


@pytest.mark.parametrize("chunk_size", [1, 3, 1000])
def test_line_splitter_encodings(chunk_size):
    content, splitter = "\x1b[1;32mé=1\x1b[0m\r\x1b[2Kb\r\n".encode() + b"\xff\xfec\nend", LineSplitter()
    chunks = [content[start : start + chunk_size] for start in range(0, len(content), chunk_size)]
    lines = [line for chunk in (*chunks, b"") for line in splitter.split_lines(chunk) if line]
    assert lines == ["é=1", "b", "\ufffd\ufffdc", "end"]


def test_huge_output_is_bounded(directory):
    splitter, log = LineSplitter(), BoundedLog(directory / "log", "$ train\n")
    for chunk in (b"first", *[b"." * 50_000] * 60, b"last"):
        splitter.split_lines(chunk)
        log.write(chunk)
        assert (directory / "log").stat().st_size <= output.MAX_LOG_BYTES
    log.close()
    (line,), content = splitter.split_lines(b""), (directory / "log").read_bytes()
    assert line.startswith("first") and line.endswith("last") and len(line) <= output.MAX_LINE_LENGTH + 1
    assert content.startswith(b"$ train\nfirst") and content.endswith(b"last") and b"omitted" in content

"""What the benchmarks share: the data's place, the yardstick and Markdown tables."""

import csv
import subprocess
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from scipy.stats import binomtest

import outsole
from outsole.results import STRONG_BELOW

SHARED = Path(__file__).parents[2] / "shared"
FID300 = SHARED / "fid300"
#: Ignored by git.
RUNS = Path(__file__).parents[1] / "runs"
SCALE = outsole.Scale(20)


def yardstick() -> float:
    """Y in seconds: what a well-batched dense matcher needs for one upright probe against 1,175 references."""
    return float(subprocess.run([sys.executable, SHARED / "yardstick.py"], capture_output=True, check=True).stdout)


def recalls(ranks: Sequence[int], cuts: Iterable[int]) -> list[str]:
    return [f"{100 * np.mean(np.array(ranks) <= cut):.1f}" for cut in cuts]


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows)) + "\n"


def with_interval(successes: Sequence[bool]) -> str:
    """A percentage and its 95% Wilson interval."""
    low, high = binomtest(int(np.sum(successes)), len(successes)).proportion_ci(method="wilson")
    return f"{100 * np.mean(successes):.1f} ({100 * low:.0f}-{100 * high:.0f})"


def fid300_labels(name: str = "labels.csv") -> list[tuple[Path, str]]:
    with (FID300 / name).open() as file:
        return [(FID300 / row["probe"], row["reference"]) for row in csv.DictReader(file)]


@cache
def _treads() -> dict[str, str]:
    with (FID300 / "same_tread.csv").open() as file:
        return {row["reference"]: row["tread"] for row in csv.DictReader(file)}


def flags(searcher: outsole.Searcher, result: outsole.SearchResult, truth: str) -> tuple[bool, bool]:
    """Whether the right sole is a strong candidate, and whether any would be with its whole tread left out."""
    treads, ranking = _treads(), result.ranking
    others = np.array(
        [treads.get(name, name) != treads.get(truth, truth) for name in ranking.ids[: len(ranking.scores)]]
    )
    expected = searcher.snapshot().model.by_chance(None, ranking.scores[others], result.searched - int((~others).sum()))
    right = any(hit.strong and hit.id == truth for hit in result.hits)
    return right, expected is not None and bool(expected.min() < STRONG_BELOW)

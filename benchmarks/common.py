"""What the benchmarks share: the data's place, the yardstick and Markdown tables."""

import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

import outsole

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

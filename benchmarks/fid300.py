"""Accuracy on the FID-300 crops and photographs, with times in Y. Time it when nothing else runs."""

import csv
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageOps

import outsole
from benchmarks.common import FID300, SCALE, fid300_labels, flags, markdown, with_interval, yardstick

CUTS = (1, 5, 12, 59, 118)


def _turned(picture: Image.Image, rng: Generator) -> Image.Image:
    """By any angle, on black, grey or white, and half the time mirrored."""
    picture = ImageOps.mirror(picture) if rng.random() < 0.5 else picture
    fill = int(rng.choice([0, 128, 255]))
    return picture.rotate(rng.uniform(0, 360), Image.Resampling.BICUBIC, expand=True, fillcolor=fill)


#: What is done to each picture, and how it is searched. Those of photographs begin with "photos".
SEARCHES: dict[str, tuple[Callable[[Image.Image, Generator], Image.Image] | None, dict[str, Any]]] = {
    "upright": (None, {"upright": True}),
    "exhaustive": (None, {"upright": True, "exhaustive": True}),
    "inverted": (lambda picture, _: ImageOps.invert(picture), {"upright": True}),
    "any-angle": (None, {}),
    "turned": (_turned, {}),
    "photos": (None, {}),
    "photos-whole": (None, {"whole": True}),
    "photos-no-scale": (None, {"scale": None}),
}


def _recalls(ranks: list[int]) -> list[str]:
    return [with_interval([rank <= cut for rank in ranks]) for cut in CUTS]


@click.command(help=__doc__)
@click.argument("searches", nargs=-1, type=click.Choice(list(SEARCHES)))
@click.option("--model", default="default")
@click.option("--index", type=Path, help="An index of the references that is already built.")
@click.option("--cluster")
@click.option("--every", default=1, help="Take only every n-th probe.")
def main(searches: tuple[str, ...], model: str, index: Path | None, cluster: str | None, every: int) -> None:
    y = yardstick()
    with (FID300 / "thesis_ranks.csv").open() as file:
        theirs = [int(row["rank"]) for row in csv.DictReader(file)][::every]
    rows = [["the thesis's own ranks", str(len(theirs)), *_recalls(theirs)]]
    with tempfile.TemporaryDirectory() as folder:
        if not index:
            outsole.build_index(FID300 / "references", index := Path(folder, "index"), SCALE, model=model)
        with outsole.Searcher(index, cluster=cluster) as searcher:
            for name in searches or SEARCHES:
                (change, options), rng, outcomes = SEARCHES[name], np.random.default_rng(0), []
                labels = fid300_labels("photo_labels.csv" if name.startswith("photos") else "labels.csv")[::every]
                for probe, truth in labels:
                    if change:
                        change(Image.open(probe).convert("L"), rng).save(probe := Path(folder, "probe.png"))
                    try:
                        result = searcher.search(probe, rank_all=True, **dict[str, Any](scale=SCALE) | options)
                    except outsole.InputError:  # It asks for the scale. These are left out, and counted.
                        continue
                    outcomes.append((result.ranking.rank(truth), result.seconds, *flags(searcher, result, truth)))
                ranks, seconds, right, false = map(list, zip(*outcomes, strict=True))
                time = f"{statistics.median(seconds) / y:.2f} Y"
                rows.append([name, str(len(ranks)), *_recalls(ranks), with_interval(right), with_interval(false), time])
                click.echo(" | ".join(rows[-1]), err=True)
    header = ["Search", "Prints", *(f"@{cut}" for cut in CUTS), "Right sole flagged", "False flag", "Median time"]
    click.echo(f"Y = {y:.2f} s\n\n{markdown(header, rows)}")


if __name__ == "__main__":
    main()

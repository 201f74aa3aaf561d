"""Accuracy and speed on the FID-300 crops, with times in Y. Run it when nothing else runs."""

import csv
import statistics
import tempfile
import time
from pathlib import Path

import click

import outsole
from benchmarks.common import FID300, SCALE, markdown, recalls, yardstick
from outsole.labels import read_labels

CUTS = (1, 5, 12, 59, 118)
#: Whether each search is upright, and whether it is exhaustive.
SEARCHES = {"upright": (True, False), "exhaustive": (True, True), "any-angle": (False, False)}


@click.command(help=__doc__)
@click.argument("searches", nargs=-1, type=click.Choice(list(SEARCHES)))
@click.option("--model", default="default")
@click.option("--cluster")
@click.option("--every", default=1, help="Take only every n-th probe.")
def main(searches: tuple[str, ...], model: str, cluster: str | None, every: int) -> None:
    y = yardstick()
    with (FID300 / "thesis_ranks.csv").open() as file:
        rows = [
            ["the thesis's own ranks", *recalls([int(row["rank"]) for row in csv.DictReader(file)][::every], CUTS), ""]
        ]
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        report = outsole.build_index(FID300 / "references", folder, SCALE, model=model)
        seconds, size = time.perf_counter() - started, outsole.index_info(folder).stored_bytes
        pictures = sum(path.stat().st_size for path in Path(folder).glob("shards/*/rows/pictures/c/0"))
        click.echo(
            f"Y = {y:.2f} s. Built {report.references} references in {seconds:.0f} s ({seconds / y:.0f} Y): "
            f"{(size - pictures) / report.references / 1000:.1f} KB each, "
            f"and {pictures / report.references / 1000:.1f} KB for its picture.\n"
        )
        with outsole.Searcher(folder, cluster=cluster) as searcher:
            labels = read_labels(FID300 / "labels.csv", set(searcher.ids()))[::every]
            for name in searches or SEARCHES:
                upright, exhaustive = SEARCHES[name]
                results = [
                    searcher.search(probe, SCALE, upright=upright, exhaustive=exhaustive, rank_all=True)
                    for probe, _ in labels
                ]
                ranks = [result.ranking.rank(truth) for result, (_, truth) in zip(results, labels, strict=True)]
                median = statistics.median(result.seconds for result in results)
                rows.append([f"`{model}`, {name}", *recalls(ranks, CUTS), f"{median:.2f} s ({median / y:.2f} Y)"])
                click.echo(" ".join(rows[-1]), err=True)
    click.echo(markdown(["Search", *(f"@{cut}" for cut in CUTS), "Median time"], rows))


if __name__ == "__main__":
    main()

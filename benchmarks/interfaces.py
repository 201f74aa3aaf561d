"""Time a search through each interface, on generated galleries and on prints from a fragment to a photograph."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
from PIL import Image

import outsole
from benchmarks.common import SCALE, markdown, yardstick
from outsole.engine.synth import cases

SEED, REPEATS = 7, 3


def _seconds(action: Callable[[], object]) -> str:
    """The median of a few runs, after one that warms up."""
    times = []
    for _ in range(1 + REPEATS):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return f"{statistics.median(times[1:]):.2f}"


def _probes(folder: Path) -> dict[str, tuple[Path, outsole.Scale]]:
    sole = Image.fromarray(cases.reference(SEED, 0))
    sole.save(folder / "sole.png")
    sole.crop((90, 120, 150, 180)).save(folder / "fragment.png")
    sole.resize([round(side * 600 / 2.54 / SCALE.ppcm) for side in sole.size]).convert("RGB").save(folder / "photo.jpg")
    return {
        "3 cm fragment": (folder / "fragment.png", SCALE),
        "whole sole": (folder / "sole.png", SCALE),
        "600 dpi photograph": (folder / "photo.jpg", outsole.Scale.from_dpi(600)),
    }


@click.command(help=__doc__)
@click.argument("sizes", nargs=-1, type=click.IntRange(1), required=True)
def main(sizes: tuple[int, ...]) -> None:
    click.echo(f"Y = {yardstick():.2f} s. Upright searches, in seconds.\n")
    rows = []
    for size in sizes:
        with tempfile.TemporaryDirectory() as name:
            folder, index = Path(name), Path(name) / "index"
            outsole.synthesise(folder, size, seed=SEED)
            outsole.build_index(folder / "references", index, SCALE, shards=2)
            started = time.perf_counter()
            with outsole.Searcher(index, cluster="local") as remote, outsole.Searcher(index) as local:
                click.echo(f"Opening {size} references, on Ray and in-process: {time.perf_counter() - started:.1f} s")
                for title, (path, scale) in _probes(folder).items():
                    command = [sys.executable, "-m", "outsole", "search", str(index), str(path), "--upright"]
                    shell = partial(subprocess.run, [*command, f"--ppcm={scale.ppcm}"], capture_output=True, check=True)
                    warm = (partial(searcher.search, path, scale, upright=True) for searcher in (local, remote))
                    rows.append([size, title, *map(_seconds, warm), _seconds(shell)])
    click.echo("\n" + markdown(["References", "Probe", "Python", "Ray", "From the shell"], rows))


if __name__ == "__main__":
    main()

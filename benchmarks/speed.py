"""Speed and memory beside recall, from 1,175 to a million references. Run it when nothing else runs.

The first run builds the galleries, in about half an hour of two cores and 6 GB.
"""

import compileall
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
import numpy as np
from PIL import Image

import outsole
from benchmarks import galleries, limits
from benchmarks.common import FID300, RUNS, SCALE, fid300_labels, flags, markdown, recalls, yardstick
from outsole.cluster import ranking
from outsole.engine import hints
from outsole.engine.synth import cases

#: 10 Gbit/s: an assumption of the projection, and its only one that is not measured.
NETWORK_BYTES_PER_S = 1.25e9
#: Calls to each node in one search: the scan, the glance, the exact match and the close look.
ROUNDS = 4
RESIDENT = """
import re, sys, outsole
with outsole.Searcher(sys.argv[1]) as searcher:
    searcher.search(sys.argv[2], outsole.Scale(20), upright=True)
    print(re.search(r"VmRSS:\\s+(\\d+)", open("/proc/self/status").read())[1])
"""


def _sample(count: int) -> list[tuple[Path, str]]:
    labels = fid300_labels()
    return [labels[n] for n in np.random.default_rng(5).permutation(len(labels))[:count]]


def _seconds(action: Callable[[], object], repeats: int = 3) -> float:
    """The median of a few runs."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def _warm_seconds(action: Callable[[], object]) -> float:
    action()
    return _seconds(action)


def _shell(*arguments: object, **environment: str) -> Callable[[], object]:
    command = [sys.executable, "-m", "outsole", *map(str, arguments)]
    return partial(subprocess.run, command, capture_output=True, check=True, env=os.environ | environment)


@contextmanager
def _stopwatch(model: Any) -> Iterator[Counter[str]]:
    """The seconds spent in the model's `prepare` and `scan`."""
    spent: Any = Counter()

    def timed(name: str, method: Callable[..., Any], *arguments: Any) -> Any:
        started, answer = time.perf_counter(), method(*arguments)
        spent[name] += time.perf_counter() - started
        return answer

    with ExitStack() as stack:
        for name in ("prepare", "scan"):
            stack.enter_context(patch.object(model, name, partial(timed, name, getattr(model, name))))
        yield spent


@cache
def _searches(index: Path, upright: bool, probes: int) -> tuple[Any, ...]:
    """The ranks within the shortlist, and the median seconds in all, to prepare, to scan and for the rest."""
    with outsole.Searcher(index) as searcher:
        searcher.search(_sample(1)[0][0], SCALE, upright=upright)
        ranks, times = [], []
        for probe, truth in _sample(probes):
            with _stopwatch(searcher.snapshot().model) as spent:
                result = searcher.search(probe, SCALE, upright=upright)
            ranks.append(result.ranking.rank(truth) if truth in result.ranking.ids else result.searched)
            times.append((result.seconds, spent["prepare"], spent["scan"], result.seconds - spent.total()))
    return ranks, *np.median(times, 0)


def warm(y: float) -> str:
    rows = []
    for index, upright, probes in (
        (galleries.real(), True, 30),
        (galleries.real(), False, 30),
        (galleries.large(), True, 30),
        (galleries.large(), False, 30),
        (galleries.million(), True, 10),
    ):
        ranks, seconds, *stages = _searches(index, upright, probes)
        recall = recalls(ranks, (1, 12)) if index != galleries.million() else ["", ""]
        title = f"{int(index.name):,}, {'upright' if upright else 'default'}"
        rows.append([title, probes, f"{seconds / y:.2f}", *(f"{each:.2f}" for each in (seconds, *stages)), *recall])
        click.echo(rows[-1], err=True)
    return markdown(["References", "Probes", "Y", "Seconds", "Basis", "Scan", "Round 2, rest", "@1", "@12"], rows)


def shortlist(_: float) -> str:
    """Only the misses are searched again, and with no sieve, so that search is credited with losing no other."""
    with outsole.Searcher(galleries.large()) as searcher:

        def outcome(probe: Path, truth: str) -> tuple[int, bool, bool]:
            result = searcher.search(probe, SCALE, upright=True, rank_all=True)
            return result.ranking.rank(truth), *flags(searcher, result, truth)

        ranks, *flagged = zip(*(outcome(*label) for label in fid300_labels()), strict=True)
        with (
            patch.object(ranking, "SHORTLIST", 10 * ranking.LONGEST_SHORTLIST),
            patch.object(hints, "SIEVED_PAIRS", math.inf),
        ):
            longer = [outcome(*own)[0] if rank > 12 else rank for own, rank in zip(fid300_labels(), ranks, strict=True)]
    header = ["@1 at 40,000", "@12", "@12 with ten times the shortlist, at most", "Right sole flagged", "False flag"]
    shares = (f"{100 * np.mean(each):.1f}" for each in flagged)
    return markdown(header, [[*recalls(ranks, (1, 12)), *recalls(longer, (12,)), *shares]])


def costs(y: float) -> str:
    probe = _sample(1)[0][0]
    arguments = "search", galleries.real(), probe, "--ppcm=20", "--upright"
    with tempfile.TemporaryDirectory() as folder, outsole.Searcher(galleries.real()) as searcher:
        one = _warm_seconds(partial(searcher.search, probe, SCALE, upright=True))
        first = _seconds(_shell(*arguments, NUMBA_CACHE_DIR=f"{folder}/cache"), 1)
        build = _seconds(_shell("index", "build", FID300 / "references", f"{folder}/index", "--ppcm=20"), 1) / 1.175
        probes = [path for path, _ in _sample(40)]
        batches = (searcher.search_many(probes, SCALE, upright=True, at_once=count) for count in (1, 3))
        rates = [len(probes) / _seconds(partial(list, batch), 1) for batch in batches]
    shell = _warm_seconds(_shell(*arguments)) - one
    indexes = galleries.real(), galleries.large(), galleries.million()
    small, large, million = (int(subprocess.check_output([sys.executable, "-c", RESIDENT, i, probe])) for i in indexes)
    files = [path for path in galleries.real().glob("shards/**/*") if path.is_file() and "pictures" not in path.parts]
    rows = [
        ["A one-off search from the shell, beyond a warm one", f"{shell:.2f} s ({shell / y:.2f} Y)"],
        ["The very first search, which compiles the kernels", f"{first:.0f} s"],
        ["Building 1,000 references", f"{build:.0f} s ({build / y:.0f} Y)"],
        ["Resident memory for each added reference, up to 40,000", f"{(large - small) / 38_825:.2f} KB"],
        ["The same, up to a million", f"{(million - small) / 998_825:.2f} KB ({million / 1e6:.2f} GB in all)"],
        ["Stored for each reference, without its picture", f"{sum(f.stat().st_size for f in files) / 1.175e6:.1f} KB"],
        ["Upright probes a second in one call, at 1,175", f"{rates[0]:.1f}; {rates[1]:.1f} with three at once"],
    ]
    return markdown(["Cost", "Measured"], rows)


def scan(_: float) -> str:
    with outsole.Searcher(galleries.large()) as searcher:
        return limits.scan_table(searcher.snapshot(), [probe for probe, _ in _sample(10)])


def cluster(_: float) -> str:
    """Ray's overhead, each probe in turn on both; and from it and the stages' times, the projection."""
    extra = []
    with outsole.Searcher(galleries.large()) as local, outsole.Searcher(galleries.large(), cluster="local") as remote:
        for probe, _truth in _sample(1) + _sample(30):
            extra.append([each.search(probe, SCALE, upright=True).seconds for each in (local, remote)])
        overhead, usual = np.median(np.diff(extra[1:])), np.median(extra[1:], 0)[0]
        call_s, probe_bytes = limits.message_costs(local.snapshot(), [probe for probe, _ in _sample(10)])
    _ranks, _all, prepare, scanning, rest = _searches(galleries.million(), True, 10)
    rows = []
    for nodes in (8, 16, 32, 64, 128, 256):
        messages = ROUNDS * nodes * call_s + np.log2(2 * nodes) * probe_bytes / NETWORK_BYTES_PER_S
        stages = prepare, 10 * scanning / nodes, rest / nodes, messages
        rows.append([nodes, *(f"{seconds:.2f}" for seconds in (sum(stages), *stages))])
    return (
        f"Ray adds {1000 * overhead:.0f} ms to {1000 * usual:.0f} ms at 40,000, upright. "
        f"A call costs {1000 * call_s:.2f} ms, and a prepared probe has {probe_bytes / 1e6:.1f} MB.\n\n"
        + markdown(["Projected nodes for 10 million", "Seconds", "Basis", "Scan", "Round 2", "Messages"], rows)
    )


@contextmanager
def _inputs() -> Iterator[tuple[Path, dict[Path, outsole.Scale], list[Path]]]:
    """A scratch folder, a small and a large probe with their scales, and a tiny and a large index that may change."""
    with tempfile.TemporaryDirectory(dir=RUNS) as name:
        folder, sole = Path(name), Image.fromarray(cases.reference(galleries.SEED, 0))
        sole.crop((90, 120, 150, 180)).save(fragment := folder / "3 cm fragment.png")
        taken = Image.open(fid300_labels("photo_labels.csv")[1][0]).convert("RGB")
        large = taken.resize([round(side * 600 / 2.54 / SCALE.ppcm) for side in taken.size], Image.Resampling.BICUBIC)
        large.save(photograph := folder / "600 dpi photograph.jpg")
        outsole.synthesise(folder / "tiny", 10, seed=galleries.SEED)
        outsole.build_index(folder / "tiny/references", folder / "10", SCALE)
        shutil.copytree(galleries.large(), folder / "40000", copy_function=os.link)
        yield folder, {fragment: SCALE, photograph: outsole.Scale.from_dpi(600)}, [folder / "10", folder / "40000"]


def interfaces(_: float) -> str:
    """Default searches. Each interface has searched once before."""
    rows = []
    with _inputs() as (_folder, probes, indexes):
        for index in indexes:
            with outsole.Searcher(index, cluster="local") as remote, outsole.Searcher(index) as local:
                for n, (file, scale) in enumerate(probes.items()):
                    calls: list[Any] = [partial(each.search, file, scale) for each in (local, remote)]
                    calls.append(_shell("search", index, file, f"--ppcm={scale.ppcm}"))
                    times = (_warm_seconds(call) if n == 0 else _seconds(call, 1) for call in calls)
                    rows.append([f"{int(index.name):,}", file.stem, *(f"{each:.2f}" for each in times)])
    return markdown(["References", "Probe", "Python, s", "Ray, s", "From the shell, s"], rows)


def commands(_: float) -> str:
    """Each once, from the shell."""
    times = defaultdict(list)
    with _inputs() as (folder, probes, indexes):
        fragment, photograph = probes
        for index in indexes:
            shutil.copy(folder / "tiny/references/00001.png", new := folder / "new.png")
            upright = index, fragment, "new", "--ppcm=20", "--upright", "--out"
            for name, arguments in {
                "`index add`, one sole": ("index", "add", index, new, "--ppcm=20"),
                "`index add --to`": ("index", "add", index, fragment, "--ppcm=20", "--to=new"),
                "`index detach`": ("index", "detach", index, "new", 2),
                "`explain --upright`, a picture": ("explain", *upright, folder / f"{index.name}.png"),
                "`explain --upright`, a report": ("explain", *upright, folder / f"{index.name}.html"),
                "`index remove`": ("index", "remove", index, "new"),
                "`index info`": ("index", "info", index),
                "`index list`": ("index", "list", index),
                "`locate`, 600 dpi, reading the ruler": ("locate", photograph),
            }.items():
                times[name].append(f"{_seconds(_shell(*arguments), 1):.1f}")
    return markdown(["Seconds", "10 references", "40,000"], ([name, *own] for name, own in times.items()))


TABLES = {table.__name__: table for table in (warm, costs, scan, cluster, interfaces, commands, shortlist)}


@click.command(help=__doc__)
@click.argument("tables", nargs=-1, type=click.Choice(list(TABLES)))
def main(tables: tuple[str, ...]) -> None:
    galleries.million()
    # As pip does when it installs. Without bytecode, a start from the shell takes twice as long.
    for folder in outsole.__path__:
        compileall.compile_dir(folder, 2, rx=re.compile("runs|venv"), quiet=1)
    click.echo(f"Y = {(y := yardstick()):.2f} s\n")
    for name in tables or TABLES:
        click.echo(TABLES[name](y))


if __name__ == "__main__":
    main()

"""A search as one HTML file that needs nothing else, prints well, and says how to repeat the search."""

import shlex
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from outsole import comparison, output
from outsole.case import Case
from outsole.cluster.ranking import Depths
from outsole.engine.area import pictured
from outsole.engine.errors import InputError
from outsole.index_builder.decoding import Source, Upload, opened, read_file
from outsole.index_builder.probes import read_prints
from outsole.index_builder.scale import PlaneScale
from outsole.index_builder.versions import release
from outsole.results import SearchResult
from outsole.search import Searcher

#: These first hits get an overlay unless they were rejected, and so does every reference that was kept.
SHOWN = 12
ORIGINAL_PX = 900


@cache
def _template() -> Template:
    pages = Environment(loader=PackageLoader("outsole", ""), autoescape=True, undefined=StrictUndefined)
    return pages.get_template("report.html", globals={"output": output, "drawing": comparison})


def _numbers(numbers: Iterable[float]) -> str:
    return ",".join(repr(float(number)).removesuffix(".0") for number in numbers)


def _path(source: Source) -> str:
    """Never one that could pass for an option."""
    return f"./{source.name}" if isinstance(source, Upload) else str(source.absolute())


def replay_command(index: str, result: SearchResult) -> str:
    """For a POSIX shell."""
    if result.settings.among:
        raise InputError("No command repeats a search among named references. Filter with `where` for a report.")
    settings, marks = result.settings, result.settings.marks
    words = ["outsole", "search", index, _path(result.probe)]
    if settings.any_scale:
        words.append("--any-scale")
    elif isinstance(result.scale, PlaneScale):
        words += [f"--scale-point={_numbers(point)}" for point in result.scale.points]
    else:
        words += ["--ppcm", _numbers([result.scale.ppcm])]
    words += ["--version", str(result.version), "--top", str(settings.top)]
    words += ["--upright"] * settings.upright + ["--exhaustive"] * settings.exhaustive + ["--whole"] * settings.whole
    words += [f"--where={column}={value}" for column, values in result.where.items() for value in values]
    words += ["--mask", _path(marks.mask)] if marks.mask else []
    words += [f"--crop={_numbers(marks.crop)}"] if marks.crop else []
    words += [f"--outline={_numbers(np.ravel(marks.outline))}"] if marks.outline else []
    return shlex.join(words + [f"--paint-out={_numbers(stroke)}" for stroke in marks.paint_out])


def report(
    searcher: Searcher, result: SearchResult, case: Case | None = None, *, references: Iterable[str] | None = None
) -> str:
    """The HTML. `references` chooses those that get an overlay."""
    case, marks, seen = case or Case(), result.settings.marks, result.seen
    snapshot = searcher.snapshot(result.version)
    files = {"Print": result.probe} | ({"Mask": marks.mask} if marks.mask else {})
    digests = {role: sha256(read_file(file)).hexdigest() for role, file in files.items()}
    locate = not (result.settings.whole or result.settings.any_scale)
    (again,) = read_prints(result.probe, result.scale, marks, locate, result.settings.upright)
    if not np.array_equal(comparison.faded(again), comparison.faded(seen)):
        raise InputError(f"{result.probe} or its mask has changed since it was searched. Search it again.")
    with opened(result.probe) as picture:
        original, size = np.asarray(picture.reduced(ORIGINAL_PX)), picture.size
    if references is None:
        verdicts = {name: decision.verdict for name, decision in case.decisions.items()}
        first = [hit.id for hit in result.hits[:SHOWN] if verdicts.get(hit.id) != "rejected"]
        references = dict.fromkeys([*(name for name in snapshot.find(verdicts) if verdicts[name] == "kept"), *first])
    ranks = {hit.id: hit.rank for hit in result.hits}
    places = snapshot.require(ranks)
    shown = sorted(references, key=lambda name: ranks.get(name, len(ranks) + 1))
    area = pictured(seen.picture) if seen.area is None else seen.area
    return _template().render(
        case=case,
        result=result,
        written=datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC"),
        release=release(),
        index=snapshot.store.location,
        manifest=snapshot.manifest,
        depths=Depths.of(
            result.searched, result.settings.top, result.settings.exhaustive or not snapshot.model.has_scan
        ),
        inputs=[(role, file.name, digests[role]) for role, file in files.items()],
        size=size,
        original=original,
        mask=area.astype(np.uint8) * 255,
        records={name: list(map(snapshot.record, snapshot.impressions(place))) for name, place in places.items()},
        comparisons=[comparison.explain(searcher, result, name) for name in shown],
        command=replay_command(snapshot.store.location, result),
        uploaded=isinstance(result.probe, Upload),
    )

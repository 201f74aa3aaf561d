"""Search an index with an image file."""

import math
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Lock
from typing import Any, Self

from outsole.cluster.fleet import Fleet, InProcessFleet
from outsole.cluster.ranking import Ranking, rank
from outsole.engine.arrays import Array
from outsole.engine.contract import COMMON
from outsole.engine.errors import InputError, StoreError
from outsole.engine.geometry import PX_PER_CM, Pose
from outsole.index_builder import filters
from outsole.index_builder.decoding import Source, Upload, as_source
from outsole.index_builder.folders import StrPath
from outsole.index_builder.manifest import Manifest
from outsole.index_builder.probes import Marks, Print, read_prints
from outsole.index_builder.scale import AnyScale, GivenScale, Scale
from outsole.index_builder.snapshot import Snapshot
from outsole.index_builder.store import open_store
from outsole.index_builder.versions import Newest, read_versions

#: How many of the scan's best references get the exact match: one in SHORTLIST_SHARE, within these limits.
SHORTLIST, LONGEST_SHORTLIST, SHORTLIST_SHARE = 600, 2500, 16
#: A hit is a strong candidate if fewer unrelated references than this would be expected to score as well.
STRONG_BELOW = 0.02


@dataclass(frozen=True)
class Hit:
    rank: int
    id: str
    score: float  #: orders the hits of one search; it is not the weight of evidence for an identification
    pose: Pose
    parts: Array = field(repr=False, compare=False)  #: `reference_cm`, `probe_cm`, `score`, `found` and `appearance`
    metadata: dict[str, str] = field(default_factory=dict, hash=False)  #: every column of the index
    unknown: tuple[str, ...] = ()  #: the filtered columns in which it is blank, and so was not ruled out
    #: How many unrelated references, of so many, would be expected to score as well. The thesis's models give None.
    by_chance: float | None = None
    impression: int = 1  #: the one that the pose and the parts are of, from 1
    impressions: int = 1  #: how many the reference has

    @property
    def appearances(self) -> dict[str, int]:
        """How many parts were found as each impression shows them, by its number, or as they do in "common"."""
        counts = Counter(self.parts["appearance"][self.parts["found"]].tolist())
        return {"common" if name == COMMON else str(name): count for name, count in counts.most_common()}

    @property
    def strong(self) -> bool:
        """Whether it stands well clear of chance. That it does not excludes no sole."""
        return self.by_chance is not None and self.by_chance < STRONG_BELOW


@dataclass(frozen=True)
class Settings:
    """What a search was asked, besides its filter."""

    top: int
    upright: bool
    exhaustive: bool
    marks: Marks
    any_scale: bool
    among: bool  #: whether only some named references were searched


@dataclass(frozen=True)
class SearchResult:
    probe: Source
    scale: Scale
    seconds: float  #: from opening the probe's file to its ranked list
    version: int  #: of the index
    references: int  #: in that version
    searched: int  #: those of them that passed the filter
    purged: int  #: how many more that version had when it was published
    where: dict[str, tuple[str, ...]]
    sizes: tuple[float, float]  #: the range that was searched, of the print's size over each reference's
    hits: tuple[Hit, ...]
    ranking: Ranking = field(repr=False, compare=False)
    settings: Settings
    seen: Print = field(repr=False, compare=False)  #: the probe as it was searched


def _merged(results: list[SearchResult]) -> SearchResult:
    """Searches of one print at several scales as one, at the scale of its first hit.

    A print that is taken to be larger scores higher by chance, so hits compete by how unlikely their scores are.
    """
    best: dict[str, tuple[Hit, SearchResult]] = {}
    for result in results:
        for hit in result.hits:
            if hit.by_chance is not None:
                score = 10 * math.log10(result.searched / hit.by_chance)
                hit = replace(hit, score=score, by_chance=min(hit.by_chance * len(results), result.searched))
            if hit.id not in best or hit.score > best[hit.id][0].score:
                best[hit.id] = hit, result
    listed = sorted(best.values(), key=lambda pair: (-pair[0].score, pair[0].id))[: results[0].settings.top]
    first, hits = listed[0][1], list[Hit]()
    for hit, result in listed:
        ratio, parts, affine = result.scale.ppcm / first.scale.ppcm, hit.parts.copy(), hit.pose.affine()
        parts["probe_cm"] *= ratio
        hits.append(replace(hit, rank=len(hits) + 1, pose=Pose.from_affine(affine * ratio), parts=parts))
    ratios = [result.scale.ppcm / first.scale.ppcm for result in results]
    sizes = first.sizes[0] * min(ratios), first.sizes[1] * max(ratios)
    return replace(first, hits=tuple(hits), sizes=sizes, seconds=results[-1].seconds)


class Searcher:
    """Keeps an index open: in this process, or on the Ray `cluster`, "local" or an address. Safe for many threads.

    Each search sees one version: the newest when it starts, unless it or the searcher names another.
    `workers` is among how many the shards are dealt, where `cluster up` has not settled that. It changes no result.
    """

    def __init__(
        self, index: StrPath, *, cluster: str | None = None, workers: int | None = None, version: int | None = None
    ) -> None:
        if workers is not None and workers < 1:
            raise InputError(f"workers is {workers}. Give 1 or more.")
        self._store, self._version = open_store(index), version
        self._newest, self._lock, self._closed = Newest(self._store), Lock(), False
        #: The usual version and the last other one, each with the newest manifest by which it was read.
        self._open: dict[bool, tuple[Manifest, Snapshot]] = {}
        self._fleet: Fleet = InProcessFleet(self._store.location, workers or 1)
        if cluster:
            from outsole.cluster.ray_fleet import RayFleet

            self._fleet = RayFleet(self._store.location, version, cluster, workers)
        try:
            self.snapshot()
        except BaseException:
            self.close()
            raise

    def snapshot(self, version: int | None = None) -> Snapshot:
        """The version that a search would see now."""
        if self._closed:
            raise InputError("This searcher is closed. Open a new one.")
        while True:
            newest = self._newest()
            try:
                return self._snapshot(newest, version)
            except StoreError:
                if self._newest() is newest:  # Otherwise a prune or purge may have come between.
                    raise

    def _snapshot(self, newest: Manifest, version: int | None) -> Snapshot:
        usual = newest.version if self._version is None else self._version
        number = usual if version is None else version
        with self._lock:
            basis, snapshot = self._open.get(number == usual, (None, None))
            if snapshot is None or basis is not newest or snapshot.manifest.version != number:
                snapshot = Snapshot(self._store, read_versions(self._store, newest, [number])[0], snapshot)
                _ = snapshot.model  # while the old snapshot still keeps it in memory
                if number == usual:
                    self._fleet.keep(snapshot.manifest)
                self._open[number == usual] = newest, snapshot
            return snapshot

    @property
    def version(self) -> int:
        return self.snapshot().manifest.version

    @property
    def references(self) -> int:
        return self.snapshot().references

    def search(
        self,
        probe: StrPath | Upload,
        scale: GivenScale | AnyScale = None,
        *,
        top: int = 12,
        upright: bool = False,
        exhaustive: bool = False,
        mask: StrPath | Upload | None = None,
        crop: Sequence[float] | None = None,
        paint_out: Iterable[Sequence[float]] = (),
        where: filters.Where | None = None,
        among: Collection[str] | None = None,
        version: int | None = None,
        rank_all: bool = False,
    ) -> SearchResult:
        """The `top` references for a print, at any angle and mirrored or not unless `upright`.

        `exhaustive` gives every reference the exact match. `mask` is a picture of the probe's size,
        white where the print is; `crop` and `paint_out` are as in `Marks`. `where` filters by metadata, or
        `among` by id. With `rank_all`, the result's `ranking` holds every reference that was searched.
        """
        if top < 1:
            raise InputError(f"top is {top}. Give 1 or more.")
        started, path = time.perf_counter(), as_source(probe)
        marks = Marks.of(mask, crop, paint_out)
        settings = Settings(top, upright, exhaustive, marks, isinstance(scale, AnyScale), among is not None)
        prints = read_prints(path, scale, marks)

        def search_in(snapshot: Snapshot, seen: Print) -> SearchResult:
            model, manifest = snapshot.model, snapshot.manifest
            masks, searched, conditions = (
                filters.select(snapshot, where) if among is None else filters.named(snapshot, among)
            )
            usual = max(SHORTLIST, min(searched // SHORTLIST_SHARE, LONGEST_SHORTLIST))
            shortlist = searched if exhaustive or not model.has_scan else max(usual, top)
            with self._fleet.crew(manifest) as crew:
                prepared = model.prepare(seen.picture, seen.area, upright, 0 if exhaustive else searched)
                ranking = rank(crew, prepared, masks, top, shortlist, searched if rank_all else shortlist)
            hits, expected = [], model.by_chance(prepared, ranking.scores, searched)
            for n, (place, impression, match) in enumerate(ranking.matches):
                facts = snapshot.metadata(place)
                unknown = tuple(column for column in conditions if not facts[column])
                chance = None if expected is None else float(expected[n])
                about = facts, unknown, chance, impression, len(snapshot.impressions(place))
                hits.append(Hit(n + 1, ranking.ids[n], match.score, match.pose, match.parts, *about))
            return SearchResult(
                probe=path,
                scale=seen.scale,
                seconds=time.perf_counter() - started,
                version=manifest.version,
                references=snapshot.references,
                searched=searched,
                purged=manifest.purged,
                where=conditions,
                sizes=model.size_range,
                hits=tuple(hits),
                ranking=ranking,
                settings=settings,
                seen=seen,
            )

        while True:
            snapshot = self.snapshot(version)
            try:
                results = [search_in(snapshot, seen) for seen in prints]
                return _merged(results) if settings.any_scale else results[0]
            except StoreError:
                if self.snapshot(version).manifest == snapshot.manifest:  # Otherwise its files may have been pruned.
                    raise

    def search_pixels(self, picture: Array, area: Array | None = None, **options: Any) -> SearchResult:
        """`search` with (H, W) uint8 at 20 px/cm, such as a stored picture, within the boolean `area`."""
        mask = None if area is None else Upload.of("mask.png", area)
        return self.search(Upload.of("picture.png", picture), Scale(PX_PER_CM), mask=mask, **options)

    def search_many(
        self,
        probes: Iterable[StrPath],
        scale: GivenScale | AnyScale = None,
        *,
        scales: Mapping[Path, Scale] | None = None,
        at_once: int = 3,
        **options: Any,
    ) -> Iterator[SearchResult | InputError]:
        """`search` for each probe in one version, in order. A probe that cannot be used gives its error.

        `at_once` searches overlap, so that one's reading and waiting hide behind another's arithmetic.
        `scales` has those of the probes that differ from `scale`, by resolved path.
        """
        snapshot = self.snapshot(options.pop("version", None))
        filters.select(snapshot, options.get("where"))  # A wrong filter is one error, not one for each probe.

        def one(probe: StrPath) -> SearchResult | InputError:
            try:
                own = scales.get(Path(probe).resolve(), scale) if scales else scale
                return self.search(probe, own, version=snapshot.manifest.version, **options)
            except InputError as error:
                return error

        with ThreadPoolExecutor(at_once) as threads:
            yield from threads.map(one, probes)

    def ids(self, *, version: int | None = None) -> list[str]:
        return self.snapshot(version).ids()

    def picture(self, reference: str, impression: int = 1, *, version: int | None = None) -> Array:
        """An impression as the index stores it: (H, W) uint8 at 20 px/cm."""
        snapshot = self.snapshot(version)
        return snapshot.picture(snapshot.impression(reference, impression))

    def metadata(self, reference: str, *, version: int | None = None) -> dict[str, str]:
        snapshot = self.snapshot(version)
        return snapshot.metadata(snapshot.place(reference))

    def values(self, column: str, *, version: int | None = None) -> dict[str, int]:
        """What `where` can ask for in a column: how many references have each value, commonest first."""
        return filters.values(self.snapshot(version), column)

    def close(self) -> None:
        self._closed, self._open = True, {}
        self._fleet.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

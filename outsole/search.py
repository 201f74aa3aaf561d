"""Search an index with an image file."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import zip_longest
from pathlib import Path
from threading import Lock
from typing import Any, Self

from outsole.cluster.fleet import Fleet, InProcessFleet
from outsole.cluster.ranking import Depths, Ranking, best_of, rank
from outsole.engine.arrays import Array
from outsole.engine.errors import InputError, StoreError
from outsole.engine.geometry import PX_PER_CM
from outsole.index_builder import filters
from outsole.index_builder.decoding import Source, Upload, as_source
from outsole.index_builder.folders import StrPath
from outsole.index_builder.manifest import Manifest
from outsole.index_builder.probes import Marks, Print, read_prints
from outsole.index_builder.scale import AnyScale, GivenScale, Scale
from outsole.index_builder.snapshot import Snapshot
from outsole.index_builder.store import open_store
from outsole.index_builder.versions import Newest, read_versions
from outsole.results import Hit, LocatedPrint, SearchResult, Settings, merged_scales


def _hits(snapshot: Snapshot, ranking: Ranking, chances: Array | None, filtered: Collection[str]) -> tuple[Hit, ...]:
    hits = []
    for n, (place, impression, match) in enumerate(ranking.matches):
        facts = snapshot.metadata(place)
        unknown = tuple(column for column in filtered if not facts[column])
        chance = None if chances is None else float(chances[n])
        about = facts, unknown, chance, impression, len(snapshot.impressions(place))
        hits.append(Hit(n + 1, ranking.ids[n], match.score, match.pose, match.parts, *about))
    return tuple(hits)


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
        whole: bool = False,
        mask: StrPath | Upload | None = None,
        crop: Sequence[float] | None = None,
        outline: Iterable[Sequence[float]] | None = None,
        paint_out: Iterable[Sequence[float]] = (),
        where: filters.Where | None = None,
        among: Collection[str] | None = None,
        version: int | None = None,
        rank_all: bool = False,
    ) -> SearchResult:
        """The `top` references for a print, at any angle and mirrored or not unless `upright`.

        Prints are looked for in a picture with no marks, unless it is to be searched `whole`. `mask`, `crop`, `outline`
        and `paint_out` are as in `Marks`. `exhaustive` gives every reference the exact match. `where` filters by
        metadata, or `among` by id. With `rank_all`, the result's `ranking` holds every reference that was searched.
        """
        if top < 1:
            raise InputError(f"top is {top}. Give 1 or more.")
        started, path = time.perf_counter(), as_source(probe)
        marks = Marks.of(mask, crop, paint_out, outline)
        settings = Settings(top, upright, exhaustive, marks, whole, isinstance(scale, AnyScale), among is not None)
        prints = read_prints(path, scale, marks, locate=not whole, upright=upright)
        search_in = partial(self._search, path, settings, where, among, rank_all, started)
        while True:
            snapshot = self.snapshot(version)
            try:
                results = [search_in(snapshot, seen) for seen in prints]
                return merged_scales(results) if settings.any_scale else results[0]
            except StoreError:
                if self.snapshot(version).manifest == snapshot.manifest:  # Otherwise its files may have been pruned.
                    raise

    def _search(
        self,
        probe: Source,
        settings: Settings,
        where: filters.Where | None,
        among: Collection[str] | None,
        rank_all: bool,
        started: float,
        snapshot: Snapshot,
        seen: Print,
    ) -> SearchResult:
        """Each of the print's areas is ranked on its own, and a reference then scores as in its best one."""
        model, manifest = snapshot.model, snapshot.manifest
        masks, searched, conditions = (
            filters.select(snapshot, where) if among is None else filters.named(snapshot, among)
        )
        exhaustive = settings.exhaustive or not model.has_scan
        depths, rankings, prints = Depths.of(searched, settings.top, exhaustive, rank_all), [], []

        def hits_of(ranking: Ranking, prepared: Any) -> tuple[Hit, ...]:
            return _hits(snapshot, ranking, model.by_chance(prepared, ranking.scores, searched), conditions)

        with self._fleet.crew(manifest) as crew:
            for area, own in zip_longest(seen.areas, seen.outlines):
                prepared = model.prepare(seen.picture, area, settings.upright, 0 if exhaustive else searched)
                rankings.append(ranking := rank(crew, prepared, masks, depths))
                if own:
                    corners = tuple(map(tuple, own.polygon.tolist()))
                    prints.append(LocatedPrint(corners, own.confidence, own.aspect, hits_of(ranking, prepared)))
        if len(rankings) > 1:
            ranking = best_of(rankings)
        hits = hits_of(ranking, prepared)
        return SearchResult(
            probe=probe,
            scale=seen.scale,
            seconds=time.perf_counter() - started,
            version=manifest.version,
            references=snapshot.references,
            searched=searched,
            purged=manifest.purged,
            where=conditions,
            sizes=model.size_range,
            hits=hits,
            prints=tuple(prints),
            ranking=ranking,
            settings=settings,
            seen=seen,
        )

    def match(self, result: SearchResult, reference: str) -> Hit:
        """One reference against the print of a search, as that was searched, but with no rival."""
        snapshot, settings = self.snapshot(result.version), result.settings
        return self._search(result.probe, settings, None, [reference], False, 0, snapshot, result.seen).hits[0]

    def search_pixels(self, picture: Array, area: Array | None = None, **options: Any) -> SearchResult:
        """`search` with (H, W) uint8 at 20 px/cm, such as a stored picture: all of it, or the boolean `area`."""
        mask = None if area is None else Upload.of("mask.png", area)
        return self.search(Upload.of("picture.png", picture), Scale(PX_PER_CM), whole=True, mask=mask, **options)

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

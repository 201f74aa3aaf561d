"""Search an index with an image file."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from outsole.cluster.fleet import Fleet, InProcessFleet
from outsole.cluster.ranking import Ranking, rank
from outsole.cluster.ray_fleet import RayFleet
from outsole.engine.arrays import Array
from outsole.engine.errors import InputError
from outsole.engine.geometry import Pose
from outsole.index_builder.folders import StrPath
from outsole.index_builder.images import read_image, read_mask
from outsole.index_builder.manifest import read_manifest
from outsole.index_builder.presets import read_model
from outsole.index_builder.scale import Scale, require_scale
from outsole.index_builder.sources import canonical_id
from outsole.index_builder.store import Store

#: How many of the scan's best references get the exact match.
SHORTLIST = 300


@dataclass(frozen=True)
class Hit:
    rank: int
    id: str
    score: float  #: orders the hits of one search; it is not the weight of evidence for an identification
    pose: Pose
    parts: Array = field(repr=False, compare=False)  #: `reference_cm`, `probe_cm`, `score` and `found` of each


@dataclass(frozen=True)
class SearchResult:
    probe: Path
    scale: Scale
    seconds: float  #: from opening the probe's file to its ranked list
    references: int  #: how many were searched
    hits: tuple[Hit, ...]
    ranking: Ranking = field(repr=False, compare=False)


class Searcher:
    """Keeps one version of an index open: in this process, or on the Ray `cluster`, "local" or an address.

    `workers` is the number of holders among which the shards are dealt. It changes no result.
    """

    def __init__(self, index: StrPath, *, cluster: str | None = None, workers: int | None = None) -> None:
        if workers is not None and workers < 1:
            raise InputError(f"workers is {workers}. Give 1 or more.")
        store = Store(Path(index))
        manifest = read_manifest(store)
        self._model = read_model(store, manifest)
        self._fleet: Fleet = (
            RayFleet(store.root, manifest, cluster, workers)
            if cluster
            else InProcessFleet(store.root, manifest, workers or 1)
        )
        try:
            self.references: int = sum(self._ask_all("load"))
        except BaseException:
            self.close()
            raise

    def _open_fleet(self) -> Fleet:
        if not len(self._fleet):
            raise InputError("This searcher is closed. Open a new one.")
        return self._fleet

    def _ask_all(self, method: str, *arguments: object) -> list:
        return self._open_fleet().ask(method, [arguments] * len(self._fleet))

    def search(
        self,
        probe: StrPath,
        scale: Scale | None,
        *,
        top: int = 12,
        upright: bool = False,
        exhaustive: bool = False,
        mask: StrPath | None = None,
        rank_all: bool = False,
    ) -> SearchResult:
        """The `top` references for a print, at any angle and mirrored or not unless `upright`.

        `exhaustive` gives every reference the exact match. `mask` is a picture of the probe's size,
        white where the print is. With `rank_all`, the result's `ranking` holds every reference.
        """
        if top < 1:
            raise InputError(f"top is {top}. Give 1 or more.")
        started, path = time.perf_counter(), Path(probe)
        scale = require_scale(scale, path)
        image = read_image(path, scale)
        area = None if mask is None else read_mask(Path(mask), path, image)
        shortlist = self.references if exhaustive or not self._model.has_scan else max(SHORTLIST, top)
        depth = self.references if rank_all else shortlist
        ranking = rank(self._open_fleet(), self._model.prepare(image, area, upright), top, shortlist, depth)
        hits = tuple(
            Hit(n + 1, ranking.ids[n], match.score, match.pose, match.parts) for n, match in enumerate(ranking.matches)
        )
        return SearchResult(path, scale, time.perf_counter() - started, self.references, hits, ranking)

    def ids(self) -> list[str]:
        return sorted(name for names in self._ask_all("ids") for name in names)

    def picture(self, reference: str) -> Array:
        """A reference as the index stores it: (H, W) uint8 at 20 px/cm."""
        for picture in self._ask_all("picture", canonical_id(reference)):
            if picture is not None:
                return picture
        raise InputError(f"The index has no reference '{reference}'. Check the id.")

    def close(self) -> None:
        self._fleet.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

"""A holder of shards: the same code serves in this process and inside a Ray actor."""

from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.contract import Match, Model
from outsole.engine.scan import Codes
from outsole.engine.threads import parallel
from outsole.index_builder.manifest import Manifest
from outsole.index_builder.presets import read_model
from outsole.index_builder.shard import Shard
from outsole.index_builder.store import Store

#: References for each task of round 2: enough to hide the cost of handing one to a thread.
MATCH_BATCH = 8


class Candidates(NamedTuple):
    ids: list[str]
    rows: Array  #: in the holder's own numbering
    scores: Array
    hints: Array


class _Contents(NamedTuple):
    model: Model
    places: list[tuple[Shard, int]]
    ids: list[str]
    live: Array
    codes: Codes


def _leaders(scores: Array, count: int) -> Array:
    """Where the best `count` are, and all that tie with them: only the merge may break a tie."""
    if count >= len(scores):
        return np.arange(len(scores))
    return np.flatnonzero(scores >= np.partition(scores, -count)[-count])


class Holder:
    """Holds the shards that `manifest` lists. It loads on first use, so a failure reaches the caller."""

    def __init__(self, root: Path, manifest: Manifest) -> None:
        self._root, self._manifest = root, manifest

    @cached_property
    def _contents(self) -> _Contents:
        store = Store(self._root)
        shards = [Shard(store, entry) for entry in self._manifest.shards]
        firsts = np.cumsum([0, *(shard.entry.rows for shard in shards)])
        return _Contents(
            read_model(store, self._manifest),
            [(shard, row) for shard in shards for row in range(shard.entry.rows)],
            [name for shard in shards for name in shard.ids],
            np.concatenate([first + shard.live for first, shard in zip(firsts, shards, strict=False)]),
            Codes.join([shard.take_codes() for shard in shards]),
        )

    def load(self) -> int:
        return len(self._contents.live)

    def ids(self) -> list[str]:
        return [self._contents.ids[row] for row in self._contents.live]

    def picture(self, name: str) -> Array | None:
        contents = self._contents
        places = (contents.places[row] for row in contents.live if contents.ids[row] == name)
        return next((shard.picture(row) for shard, row in places), None)

    def scan(self, probe: Any, count: int) -> Candidates:
        """Round 1: this holder's best `count`."""
        contents = self._contents
        scores, hints = contents.model.scan(probe, contents.codes)
        rows = contents.live[_leaders(scores[contents.live], count)]
        return Candidates([contents.ids[row] for row in rows], rows, scores[rows], hints[rows])

    def match(self, probe: Any, rows: Array, hints: Array, top: int) -> tuple[Array, dict[str, Match]]:
        """Round 2: the score of each of `rows`, and the whole match of the best `top`."""
        contents = self._contents

        def structure(n: int) -> Array:
            shard, row = contents.places[rows[n]]
            return shard.structures[row]

        def batch(start: int) -> list[float]:
            own = range(len(rows))[start : start + MATCH_BATCH]
            return [contents.model.score(probe, structure(n), hints[n]) for n in own]

        scores = np.array([score for done in parallel(batch, range(0, len(rows), MATCH_BATCH)) for score in done])
        best = _leaders(scores, top)
        matches = parallel(lambda n: contents.model.match(probe, structure(n), hints[n]), best)
        return scores, {contents.ids[rows[n]]: match for n, match in zip(best, matches, strict=True)}

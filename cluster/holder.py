"""A holder of shards: the same code serves in this process and inside a Ray actor.

Each request says which blocks it is about, and one that is not in memory is loaded. So any holder gives the right
answer for any version, and what it is told to keep only makes it quick.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice
from threading import Lock
from typing import Any, Literal, NamedTuple

import numpy as np

from outsole.cluster.placement import Block, locate
from outsole.engine.arrays import Array
from outsole.engine.scan import Codes
from outsole.engine.threads import parallel
from outsole.index_builder.presets import read_model
from outsole.index_builder.shard import Shard, further_rows
from outsole.index_builder.store import Store, Stored, open_store

#: References for each task of round 2: enough to hide the cost of handing one to a thread.
BATCHES = {"glance": 64, "score": 8, "match": 1}
#: How many structures are read at a time.
FETCH_ROWS = 1024
#: A block that is not to be kept goes when no search has used it for this long.
IDLE_S = 60.0

#: The model's methods for round 2, from the quickest to the closest.
Look = Literal["glance", "score", "match"]


class Candidates(NamedTuple):
    """All the impressions of some references, each reference's together and in order."""

    ids: Array  #: UTF-8
    rows: Array  #: in the block
    ordinals: Array  #: within the reference, from 0
    scores: Array  #: of the reference: its best impression's
    hints: Array


def _leaders(scores: Array, count: int) -> Array:
    """Where the best `count` are, and all that tie with them: only the merge may break a tie."""
    if count >= len(scores):
        return np.arange(len(scores))
    return np.flatnonzero(scores >= np.partition(scores, -count)[-count])


class _Loaded:
    def __init__(self, store: Store, block: Block) -> None:
        def read(shard: Stored) -> tuple[Shard, Codes]:
            opened = Shard(store, shard)
            return opened, opened.codes()

        self.store, self.model = store, read_model(store, block.weights)
        self.shards, codes = zip(*store.each(read, block.shards), strict=True)
        self.codes = Codes.join(list(codes))
        self._sizes = [len(shard.ids) for shard in self.shards]
        #: Whether each row begins a reference.
        self.begins = np.concatenate(
            [np.isin(np.arange(len(shard.ids)), further_rows(shard.ids), invert=True) for shard in self.shards]
        )
        self.used = time.monotonic()

    def places(self, rows: Array) -> list[tuple[Shard, int]]:
        return [(self.shards[n], row) for n, row in locate(self._sizes, rows)]

    def scan(self, probe: Any, mask: Array, count: int) -> tuple[Array, ...]:
        """The rows, ordinals, scores and hints of its best references."""
        scores, hints = self.model.scan(probe, self.codes)
        firsts = np.flatnonzero(self.begins)
        best, sizes = np.maximum.reduceat(scores, firsts), np.diff(firsts, append=len(scores))
        chosen = np.flatnonzero(np.unpackbits(mask, count=len(scores))[firsts])
        chosen = chosen[_leaders(best[chosen], count)]
        owners = np.repeat(chosen, sizes[chosen])
        ordinals = np.arange(len(owners)) - np.searchsorted(owners, owners)
        rows = firsts[owners] + ordinals
        return rows, ordinals, best[owners], hints[rows]


def _fetch(store: Store, places: Sequence[tuple[Shard, int]]) -> list[Callable[[], Array]]:
    """With one read of each shard."""
    rows = defaultdict(list)
    for shard, row in places:
        rows[shard].append(row)
    fetched = dict(zip(rows, store.each(lambda shard: iter(shard.structures.fetch(rows[shard])), rows), strict=True))
    return [next(fetched[shard]) for shard, _ in places]


class Holder:
    """Safe for many threads."""

    def __init__(self, opener: Callable[[str], Store] = open_store) -> None:
        self.open_store = cache(opener)
        self.limit_bytes = math.inf
        self._kept: set[Block] = set()
        self._blocks: dict[Block, _Loaded] = {}
        self._listing, self._loading = Lock(), Lock()

    @property
    def memory_bytes(self) -> int:
        with self._listing:
            return sum(block.memory_bytes for block in self._blocks)

    def keep(self, blocks: Sequence[Block], limit_bytes: float) -> None:
        """These stay in memory once they are loaded. Others give way where the limit would be passed."""
        self._kept, self.limit_bytes = set(blocks), limit_bytes

    def tidy(self, needed: Sequence[Block] = ()) -> None:
        """Drop idle blocks, and make room for those `needed`."""
        with self._listing:
            total = sum(block.memory_bytes for block in {*self._blocks, *needed})
            spare = self._blocks.keys() - set(needed)
            for block in sorted(spare, key=lambda block: (block in self._kept, self._blocks[block].used)):
                idle = block not in self._kept and time.monotonic() - self._blocks[block].used > IDLE_S
                if idle or total > self.limit_bytes:
                    del self._blocks[block]
                    total -= block.memory_bytes

    def load(self, blocks: Sequence[Block]) -> list[_Loaded]:
        self.tidy(blocks)
        found = []
        for block in blocks:
            if not (loaded := self._blocks.get(block)):
                with self._loading:
                    loaded = self._blocks.get(block) or _Loaded(self.open_store(block.location), block)
                    with self._listing:
                        self._blocks[block] = loaded
            loaded.used = time.monotonic()
            found.append(loaded)
        return found

    def scan(self, probe: Any, blocks: Sequence[Block], masks: Sequence[Array], count: int) -> list[Candidates]:
        """Round 1: for each block, its share of the best `count` references whose first row is set in its mask."""
        held = self.load(blocks)
        found = [loaded.scan(probe, mask, count) for loaded, mask in zip(held, masks, strict=True)]
        together = np.concatenate([scores[ordinals == 0] for _, ordinals, scores, _ in found])
        least, answers = together[_leaders(together, count)].min(), []
        for loaded, own in zip(held, found, strict=True):
            rows, *rest = (array[own[2] >= least] for array in own)
            ids = np.array([shard.ids[row] for shard, row in loaded.places(rows)], np.bytes_)
            answers.append(Candidates(ids, rows, *rest))
        return answers

    def match(
        self, probe: Any, blocks: Sequence[Block], picks: Sequence[tuple[Array, Array]], look: Look
    ) -> list[list[Any]]:
        """Round 2: for each block what that method of the model makes of its picked rows, given their hints."""
        held = self.load(blocks)
        places = [place for loaded, (rows, _) in zip(held, picks, strict=True) for place in loaded.places(rows)]
        hints = np.concatenate([own for _, own in picks])
        fit, size = getattr(held[0].model, look), BATCHES[look]

        def fit_each(batch: list[tuple[Callable[[], Array], Array]]) -> list[Any]:
            return [fit(probe, structure(), own) for structure, own in batch]

        def batches() -> Iterator[list[tuple[Callable[[], Array], Array]]]:
            """Read while the threads work on the batches before."""
            for start in range(0, len(places), FETCH_ROWS):
                fetched = _fetch(held[0].store, places[start : start + FETCH_ROWS])
                jobs = list(zip(fetched, hints[start:], strict=False))
                yield from (jobs[at : at + size] for at in range(0, len(jobs), size))

        remaining = iter([answer for done in parallel(fit_each, batches()) for answer in done])
        return [list(islice(remaining, len(rows))) for rows, _ in picks]

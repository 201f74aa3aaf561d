"""Which worker holds which shards. Clients and the coordinator each work it out, and come to the same answer."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from outsole.engine.arrays import Array
from outsole.index_builder.manifest import Manifest, ShardEntry, shard_name
from outsole.index_builder.sources import some
from outsole.index_builder.store import Stored

#: A block's codes are joined, so that one scan covers them, and are in memory twice meanwhile.
BLOCK_ROWS = 16_384


class Block(NamedTuple):
    """Shards that are loaded and scanned together. It says all that a holder needs to load them."""

    location: str
    weights: Stored
    shards: tuple[Stored, ...]
    memory_bytes: int


class Hand(NamedTuple):
    """A block, as a part of one version."""

    block: Block
    positions: tuple[int, ...]  #: of its shards in the manifest
    sizes: tuple[int, ...]  #: their rows


def locate(sizes: Sequence[int], rows: Array) -> Iterator[tuple[int, int]]:
    """For rows of a block whose shards have these sizes, which of its shards and which row of that."""
    firsts = np.cumsum([0, *sizes])
    at = np.searchsorted(firsts, rows, "right") - 1
    return zip(at.tolist(), (rows - firsts[at]).tolist(), strict=True)


class Seat(NamedTuple):
    worker: str
    node: str


class Roster(NamedTuple):
    seats: tuple[Seat, ...] = ()
    replicas: int = 1


def shard_names(blocks: Iterable[Block]) -> str:
    return some([shard_name(shard) for block in blocks for shard in block.shards], 100)


@lru_cache(16)
def _cut(location: str, weights: Stored, shards: tuple[ShardEntry, ...], multiple: int) -> tuple[Hand, ...]:
    count = multiple * -(-sum(shard.rows for shard in shards) // (multiple * BLOCK_ROWS))
    piles: list[tuple[int, int, tuple[int, ...]]] = [(0, number, ()) for number in range(min(count, len(shards)))]
    for position in sorted(range(len(shards)), key=lambda position: -shards[position].rows):
        rows, number, positions = piles[0]
        heapq.heapreplace(piles, (rows + shards[position].rows, number, (*positions, position)))
    hands = []
    for _, _, positions in sorted(piles, key=lambda pile: pile[1]):
        groups, sizes, memory, *_ = zip(*(shards[position] for position in positions), strict=True)
        hands.append(Hand(Block(location, weights, groups, sum(memory)), positions, sizes))
    return tuple(hands)


def cut(location: str, manifest: Manifest, multiple: int = 1) -> tuple[Hand, ...]:
    """Deal the shards, largest first, into even hands: a `multiple` of them, as far as the shards go."""
    return _cut(location, manifest.weights, manifest.shards, multiple)


@lru_cache(16)
def _assign(hands: tuple[Hand, ...], roster: Roster) -> list[list[str]]:
    rows = [sum(hand.sizes) for hand in hands]
    holders: list[list[Seat]] = [[] for _ in hands]
    held, covered = Counter[Seat](), Counter[tuple[Seat, ...]]()
    for _ in range(min(roster.replicas, len(roster.seats))):
        for size, own in sorted(zip(rows, holders, strict=True), key=lambda pair: -pair[0]):
            nodes = {seat.node for seat in own}
            # Another node first. Then spread what stands in for one worker, so that its loss burdens many a little.
            *_, seat = min(
                (seat.node in nodes, covered[*own, seat], held[seat], seat) for seat in roster.seats if seat not in own
            )
            own.append(seat)
            held[seat] += size
            covered[*own] += size
    return [[seat.worker for seat in own] for own in holders]


def place(location: str, manifest: Manifest, roster: Roster) -> tuple[tuple[Hand, ...], list[list[str]]]:
    """The hands, and for each the workers that hold it. The first one serves it while all is well."""
    workers = max(1, len(roster.seats))
    hands = cut(location, manifest, workers * (2 if roster.replicas > 1 and workers > 2 else 1))
    return hands, _assign(hands, roster)

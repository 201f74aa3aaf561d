from collections import Counter

import numpy as np
from conftest import SCALE

import outsole
from outsole.cluster import holder, placement
from outsole.cluster.cache import Cache, CachedS3
from outsole.cluster.placement import Roster, Seat, cut, place
from outsole.index_builder.manifest import Manifest, ShardEntry
from outsole.index_builder.snapshot import Snapshot
from outsole.index_builder.store import Stored


def manifest_of(sizes):
    shards = (ShardEntry(Stored(f"shards/{n}/zarr.json", 0, ""), rows, 1000 * rows) for n, rows in enumerate(sizes))
    return Manifest("default", Stored("models/m/zarr.json", 0, ""), tuple(shards))


def served(hands, holders, lost=()):
    rows = Counter()
    for hand, own in zip(hands, holders, strict=True):
        rows[next(worker for worker in own if worker not in lost)] += sum(hand.sizes)
    return rows


def test_shards_are_spread_by_size():
    roster = Roster((Seat("a", "1"), Seat("b", "2")), 1)
    assert served(*place("", manifest_of([5, 3, 2, 10]), roster)) == {"a": 10, "b": 10}


def test_every_shard_is_in_one_bounded_block():
    hands = cut("", manifest_of([1024] * 977))
    assert sorted(position for hand in hands for position in hand.positions) == list(range(977))
    assert max(sum(hand.sizes) for hand in hands) <= placement.BLOCK_ROWS + 1024


def test_replicas_lie_on_other_nodes_and_share_the_work_of_a_lost_worker():
    seats = tuple(Seat(f"{node}{n}", node) for node in "abc" for n in (1, 2))
    hands, holders = place("", manifest_of([1000] * 120), Roster(seats, 2))
    assert all(first[0] != second[0] for first, second in holders)
    assert set(served(hands, holders).values()) == {20_000}
    assert all(max(served(hands, holders, [seat.worker]).values()) == 30_000 for seat in seats)


def test_a_holder_keeps_within_its_limit_and_forgets_idle_blocks(index, monkeypatch):
    snapshot, held = Snapshot.open(index), holder.Holder()
    first, second = (hand.block for hand in cut(snapshot.store.location, snapshot.manifest, 2))
    held.keep([first], max(first.memory_bytes, second.memory_bytes))
    for block in (first, second):
        held.load([block])
        assert held.memory_bytes == block.memory_bytes
    held.keep([first], np.inf)
    held.load([first])
    monkeypatch.setattr(holder, "IDLE_S", 0)
    held.tidy()
    assert held.memory_bytes == first.memory_bytes


def test_the_cache_is_bounded_serves_reads_and_lets_go(soles, s3):
    outsole.build_index(soles[0].parent, s3, SCALE, shards=3)
    store = CachedS3(s3, cache := Cache())
    files = [shard.structures.file for shard in Snapshot.open(s3).shards()]
    start = store.read_ranges(files[0].name, [(3, 10)])
    cache.keep([(store, file) for file in files], files[0].size + files[1].size)
    cache._fetcher.submit(int).result()
    assert cache.size_bytes == files[0].size + files[1].size
    store.delete(files[0].name)
    assert store.read_ranges(files[0].name, [(3, 10)]) == start
    cache.keep([(store, files[1])], 10**9)
    assert cache.size_bytes == files[1].size

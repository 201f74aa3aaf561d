"""The large galleries of the speed benchmark. They are kept in `runs/`; delete one to have it built again."""

import os
import shutil
from collections.abc import Callable, Iterable
from hashlib import sha256
from pathlib import Path

import numpy as np
from tqdm import tqdm

import outsole
from benchmarks.common import FID300, RUNS, SCALE
from outsole.engine.arrays import Array
from outsole.engine.scan import Codes
from outsole.engine.synth import cases
from outsole.engine.threads import parallel
from outsole.index_builder.catalogue import Record
from outsole.index_builder.groups import seal, zarr_files
from outsole.index_builder.manifest import ShardEntry
from outsole.index_builder.shard import Contents, resident_arrays, write_shard
from outsole.index_builder.snapshot import Snapshot
from outsole.index_builder.sweeping import new_name
from outsole.index_builder.versions import publish

SEED, SHARD_ROWS = 40, 1000
#: The share of a copy's scan codes that come from another sole.
ALTERED = 0.5


def real() -> Path:
    if not (index := RUNS / "1175").exists():
        outsole.build_index(FID300 / "references", index, SCALE)
    return index


def _grown(source: Path, references: int, shards: Callable[[Snapshot, int], Iterable[ShardEntry]]) -> Path:
    """Links to the files of `source`, and more shards."""
    if not (index := RUNS / str(references)).exists():
        shutil.rmtree(unfinished := index.with_suffix(".part"), ignore_errors=True)
        base = Snapshot.open(shutil.copytree(source, unfinished, copy_function=os.link))
        grown = (*base.manifest.shards, *shards(base, references - base.references))
        publish(base.store, base.manifest.successor("add", "for a benchmark", shards=grown))
        unfinished.rename(index)
    return index


def _generated(base: Snapshot, count: int) -> Iterable[ShardEntry]:
    def sole(number: int) -> tuple[Record, Array, Array, Array]:
        picture = cases.reference(SEED, number)
        record = Record(f"generated/{number:05d}", "", sha256(picture.data).hexdigest(), SCALE.ppcm, "generated")
        return record, *base.model.encode(picture), picture

    for first in tqdm(range(0, count, SHARD_ROWS), "Generating", unit="shard"):
        records, codes, structures, pictures = map(
            list, zip(*parallel(sole, range(count)[first:][:SHARD_ROWS]), strict=True)
        )
        contents = Contents(records, Codes.pack(codes), structures, pictures)
        yield write_shard(base.store, new_name("shards", base.manifest), base.manifest.weights, contents)


def _copies(base: Snapshot, count: int) -> Iterable[ShardEntry]:
    """Shards with altered scan codes of their own, links to the round 2 data of others, and no pictures."""
    store, rng = base.store, np.random.default_rng(SEED)
    whole = [position for position, entry in enumerate(base.manifest.shards) if entry.rows == SHARD_ROWS]
    for number in tqdm(range(count // SHARD_ROWS), "Copying", unit="shard"):
        position, folder = whole[number % len(whole)], new_name("shards", base.manifest)
        shard = base.shard(position)
        codes = shard.codes()
        others = np.roll(codes.grids, (1 + number) * int(codes.shapes[0].prod()))
        codes = Codes(np.where(rng.random(len(others)) < ALTERED, others, codes.grids), codes.shapes)
        arrays = resident_arrays([f"copy/{number:03d}-{row:03d}" for row in range(SHARD_ROWS)], codes)
        files = [store.create(f"{folder}/{key}", data) for key, data in zarr_files(arrays, {}).items()]
        for key, file in shard.group.files.items():
            if "structures" in key:
                (link := Path(store.location, folder, key)).parent.mkdir(parents=True, exist_ok=True)
                link.hardlink_to(Path(store.location, file.name))
                files.append(file._replace(name=f"{folder}/{key}"))
        yield base.manifest.shards[position]._replace(group=seal(store, folder, shard.group.attributes, files))


def large() -> Path:
    """The real references and distinct generated soles."""
    return _grown(real(), 40_000, _generated)


def million() -> Path:
    return _grown(large(), 1_000_000, _copies)

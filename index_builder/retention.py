"""The two commands that delete: `prune` drops old versions, and `purge` erases references from all of them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np

from outsole.engine.errors import InputError
from outsole.index_builder.folders import StrPath
from outsole.index_builder.manifest import Erasure, Manifest, shard_name
from outsole.index_builder.metadata import Table, write_table
from outsole.index_builder.shard import Shard, id_array, write_shard
from outsole.index_builder.snapshot import Snapshot
from outsole.index_builder.sources import canonical_ids, some
from outsole.index_builder.store import Stored, open_store
from outsole.index_builder.sweeping import new_name, sweep, unnamed
from outsole.index_builder.versions import kept_versions, read_receipt
from outsole.index_builder.writing import update


@dataclass(frozen=True)
class PruneReport:
    version: int  #: of the index now
    oldest: int  #: the first version that can still be searched
    deleted: int  #: shards, models and metadata files


def prune_index(index: StrPath, *, keep: int | None = None, keep_days: float | None = None) -> PruneReport:
    """Drop the versions that are neither among the last `keep` nor were current in the last `keep_days`.

    With neither, none is dropped. What interrupted commands have left behind is always deleted.
    """
    if (keep is not None and keep < 1) or (keep_days is not None and not keep_days >= 0):
        raise InputError("Keep at least one version, and no negative number of days.")
    store = open_store(index)

    def age_days(version: int) -> float:
        created = datetime.fromisoformat(read_receipt(store, version).created)
        return (datetime.now(UTC) - created) / timedelta(days=1)

    def change(base: Snapshot) -> Manifest | None:
        old = base.manifest
        oldest = old.oldest if keep is None and keep_days is None else max(old.oldest, old.version + 1 - (keep or 1))
        while keep_days is not None and oldest > old.oldest and age_days(oldest) < keep_days:
            oldest -= 1
        if oldest == old.oldest and not unnamed(store, kept_versions(store, old), old.version + 1):
            return None
        detail = f"dropped the versions before {oldest}" if oldest > old.oldest else "deleted unfinished files"
        purges = tuple(purge for purge in old.purges if purge > oldest)
        return old.successor("prune", detail, oldest=oldest, swept=old.version + 1, purges=purges)

    manifest = update(store, change)
    return PruneReport(manifest.version, manifest.oldest, sweep(store))


def purge_references(index: StrPath, ids: str | Iterable[str]) -> PruneReport:
    """Erase the pictures, codes, catalogue rows and metadata of `ids` from every version. The history names them."""
    store, names = open_store(index), canonical_ids(ids)
    sweep(store)  # in case this is the second run of a purge that was interrupted

    def change(base: Snapshot) -> Manifest | None:
        old = base.manifest
        tables: dict[Stored, set[Stored | None]] = defaultdict(set)
        weights, erasures = {}, []
        for manifest in kept_versions(store, old):
            for entry in manifest.shards:
                tables[entry.group].add(entry.metadata)
                weights[entry.group] = manifest.weights
        wanted = id_array(names)
        found = store.each(lambda group: np.intersect1d(Shard(store, group).ids, wanted).tolist(), tables)
        if absent := set(names) - {name.decode() for own in found for name in own}:
            raise InputError(
                f"No version of {store.location} has {some(sorted(absent))}, so nothing was purged now. "
                "Check the id; `outsole index history` lists earlier purges."
            )
        for group in (group for group, own in zip(tables, found, strict=True) if own):
            shard = Shard(store, group)
            doomed = np.isin(shard.ids, wanted)
            rows, remainder, rewritten = np.flatnonzero(~doomed).tolist(), None, {}
            if rows:
                remainder = write_shard(store, new_name("shards", old), weights[group], shard.contents(rows))
            for file in filter(None, tables[group]):
                facts = list(map(Table(store, file, len(doomed)).row, rows))
                rewritten[file.name] = write_table(store, new_name("metadata", old), facts)
            erasures.append(Erasure(shard_name(group), np.flatnonzero(doomed).tolist(), remainder, rewritten))
        new = old.erased(erasures).successor("purge", f"erased {', '.join(names)}", erasures=tuple(erasures))
        return replace(new, swept=new.version, purges=(*old.purges, new.version)) if names else None

    manifest = update(store, change)
    return PruneReport(manifest.version, manifest.oldest, sweep(store))

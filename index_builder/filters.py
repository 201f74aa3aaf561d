"""Choose the references to search by their metadata. A blank never rules one out: it only says that nobody knew."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.errors import InputError
from outsole.index_builder.metadata import fold
from outsole.index_builder.snapshot import Snapshot
from outsole.index_builder.sources import some

#: For each column, the value that it must have, or several of which it must have one.
Where = Mapping[str, str | float | Iterable[str | float]]


class Selection(NamedTuple):
    masks: list[Array]  #: for each shard, whether each row is searched
    references: int
    where: dict[str, tuple[str, ...]]  #: with the columns spelled as in the index


def _column(snapshot: Snapshot, name: str) -> str:
    columns = snapshot.manifest.columns
    if found := [column for column in columns if fold(column) == fold(name)]:
        return found[0]
    remedy = f"Choose from: {', '.join(columns)}." if columns else "Add metadata with `outsole index metadata`."
    raise InputError(f"{snapshot.store.location} has no column '{name}'. {remedy}")


def values(snapshot: Snapshot, column: str) -> dict[str, int]:
    """How many references have each value, commonest first."""
    column, counts = _column(snapshot, column), Counter[str]()
    for table, live in zip(snapshot.tables(), snapshot.live, strict=True):
        counts.update(filter(None, table.column(column)[live].tolist()))
    return dict(counts.most_common())


def containing(snapshot: Snapshot, words: list[str]) -> list[str]:
    """The ids, in order, of the references that have each of the folded `words` in their id or metadata."""
    ids = []
    for shard, table, live in zip(snapshot.shards(), snapshot.tables(), snapshot.live, strict=True):
        names = np.array([name.decode() for name in shard.ids.tolist()], np.dtypes.StringDType())
        for word in words:
            texts = (np.strings.lower(names), *map(table.folded, table.columns))
            live = live & np.any([np.strings.find(text, word) >= 0 for text in texts], 0)
        ids += names[live].tolist()
    return sorted(ids)


def named(snapshot: Snapshot, ids: Iterable[str]) -> Selection:
    masks, places = [np.zeros_like(live) for live in snapshot.live], snapshot.require(ids)
    if not places:
        raise InputError("No reference is named. Give at least one id.")
    for shard, row in places.values():
        masks[shard][row] = True
    return Selection(masks, len(places), {})


def select(snapshot: Snapshot, where: Where | None) -> Selection:
    if not snapshot.references:
        raise InputError(f"{snapshot.store.location} holds no reference. Add some with `outsole index add`.")
    if not where:
        return Selection(snapshot.live, snapshot.references, {})
    conditions: dict[str, tuple[str, ...]] = {}
    for name, given in where.items():
        column = _column(snapshot, name)
        texts = tuple(map(str, [given] if isinstance(given, str | float | int) else given))
        if not texts or not all(map(fold, texts)):
            raise InputError(f"The filter on '{column}' has no value. Give one, or leave the filter out.")
        conditions[column] = conditions.get(column, ()) + texts

    selected, tables = np.concatenate(snapshot.live), snapshot.tables()
    live = selected.copy()
    for column, texts in conditions.items():
        folded = [table.folded(column) for table in tables]
        passing = np.concatenate([own == "" for own in folded])
        for text in texts:
            key = fold(text)
            equal = np.concatenate([own == key for own in folded])
            if not (equal & live).any():
                raise InputError(
                    f"No reference has the {column} '{text}'. Choose from: {some(values(snapshot, column), 20)}."
                )
            passing |= equal
        selected &= passing
    if not selected.any():
        raise InputError(f"No reference meets the filters on {' and '.join(conditions)} at once. Leave one out.")
    ends = np.cumsum([entry.rows for entry in snapshot.manifest.shards])
    return Selection(np.split(selected, ends[:-1]), int(selected.sum()), conditions)

"""Metadata from a user's table: which reference each row means, and what that changes in an index."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from outsole.engine.errors import InputError
from outsole.index_builder.folders import StrPath
from outsole.index_builder.manifest import Manifest
from outsole.index_builder.metadata import Facts, fold, write_table
from outsole.index_builder.snapshot import Snapshot
from outsole.index_builder.sources import canonical_id, some
from outsole.index_builder.spreadsheets import IdMatcher, read_sheet
from outsole.index_builder.sweeping import new_name

#: A table's file, or each id's values.
Metadata = StrPath | Mapping[str, Mapping[str, object]]
#: Headers of the column that names the reference, folded and without spaces, dashes or underscores.
ID_COLUMNS = ("id", "reference", "referenceid", "ref", "file", "filename", "image", "picture", "path", "name")


class Corrections(NamedTuple):
    facts: dict[str, Facts]  #: by id. An empty value clears the old one
    columns: tuple[str, ...]  #: the index's, then the new ones
    unmatched: tuple[str, ...] = ()  #: a message for each row that names no reference


def _id_columns(header: list[str]) -> list[int]:
    names = [fold(name).translate(dict.fromkeys(map(ord, " -_"))) for name in header]
    return [names.index(name) for name in ID_COLUMNS if name in names]


def _from_table(path: Path, ids: Collection[str]) -> tuple[dict[str, Facts], list[str]]:
    header, lines = read_sheet(
        path, lambda cells: bool(_id_columns(cells)) and sum(map(bool, cells)) > 1, "a column 'id' and another"
    )
    matchers = {at: IdMatcher(ids, (cells[at] for _, cells in lines)) for at in _id_columns(header)}
    # Beside a column of file names, "id" may be a mere running number.
    key = max(matchers, key=lambda at: (len(matchers[at].exact), sum(bool(matchers[at](c[at])) for _, c in lines)))
    columns = {
        at: name or f"column {at + 1}"
        for at, name in enumerate(header)
        if at != key and (name or any(cells[at] for _, cells in lines))
    }
    facts: dict[str, Facts] = {}
    first_lines, unmatched = dict[str, int](), []
    for number, cells in lines:
        names, own = matchers[key](cells[key]), {name: cells[at] for at, name in columns.items()}
        if len(names) > 1:
            raise InputError(
                f"{path}, line {number}: '{cells[key]}' could be {' or '.join(names)}. Write the id in full, as text."
            )
        if not names:
            unmatched.append(f"{path}, line {number}: there is no reference '{cells[key]}'.")
        elif facts.setdefault(names[0], own) != own:
            raise InputError(
                f"{path}, lines {first_lines[names[0]]} and {number} say different things of '{names[0]}'. Keep one."
            )
        else:
            first_lines[names[0]] = number
    if not facts:
        raise InputError(
            f"{path}: nothing in the column '{header[key]}' names a reference. Give ids such as {some(sorted(ids), 3)}."
        )
    return facts, unmatched


def read_corrections(metadata: Metadata, ids: Collection[str], columns: tuple[str, ...]) -> Corrections:
    """For an index with these `ids` and `columns`, whose spelling of a column's name is kept."""
    facts: dict[str, Facts]
    if isinstance(metadata, Mapping):
        facts = {
            canonical_id(name): {column: "" if value is None else str(value).strip() for column, value in own.items()}
            for name, own in metadata.items()
        }
        unmatched = [f"There is no reference '{name}'." for name in facts if name not in ids]
    else:
        facts, unmatched = _from_table(Path(metadata), ids)
    spellings = {fold(column): column for column in columns}
    given = dict.fromkeys(column for own in facts.values() for column in own)
    names = {column: spellings.setdefault(fold(column), " ".join(column.split())) for column in given}
    facts = {name: {names[column]: own[column] for column in own} for name, own in facts.items() if name in ids}
    return Corrections(facts, tuple(spellings.values()), tuple(unmatched))


def corrected(snapshot: Snapshot, facts: Mapping[str, Facts], columns: tuple[str, ...]) -> tuple[Manifest, list[str]]:
    """The snapshot's manifest with these facts, and the ids for which that is a change. Blank columns go."""
    store, manifest = snapshot.store, snapshot.manifest
    changes: dict[int, dict[int, Facts]] = defaultdict(dict)
    changed = []
    for name, (position, row) in snapshot.find(facts).items():
        old = snapshot.table(position).row(row)
        if (new := {column: value for column, value in {**old, **facts[name]}.items() if value}) != old:
            changes[position][row] = new
            changed.append(name)
    shards = list(manifest.shards)
    for position, own in changes.items():
        table = snapshot.table(position)
        rows = [own[row] if row in own else table.row(row) for row in range(shards[position].rows)]
        file = write_table(store, new_name("metadata", manifest), rows)
        shards[position] = shards[position]._replace(metadata=file)
    if not changed:
        return manifest, []
    manifest = manifest.with_shards(shards)
    used = {column for table in Snapshot(store, manifest, snapshot).tables() for column in table.columns}
    return replace(manifest, columns=tuple(column for column in columns if column in used)), sorted(changed)

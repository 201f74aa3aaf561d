"""The indexes of one server, by name: those that it was given, and those in its own folder."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from threading import Lock
from typing import Any

import outsole
from outsole.engine.errors import InputError
from outsole.index_builder.decoding import Upload
from outsole.index_builder.scale import GivenScale
from outsole.index_builder.store import open_store
from outsole.index_builder.versions import last_number, listing
from outsole.search import Searcher
from outsole.server.database import MissingError

#: The gallery that the server keeps of the saved prints that are open.
OPEN_PRINTS = "open-prints"
NAME = re.compile(r"\w([\w .-]{0,58}\w)?")
#: Each addition makes a shard. Past this many small ones, they are merged.
SMALL_SHARDS, SMALL_ROWS = 32, 16


class Galleries(ExitStack):
    def __init__(self, given: Mapping[str, str], folder: Path, cluster: str | None) -> None:
        super().__init__()
        self._folder, self._changing, self._searchers = folder, Lock(), dict[str, Searcher]()
        own = {path.name: str(path) for path in sorted(folder.glob("*/")) if last_number(listing(open_store(path)))}
        if taken := given.keys() & {*own, OPEN_PRINTS}:
            raise InputError(f"The server has its own gallery '{min(taken)}'. Give that index a name: NAME=INDEX.")
        with ExitStack() as opening:
            for name, index in {**given, **own}.items():
                self._searchers[name] = opening.enter_context(Searcher(index, cluster=None if name in own else cluster))
            self.push(opening.pop_all())

    def names(self) -> list[str]:
        return list(self._searchers)

    def __getitem__(self, name: str) -> Searcher:
        if name not in self._searchers:
            raise MissingError(
                f"There is no gallery '{name}'. Choose from: {', '.join(self._searchers) or 'none yet'}."
            )
        return self._searchers[name]

    def location(self, name: str) -> str:
        return self[name].snapshot().store.location

    def add(self, name: str, file: Upload, scale: GivenScale, kind: str, **options: Any) -> outsole.BuildReport:
        """The first reference of a new name makes that gallery."""
        with self._changing:
            if name not in self._searchers and "to" not in options:
                if not NAME.fullmatch(name):
                    raise InputError("A gallery's name has up to 60 letters, digits, spaces, dots or dashes.")
                report = outsole.build_index(file, self._folder / name, scale, kind=kind, **options)
                self._searchers[name] = self.enter_context(Searcher(self._folder / name))
                return report
            index = self.location(name)
            report = outsole.add_references(index, file, scale, kind=kind, **options)
            if sum(shard.rows < SMALL_ROWS for shard in self[name].snapshot().manifest.shards) > SMALL_SHARDS:
                outsole.compact_index(index)
            return report

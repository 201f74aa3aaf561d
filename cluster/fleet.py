"""The holders that together serve one version of an index, and which shards each one gets."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from outsole.cluster.holder import Holder
from outsole.index_builder.manifest import Manifest, ShardEntry


class Fleet(Protocol):
    def __len__(self) -> int: ...

    def share(self, probe: Any) -> Any:
        """What to pass in the probe's place, so that it travels once for both rounds."""

    def ask(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Call `method` of every holder with its own arguments. All answer, or this raises."""

    def close(self) -> None: ...


def place(manifest: Manifest, holders: int) -> list[Manifest]:
    """Deal the shards out, largest first, each to the holder with the fewest rows."""
    hands: list[list[ShardEntry]] = [[] for _ in range(min(holders, len(manifest.shards)))]
    for shard in sorted(manifest.shards, key=lambda shard: -shard.rows):
        min(hands, key=lambda hand: sum(held.rows for held in hand)).append(shard)
    return [replace(manifest, shards=tuple(hand)) for hand in hands]


class InProcessFleet:
    def __init__(self, root: Path, manifest: Manifest, holders: int = 1) -> None:
        self._holders = [Holder(root, hand) for hand in place(manifest, holders)]

    def __len__(self) -> int:
        return len(self._holders)

    def share(self, probe: Any) -> Any:
        return probe

    def ask(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        return [getattr(holder, method)(*own) for holder, own in zip(self._holders, arguments, strict=True)]

    def close(self) -> None:
        self._holders = []

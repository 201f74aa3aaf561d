"""The holders that serve an index, and the fleet of one that does so in this process."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Protocol

from outsole.cluster.holder import Holder
from outsole.cluster.placement import Hand, cut
from outsole.index_builder.manifest import Manifest

#: Room for what searches of other versions load, beyond the size of the current one.
SPARE_BYTES = 64 << 20


class Crew(Protocol):
    """A fleet at work on one search of one version."""

    @property
    def hands(self) -> Sequence[Hand]: ...

    def share(self, probe: Any) -> Any:
        """What to pass in the probe's place, so that it travels once for all rounds."""

    def ask(self, method: str, probe: Any, jobs: Mapping[int, Any], option: Any) -> dict[int, Any]:
        """A holder's answer to the job of each hand, by the hand's number. All are answered, or this raises."""


class Fleet(Protocol):
    def keep(self, manifest: Manifest) -> None:
        """Searches of this version are coming."""

    def crew(self, manifest: Manifest) -> AbstractContextManager[Crew]: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class _InProcessCrew:
    holder: Holder
    hands: Sequence[Hand]

    def share(self, probe: Any) -> Any:
        return probe

    def ask(self, method: str, probe: Any, jobs: Mapping[int, Any], option: Any) -> dict[int, Any]:
        blocks = [self.hands[number].block for number in jobs]
        return dict(zip(jobs, getattr(self.holder, method)(probe, blocks, list(jobs.values()), option), strict=True))


class InProcessFleet:
    def __init__(self, location: str, hands: int = 1) -> None:
        self._location, self._hands, self._holder = location, hands, Holder()

    def keep(self, manifest: Manifest) -> None:
        blocks = [hand.block for hand in cut(self._location, manifest, self._hands)]
        self._holder.keep(blocks, sum(block.memory_bytes for block in blocks) + SPARE_BYTES)
        self._holder.load(blocks)

    def crew(self, manifest: Manifest) -> AbstractContextManager[Crew]:
        return nullcontext(_InProcessCrew(self._holder, cut(self._location, manifest, self._hands)))

    def close(self) -> None:
        self._holder = Holder()

"""The product's cascade over galleries that are held in memory, so that variants of one can share a search's work."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from outsole.cluster.holder import Candidates
from outsole.cluster.placement import Hand
from outsole.cluster.ranking import Depths, Ranking, rank
from outsole.engine.contract import Encoding, Model
from outsole.engine.scan import Codes
from outsole.engine.threads import parallel

#: Each reference's impressions.
Gallery = Sequence[Sequence[Encoding]]


class Search:
    """A crew of one hand for one probe. It remembers every answer, by the identity of the impression's encoding."""

    def __init__(self, model: Model, probe: Any) -> None:
        self._model, self._probe = model, probe
        self._scanned: dict[int, tuple[Encoding, Any, Any]] = {}
        self._looked: dict[tuple[str, int], Any] = {}

    def ranking(self, gallery: Gallery, depths: Depths | None = None) -> Ranking:
        """Ids are the references' numbers."""
        self._rows = [(n, ordinal, row) for n, own in enumerate(gallery) for ordinal, row in enumerate(own)]
        self.hands = [Hand(cast(Any, None), (0,), (len(self._rows),))]
        depths = depths or Depths.of(len(gallery), 1, rank_all=True)
        return rank(self, self._probe, [np.ones(len(self._rows), bool)], depths)

    def rank(self, gallery: Gallery, truth: int, depths: Depths | None = None) -> int:
        return self.ranking(gallery, depths).rank(str(truth))

    def share(self, probe: Any) -> Any:
        return probe

    def ask(self, method: str, probe: Any, jobs: Mapping[int, Any], option: Any) -> dict[int, Any]:
        return {0: self._scan() if method == "scan" else self._look(option, jobs[0][0])}

    def _scan(self) -> Candidates:
        owners, ordinals, rows = zip(*self._rows, strict=True)
        if new := [row for row in rows if id(row) not in self._scanned]:
            found = zip(new, *self._model.scan(self._probe, Codes.pack([row.codes for row in new])), strict=True)
            self._scanned |= {id(own[0]): own for own in found}
        _, scores, hints = zip(*(self._scanned[id(row)] for row in rows), strict=True)
        best = np.maximum.reduceat(scores, np.flatnonzero(np.equal(ordinals, 0)))[list(owners)]
        return Candidates(np.array(owners, np.bytes_), np.arange(len(rows)), np.array(ordinals), best, np.array(hints))

    def _look(self, look: str, rows: Sequence[int]) -> list[Any]:
        keys = [id(self._rows[row][2]) for row in rows]

        def fit(some: list[int]) -> None:
            for key in some:
                row, _, hints = self._scanned[key]
                self._looked[look, key] = getattr(self._model, look)(self._probe, row.structure, hints)

        new = [key for key in keys if (look, key) not in self._looked]
        list(parallel(fit, (new[first::8] for first in range(8))))
        return [self._looked[look, key] for key in keys]

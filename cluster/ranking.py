"""Fan a probe out to a fleet in two rounds, and merge the answers into one ranked list."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from outsole.cluster.fleet import Fleet
from outsole.cluster.holder import Candidates
from outsole.engine.arrays import Array
from outsole.engine.contract import Match


@dataclass(frozen=True)
class Ranking:
    """The shortlist in order of score, then the rest in scan order. Ties are in order of id."""

    ids: list[str]
    scores: Array  #: of the shortlist
    scan_scores: Array  #: of the rest
    matches: list[Match]  #: of the first few

    def rank(self, name: str) -> int:
        """From 1, with ties counting against."""
        at, listed = self.ids.index(name), len(self.scores)
        if at < listed:
            return int((self.scores >= self.scores[at]).sum())
        return listed + int((self.scan_scores >= self.scan_scores[at - listed]).sum())


def rank(fleet: Fleet, probe: Any, top: int, shortlist: int, depth: int) -> Ranking:
    """Match the scan's best `shortlist`, and rank `depth` references; `top` <= `shortlist` <= `depth`.

    The shortlist is cut from all holders' candidates together, so the split makes no difference.
    """
    shared = fleet.share(probe)
    answers: list[Candidates] = fleet.ask("scan", [(shared, depth)] * len(fleet))
    scanned = sorted(
        (-score, name, holder, n)
        for holder, answer in enumerate(answers)
        for n, (name, score) in enumerate(zip(answer.ids, answer.scores.tolist(), strict=True))
    )
    picks: list[list[int]] = [[] for _ in answers]
    for _, _, holder, n in scanned[:shortlist]:
        picks[holder].append(n)
    requests = [(shared, answer.rows[own], answer.hints[own], top) for answer, own in zip(answers, picks, strict=True)]

    scored: list[tuple[float, str]] = []
    matches: dict[str, Match] = {}
    for answer, own, (scores, best) in zip(answers, picks, fleet.ask("match", requests), strict=True):
        scored += [(-score, answer.ids[n]) for n, score in zip(own, scores.tolist(), strict=True)]
        matches |= best
    scored.sort()
    rest = scanned[shortlist:depth]
    return Ranking(
        ids=[name for _, name in scored] + [entry[1] for entry in rest],
        scores=-np.array([entry[0] for entry in scored]),
        scan_scores=-np.array([entry[0] for entry in rest]),
        matches=[matches[name] for _, name in scored[:top]],
    )

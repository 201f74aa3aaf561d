"""Fan a probe out to a crew for the scan, round 2 and the close look, and merge the answers into one ranked list."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from outsole.cluster.fleet import Crew
from outsole.cluster.placement import Hand
from outsole.engine.arrays import Array
from outsole.engine.contract import Match
from outsole.index_builder.snapshot import Place

#: At least this many of round 2's best get a close look, which may raise their scores.
CLOSE_LOOK = 24


@dataclass(frozen=True)
class Ranking:
    """The shortlist in order of score, then the rest in scan order. Ties are in order of id."""

    ids: list[str]
    scores: Array  #: of the shortlist
    scan_scores: Array  #: of the rest
    matches: list[tuple[Place, Match]]  #: of the first few

    def rank(self, name: str) -> int:
        """From 1, with ties counting against."""
        at, listed = self.ids.index(name), len(self.scores)
        if at < listed:
            return int((self.scores >= self.scores[at]).sum())
        return listed + int((self.scan_scores >= self.scan_scores[at - listed]).sum())


def _place(hand: Hand, row: int) -> Place:
    firsts = np.cumsum([0, *hand.sizes])
    at = int(np.searchsorted(firsts, row, "right")) - 1
    return Place(hand.positions[at], int(row - firsts[at]))


def rank(crew: Crew, probe: Any, masks: Sequence[Array], top: int, shortlist: int, depth: int) -> Ranking:
    """Match the scan's best `shortlist`, and rank `depth` references; `top` <= `shortlist` <= `depth`.

    `masks` says for each shard which rows take part. The shortlist is cut from all holders' candidates together, so
    the split makes no difference.
    """
    shared = crew.share(probe)
    bits = (np.packbits(np.concatenate([masks[position] for position in hand.positions])) for hand in crew.hands)
    answers = crew.ask("scan", shared, {hand: own for hand, own in enumerate(bits) if own.any()}, depth)
    ids, rows, scan_scores, hints = map(np.concatenate, zip(*answers.values(), strict=True))
    hands = np.repeat(list(answers), [len(answer.rows) for answer in answers.values()])
    scanned = np.lexsort((ids, -scan_scores))
    listed, rest = scanned[:shortlist], scanned[shortlist:depth]

    def match(chosen: Array, closely: bool) -> dict[int, Any]:
        picks = {hand: own for hand in answers if len(own := chosen[hands[chosen] == hand])}
        found = crew.ask("match", shared, {hand: (rows[own], hints[own]) for hand, own in picks.items()}, closely)
        return {n: each for hand, own in picks.items() for n, each in zip(own.tolist(), found[hand], strict=True)}

    def by_score(chosen: Array) -> Array:
        return chosen[np.lexsort((ids[chosen], -scores[chosen]))]

    scores, exact = np.empty(len(ids)), match(listed, closely=False)
    scores[list(exact)] = list(exact.values())
    matches = match(by_score(listed)[: max(top, CLOSE_LOOK)], closely=True)
    scores[list(matches)] = [own.score for own in matches.values()]
    listed = by_score(listed)
    return Ranking(
        ids=[name.decode() for name in ids[np.r_[listed, rest]].tolist()],
        scores=scores[listed],
        scan_scores=scan_scores[rest],
        matches=[(_place(crew.hands[hands[n]], rows[n]), matches[n]) for n in listed[:top]],
    )

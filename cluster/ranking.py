"""Fan a probe out to a crew for the scan, round 2 and the close look, and merge the answers into one ranked list."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from outsole.cluster.fleet import Crew
from outsole.cluster.placement import Hand, locate
from outsole.engine.arrays import Array
from outsole.engine.contract import Match
from outsole.index_builder.snapshot import Place

#: At least this many of round 2's best get a close look, which may raise their scores.
CLOSE_LOOK = 24


class Best(NamedTuple):
    """A reference's match."""

    place: Place  #: of its first impression
    impression: int  #: the one that fitted best, from 1
    match: Match


@dataclass(frozen=True)
class Ranking:
    """The shortlist in order of score, then the rest in scan order. Ties are in order of id."""

    ids: list[str]
    scores: Array  #: of the shortlist
    scan_scores: Array  #: of the rest
    matches: list[Best]  #: of the first few

    def rank(self, name: str) -> int:
        """From 1, with ties counting against."""
        at, listed = self.ids.index(name), len(self.scores)
        if at < listed:
            return int((self.scores >= self.scores[at]).sum())
        return listed + int((self.scan_scores >= self.scan_scores[at - listed]).sum())


def _place(hand: Hand, row: int) -> Place:
    ((at, row),) = locate(hand.sizes, np.array([row]))
    return Place(hand.positions[at], row)


def rank(crew: Crew, probe: Any, masks: Sequence[Array], top: int, shortlist: int, depth: int) -> Ranking:
    """Match the scan's best `shortlist`, and rank `depth` references; `top` <= `shortlist` <= `depth`.

    `masks` says for each shard which references take part, by their first rows. The shortlist is cut from all holders'
    candidates together, so the split makes no difference. A reference scores as its best impression does.
    """
    shared = crew.share(probe)
    bits = (np.packbits(np.concatenate([masks[position] for position in hand.positions])) for hand in crew.hands)
    answers = crew.ask("scan", shared, {hand: own for hand, own in enumerate(bits) if own.any()}, depth)
    ids, rows, ordinals, scan_scores, hints = map(np.concatenate, zip(*answers.values(), strict=True))
    hands = np.repeat(list(answers), [len(answer.rows) for answer in answers.values()])
    firsts, owners = np.flatnonzero(ordinals == 0), np.arange(len(ids)) - ordinals
    scanned = firsts[np.lexsort((ids[firsts], -scan_scores[firsts]))]
    listed, rest = scanned[:shortlist], scanned[shortlist:depth]

    def match(chosen: Array, closely: bool) -> dict[int, Any]:
        picks = {hand: own for hand in answers if len(own := chosen[hands[chosen] == hand])}
        found = crew.ask("match", shared, {hand: (rows[own], hints[own]) for hand, own in picks.items()}, closely)
        return {n: each for hand, own in picks.items() for n, each in zip(own.tolist(), found[hand], strict=True)}

    def in_order() -> tuple[Array, Array]:
        """The first candidate of each listed reference, and its best one. The earlier impression wins a tie."""
        ordered = impressions[np.lexsort((ids[impressions], -scores[impressions]))]
        best = ordered[np.sort(np.unique(owners[ordered], return_index=True)[1])]
        return owners[best], best

    impressions = np.flatnonzero(np.isin(owners, listed))
    scores, exact = np.empty(len(ids)), match(impressions, closely=False)
    scores[list(exact)] = list(exact.values())
    # The first impression holds what was learned from all, so it gets the close look too.
    matches = match(np.unique([own[: max(top, CLOSE_LOOK)] for own in in_order()]), closely=True)
    scores[list(matches)] = [own.score for own in matches.values()]
    for n, own in matches.items():
        if ordinals[n]:  # A model takes every impression that it is given for the first.
            own = matches[n] = replace(own, parts=own.parts.copy())
            own.parts["appearance"] = ordinals[n] + 1
    listed, best = in_order()
    return Ranking(
        ids=[name.decode() for name in ids[np.r_[listed, rest]].tolist()],
        scores=scores[best],
        scan_scores=scan_scores[rest],
        matches=[
            Best(_place(crew.hands[hands[n]], rows[owners[n]]), int(ordinals[n]) + 1, matches[n]) for n in best[:top]
        ],
    )

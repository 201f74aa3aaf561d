"""Fan a probe out to a crew for the scan and for round 2's ever closer looks, and merge the answers into one list."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from outsole.cluster.fleet import Crew
from outsole.cluster.holder import Look
from outsole.cluster.placement import Hand, locate
from outsole.engine.arrays import Array
from outsole.engine.contract import Match
from outsole.index_builder.snapshot import Place

#: How many of the scan's best references get a glance: one in SHORTLIST_SHARE, within these limits.
SHORTLIST, LONGEST_SHORTLIST, SHORTLIST_SHARE = 600, 6000, 6
#: How many of those get the exact match: one in MATCHED_SHARE, and at least MATCHED.
MATCHED, MATCHED_SHARE = 100, 24
#: At least this many of their best get a close look, which may raise their scores.
CLOSE_LOOK = 24


class Depths(NamedTuple):
    """How many references reach each stage. None is greater than the next."""

    top: int  #: are hits
    matched: int  #: get the exact match
    shortlist: int  #: get a glance
    ranked: int

    @classmethod
    def of(cls, references: int, top: int, exhaustive: bool = False, rank_all: bool = False) -> "Depths":
        usual = max(SHORTLIST, min(references // SHORTLIST_SHARE, LONGEST_SHORTLIST))
        shortlist = max(references if exhaustive else usual, top)
        matched = shortlist if exhaustive else min(max(MATCHED, shortlist // MATCHED_SHARE, 2 * top), shortlist)
        return cls(top, matched, shortlist, max(references * rank_all, shortlist))


class Best(NamedTuple):
    """A reference's match."""

    place: Place  #: of its first impression
    impression: int  #: the one that fitted best, from 1
    match: Match


@dataclass(frozen=True)
class Ranking:
    """The matched references by score, the rest of the shortlist by their glance, then the others in scan order."""

    ids: list[str]  #: ties are in order of id
    ranks: Array  #: from 1, with ties counting against
    scores: Array  #: of the matched ones
    matches: list[Best]  #: of the first few

    def rank(self, name: str) -> int:
        return int(self.ranks[self.ids.index(name)])


def _ranks(*stages: Array) -> Array:
    """Of references that follow each other in stages, each with its own falling scores."""
    firsts = np.cumsum([0, *map(len, stages)])
    return np.concatenate([n + np.searchsorted(-own, -own, "right") for n, own in zip(firsts, stages, strict=False)])


def best_of(rankings: Sequence[Ranking]) -> Ranking:
    """Of several areas of one picture. A reference takes its best score, or failing that its best rank."""
    scores: dict[str, tuple[float, Best | None]] = {}
    ranks: dict[str, int] = {}
    for own in rankings:
        for name, score, best in zip_longest(own.ids[: len(own.scores)], own.scores.tolist(), own.matches):
            if name not in scores or score > scores[name][0]:
                scores[name] = score, best
        for name, rank in zip(own.ids, own.ranks.tolist(), strict=True):
            ranks[name] = min(rank, ranks.get(name, rank))
    matched = sorted(scores, key=lambda name: (-scores[name][0], name))
    rest = sorted(ranks.keys() - scores.keys(), key=lambda name: (ranks[name], name))
    exact, first = np.array([scores[name][0] for name in matched]), matched[: len(rankings[0].matches)]
    # Whatever is among the first here was among the first of its own area, and so has its match.
    matches = [best for name in first if (best := scores[name][1])]
    return Ranking(matched + rest, _ranks(exact, -np.array([ranks[name] for name in rest])), exact, matches)


def _place(hand: Hand, row: int) -> Place:
    ((at, row),) = locate(hand.sizes, np.array([row]))
    return Place(hand.positions[at], row)


def rank(crew: Crew, probe: Any, masks: Sequence[Array], depths: Depths) -> Ranking:
    """`masks` says for each shard which references take part, by their first rows.

    Every cut is made in all holders' candidates together, so the split makes no difference. A reference scores as
    its best impression does.
    """
    shared = crew.share(probe)
    bits = (np.packbits(np.concatenate([masks[position] for position in hand.positions])) for hand in crew.hands)
    answers = crew.ask("scan", shared, {hand: own for hand, own in enumerate(bits) if own.any()}, depths.ranked)
    ids, rows, ordinals, scan_scores, hints = map(np.concatenate, zip(*answers.values(), strict=True))
    hands = np.repeat(list(answers), [len(answer.rows) for answer in answers.values()])
    firsts, owners = np.flatnonzero(ordinals == 0), np.arange(len(ids)) - ordinals
    scanned = firsts[np.lexsort((ids[firsts], -scan_scores[firsts]))]
    listed, rest = scanned[: depths.shortlist], scanned[depths.shortlist : depths.ranked]
    scores = np.empty(len(ids))

    def look_at(chosen: Array, look: Look) -> dict[int, Any]:
        picks = {hand: own for hand in answers if len(own := chosen[hands[chosen] == hand])}
        found = crew.ask("match", shared, {hand: (rows[own], hints[own]) for hand, own in picks.items()}, look)
        return {n: each for hand, own in picks.items() for n, each in zip(own.tolist(), found[hand], strict=True)}

    def best_first(references: Array, look: Look | None = None) -> Array:
        """The best impression of each, after that look at all of them. The earlier impression wins a tie."""
        impressions = np.flatnonzero(np.isin(owners, references))
        if look:
            found = look_at(impressions, look)
            scores[list(found)] = list(found.values())
        ordered = impressions[np.lexsort((ids[impressions], -scores[impressions]))]
        return ordered[np.sort(np.unique(owners[ordered], return_index=True)[1])]

    if len(listed) > depths.matched:
        listed = best_first(listed, "glance")
    matched, glanced = owners[listed[: depths.matched]], listed[depths.matched :]
    best = best_first(matched, "score")[: max(depths.top, CLOSE_LOOK)]
    # The first impression holds what was learned from all, so it gets the close look too.
    matches = look_at(np.union1d(best, owners[best]), "match")
    scores[list(matches)] = [own.score for own in matches.values()]
    for n, own in matches.items():
        if ordinals[n]:  # A model takes every impression that it is given for the first.
            own = matches[n] = replace(own, parts=own.parts.copy())
            own.parts["appearance"] = ordinals[n] + 1
    best = best_first(matched)
    return Ranking(
        ids=[name.decode() for name in ids[np.r_[best, glanced, rest]].tolist()],
        ranks=_ranks(scores[best], scores[glanced], scan_scores[rest]),
        scores=scores[best],
        matches=[
            Best(_place(crew.hands[hands[n]], rows[owners[n]]), int(ordinals[n]) + 1, matches[n])
            for n in best[: depths.top]
        ],
    )

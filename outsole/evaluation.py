"""Measure an index on probes whose references are known: CMC and ROC."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from outsole.engine.arrays import Array
from outsole.index_builder.folders import Progress, StrPath
from outsole.index_builder.probes import Marks, read_prints
from outsole.index_builder.scale import GivenScale, Scale
from outsole.labels import read_labels, read_scales
from outsole.search import Searcher

REPORTED_RANKS = (1, 5, 12, 59, 118)
REPORTED_FALSE_RATES = (0.001, 0.01, 0.1)


@dataclass(frozen=True)
class Outcome:
    probe: Path
    reference: str
    rank: int  #: a tie counts against
    score: float | None  #: None if the reference got no exact match
    seconds: float


@dataclass(frozen=True)
class Evaluation:
    outcomes: tuple[Outcome, ...]
    references: int
    scale: Scale | None  #: None if the probes have several
    wrong_scores: Array = field(repr=False)  #: of every matched pair of a probe and another reference
    version: int = 0  #: of the index

    def recall(self, rank: int) -> float:
        """The CMC: the share of probes whose reference has this rank or a better one."""
        return float(np.mean([outcome.rank <= rank for outcome in self.outcomes]))

    def roc(self) -> tuple[Array, Array] | None:
        """False and true positive rates over all pairs as one threshold falls; None with one reference.

        Pairs with no exact match have no score, and tie below all others.
        """
        wrong_pairs = len(self.outcomes) * (self.references - 1)
        if not wrong_pairs:
            return None
        right = np.array([outcome.score for outcome in self.outcomes if outcome.score is not None])
        thresholds = np.unique(np.r_[right, self.wrong_scores])[::-1]
        false, true = (
            np.r_[0, len(scores) - np.searchsorted(np.sort(scores), thresholds), pairs] / pairs
            for scores, pairs in ((self.wrong_scores, wrong_pairs), (right, len(self.outcomes)))
        )
        return false, true

    def summary(self) -> dict:
        roc = self.roc()
        return {
            "cmc": {rank: self.recall(rank) for rank in REPORTED_RANKS if rank <= self.references},
            "roc": roc
            and {
                "auc": float(np.trapezoid(roc[1], roc[0])),
                "true_rate_at_false_rate": {rate: float(roc[1][roc[0] <= rate].max()) for rate in REPORTED_FALSE_RATES},
            },
            "median_seconds": float(np.median([outcome.seconds for outcome in self.outcomes])),
        }


def evaluate(
    searcher: Searcher,
    labels: StrPath,
    scale: GivenScale = None,
    *,
    upright: bool = False,
    exhaustive: bool = False,
    whole: bool = False,
    mask: StrPath | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """Search each probe of a table with the columns `probe` and `reference`, and perhaps `ppcm` or `dpi`."""
    snapshot = searcher.snapshot()
    pairs, version = read_labels(Path(labels), snapshot.ids()), snapshot.manifest.version
    listed = read_scales(Path(labels))
    # A bad last file should not cost all the searches before it.
    scales = {probe: read_prints(probe, listed.get(probe.resolve(), scale), Marks())[0].scale for probe, _ in pairs}
    outcomes, wrong_scores = [], []
    for done, (probe, reference) in enumerate(pairs, 1):
        result = searcher.search(
            probe,
            scales[probe],
            top=1,
            upright=upright,
            exhaustive=exhaustive,
            whole=whole,
            mask=mask,
            version=version,
            rank_all=True,
        )
        scores = dict(zip(result.ranking.ids, result.ranking.scores.tolist(), strict=False))
        outcomes.append(
            Outcome(probe, reference, result.ranking.rank(reference), scores.pop(reference, None), result.seconds)
        )
        wrong_scores.append(np.array(list(scores.values())))
        if progress:
            progress(done, len(pairs))
    common = scales[pairs[0][0]] if len(set(scales.values())) == 1 else None
    return Evaluation(tuple(outcomes), snapshot.references, common, np.concatenate(wrong_scores), version)

"""Fit a part's score to generated pairs: how its correlation is distributed for the right sole, and for wrong ones."""

import numpy as np
from scipy import optimize

from outsole.engine import reference
from outsole.engine.arrays import Array
from outsole.engine.contract import Encoding
from outsole.engine.learned import LearnedModel
from outsole.engine.parts import CORRELATION_BINS
from outsole.engine.scan import Codes
from outsole.engine.synth import cases

#: The wrong soles that matter are those that the scan mistakes for the right one.
RIVALS = 20
CORRELATIONS = (np.arange(CORRELATION_BINS) + 0.5) * 2 / CORRELATION_BINS - 1
#: The log odds of being visible, as a polynomial in the correlation, by which parts are placed for the fit.
FIRST_GUESS = (-2.6, 22.0, 0.0)


def part_llr(coefficients: Array | tuple[float, ...]) -> Array:
    """log(1/2 + 1/2 odds of being visible). The odds are two Gaussians', kept from rising again below 0."""
    constant, linear, square = coefficients
    log_odds = constant + linear * CORRELATIONS + square * CORRELATIONS.clip(0) ** 2
    return (np.logaddexp(0, log_odds) - np.log(2)).astype(np.float32)


def fit_part_llr(model: LearnedModel, gallery: list[Encoding], seed: int, probes: int) -> Array:
    """The right sole's parts are a mixture: occluded ones, which look like a wrong sole's, and visible ones.

    Their density ratio is then a constant times (1 + odds of being visible), fitted by logistic regression.
    The constant is the prior of occlusion, for which we keep the thesis's one half.
    """
    codes, counts = Codes.pack([encoding.codes for encoding in gallery]), np.zeros((2, CORRELATION_BINS))
    for number in range(probes):
        probe = model.prepare(cases.probe(seed, number, number), None, upright=True)
        scores, hints = model.scan(probe, codes)
        for row in {number, *np.argsort(-scores, kind="stable")[:RIVALS].tolist()}:
            placed = model.best_fit(probe, reference.packed_blocks(gallery[row].structure), hints[row])[1]
            counts[int(row == number)] += np.histogram(placed[:, 4], CORRELATION_BINS, (-1, 1))[0]
    wrong, right = counts / counts.sum(1, keepdims=True)

    def loss(guess: Array) -> float:
        log_ratio = guess[0] + part_llr(guess[1:]).astype(float)
        return float(right @ np.logaddexp(0, -log_ratio) + wrong @ np.logaddexp(0, log_ratio))

    bounds = [(None, np.log(2)), (None, None), (0, None), (0, None)]
    return part_llr(optimize.minimize(loss, [0, *FIRST_GUESS], method="Nelder-Mead", bounds=bounds).x[1:])

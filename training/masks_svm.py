"""Train the chi-squared SVM on the hypotheses that features cast in generated photographs."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from outsole.engine.arrays import Array
from outsole.engine.masks.features import FEATURE_PX, Features
from outsole.engine.masks.hypotheses import LEVELS, MOST, Caster, mapped, raster, similarities
from outsole.engine.masks.merging import overlaps
from training.masks_network import Example

#: A hypothesis is wrong if it overlaps no print by the first, and right at the second. Between, it is partly each.
WRONG, RIGHT = 0.15, 0.85
#: Each photograph gives this many hypotheses, as cast and then nudged.
EACH, ROUNDS = 25, 3
SUPPORT, SOFTNESS = 384, 3.0


def _labelled(caster: Caster, example: Example, features: Features, rng: np.random.Generator) -> tuple[Array, Array]:
    words = caster.words(features)
    cast = caster.cast(features, words)
    cast, histograms, rights = cast.take(rng.permutation(len(cast.aspects))[:EACH]), [], []
    truths = [raster(own.outline @ [1, 1j], words.shape, FEATURE_PX) for own in example.steps]
    for attempt in range(ROUNDS):
        tried = caster.nudged(cast, int(rng.integers(MOST))) if attempt else cast
        masks = caster.drawn(tried, words.shape, FEATURE_PX)
        best = np.max([np.zeros(EACH), *(overlaps(masks, truth) for truth in truths)], 0)
        histograms.append(caster.histograms(words, tried).astype(np.uint8))
        rights.append(np.interp(best, (WRONG, RIGHT), (0, 1)))
        cast = cast.replaced(rights[-1] == np.max(rights, 0), tried)
    return np.concatenate(histograms), np.concatenate(rights)


def _solve(kernel: Array, among: Array, right: Array) -> Array:
    """Newton's method on the squared hinge loss, with the weights confined to the support vectors."""
    penalty, margins = SOFTNESS * np.pad(among, (0, 1)) + 1e-6 * np.eye(len(among) + 1), np.zeros(len(right))
    for _ in range(5):
        up, down = right * (margins < 1), (1 - right) * (margins > -1)
        weights = np.linalg.solve(kernel.T * (up + down) @ kernel + penalty, (up - down) @ kernel)
        margins = kernel @ weights
    return weights


def _surprise(odds: Array, right: Array) -> float:
    return float(np.mean(np.logaddexp(0, odds) - right * odds))


def fit_svm(caster: Caster, examples: Sequence[Example], described: Sequence[Features]) -> dict[str, Array]:
    """Its margins are scaled to log odds, by Platt's method."""
    rng = np.random.default_rng(0)
    pairs = [_labelled(caster, *pair, rng) for pair in zip(examples, described, strict=True)]
    histograms, right = (np.concatenate(column) for column in zip(*pairs, strict=True))
    vectors, chosen = mapped(histograms), rng.choice(len(right), SUPPORT, replace=False)
    spread = 2 * float((vectors[chosen] / LEVELS).var(0).sum())  # the mean distance
    kernel = np.c_[similarities(vectors, vectors[chosen], spread), np.ones(len(right))]
    weights = _solve(kernel, kernel[chosen, :-1], right)
    margins = kernel @ weights
    slope, offset = minimize(lambda line: _surprise(line[0] * margins + line[1], right), [1, 0]).x
    weights = slope * weights + offset * (np.arange(SUPPORT + 1) == SUPPORT)
    return {"support": histograms[chosen], "spread": np.array(spread), "svm": weights}

"""How many unrelated references would be expected to score as well as a hit, by chance."""

import numpy as np

from outsole.engine.arrays import Array

#: The tail is anchored at this rank, so that a few references of one tread do not hide each other.
ANCHOR_RANK = 10


def by_chance(scores: Array, rivals: Array, drawn: int, references: int, exponent: float, offset: float) -> Array:
    """The expected number among `references`, for each of `scores`.

    `rivals` are the best scores of the same probe among `drawn` soles, nearly all unrelated. Up to the anchor they are
    counted. Above it the count falls as a power of the score plus `offset`.
    """
    rivals = np.sort(rivals)
    rank = min(ANCHOR_RANK, drawn // 4, len(rivals))
    anchor = max(rivals[-rank], 0)
    counted = np.maximum(len(rivals) - np.searchsorted(rivals, scores), rank)
    return references / drawn * counted * ((anchor + offset) / (np.maximum(scores, anchor) + offset)) ** exponent

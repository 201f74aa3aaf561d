"""Agreeing hypotheses merge into one soft mask for each print."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from outsole.engine.arrays import Array

#: Hypotheses agree if they overlap by this much.
AGREEING = 0.5
#: A hypothesis is spent once it shares this much with a merged mask, of whichever is smaller.
SPENT = 0.25
#: A merged mask is as confident as this many of its best hypotheses are on average.
WITNESSES = 10


class Merged(NamedTuple):
    mask: Array  #: (n, m) float32 from 0 to 255
    confidence: float
    shares: Array  #: of each hypothesis in the mask


def overlaps(masks: Array, mask: Array) -> Array:
    """Of each soft mask with one: the sum of the minima over that of the maxima."""
    common = np.minimum(masks, mask).sum((1, 2), np.float32)
    return common / (masks.sum((1, 2), np.float32) + mask.sum(dtype=np.float32) - common + 1e-6)


def merge(masks: Array, confidences: Array) -> Iterator[Merged]:
    """From (k, n, m) uint8. The most confident of those that are left gathers all that agree with it."""
    areas = masks.sum((1, 2), np.float32)
    left = np.flatnonzero(areas)
    while len(left):
        seed = left[confidences[left].argmax()]
        members = left[overlaps(masks[left], masks[seed]) >= AGREEING]
        shares = np.zeros(len(masks), np.float32)
        shares[members] = confidences[members] / confidences[members].sum()
        mask = np.einsum("k,knm->nm", shares[members], masks[members])
        yield Merged(mask, float(np.sort(confidences[members])[-WITNESSES:].sum() / WITNESSES), shares)
        common = np.minimum(masks[left], mask.astype(np.uint8)).sum((1, 2), np.float32)
        left = left[(common < SPENT * np.minimum(areas[left], mask.sum())) & (shares[left] == 0)]

"""Matching pursuit (3.2): take the strongest element, drop all that are not independent of it, and repeat."""

import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.kernels import kernel


@kernel
def _take(order: Array, shape: tuple[int, int, int], excludes: Array, limit: int) -> Array:
    _, height, width = shape
    reach = excludes.shape[2] // 2
    dropped = np.zeros((excludes.shape[1], height + 2 * reach, width + 2 * reach), np.bool_)
    taken, count = np.empty((min(limit, len(order)), 3), np.int64), 0
    for flat in order:
        channel, y, x = flat // (height * width), flat // width % height, flat % width
        own = channel % len(excludes)
        if dropped[own, y + reach, x + reach]:
            continue
        taken[count] = channel, y, x
        count += 1
        if count == limit:
            break
        for other in range(len(excludes)):
            for i in range(2 * reach + 1):
                line, mask = dropped[other, y + i, x:], excludes[own, other, i]
                for j in range(len(mask)):
                    line[j] |= mask[j]
    return taken[:count]


def pursue(strength: Array, excludes: Array, threshold: float, limit: int = 1 << 20) -> Array:
    """Up to `limit` (channel, row, column) of (channels, H, W) `strength` above `threshold`, strongest first.

    excludes : (channels, channels, side, side) bool: taking one channel at the centre drops these of another.
    With 1 for both channel counts, it holds between all channels.
    """
    candidates = np.flatnonzero(strength > threshold)
    order = candidates[np.argsort(-strength.ravel()[candidates], kind="stable")]
    return _take(order, strength.shape, excludes, limit)


def disc(radius: float) -> Array:
    """`excludes` for elements that must lie at least `radius` apart."""
    y, x = np.ogrid[-int(radius) : int(radius) + 1, -int(radius) : int(radius) + 1]
    return (np.hypot(y, x) < radius)[None, None]

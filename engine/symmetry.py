"""The eight quarter turns and mirrorings of the square, and how they act on responses.

Symmetry `g` mirrors left to right if `g >= 4`, then turns anticlockwise by `g % 4` quarters.
Channels come in fields of eight, one channel for each symmetry, so that turning an image only
moves its responses and permutes the channels within each field.
"""

import numpy as np

from outsole.engine.arrays import Array

SYMMETRIES = 8


def move(array: Array, symmetry: int) -> Array:
    """Apply `symmetry` to the first two axes."""
    return np.rot90(array[:, ::-1] if symmetry >= 4 else array, symmetry % 4)


def matrix(symmetry: int) -> Array:
    """The 2 x 2 matrix by which `move` maps (row, column) offsets from the centre."""
    quarter = np.linalg.matrix_power(np.array([[0, -1], [1, 0]]), symmetry % 4)
    return quarter @ np.diag([1, -1 if symmetry >= 4 else 1])


_BY_MATRIX = {matrix(g).tobytes(): g for g in range(SYMMETRIES)}
#: `_UNDO[g][h]` is `h` followed by the inverse of `g`.
_UNDO = np.array(
    [[_BY_MATRIX[(matrix(g).T @ matrix(h)).tobytes()] for h in range(SYMMETRIES)] for g in range(SYMMETRIES)]
)


def channel_order(channels: int, symmetry: int) -> Array:
    """For each channel of a moved image, the channel of the original that it equals."""
    return (np.arange(0, channels, SYMMETRIES)[:, None] + _UNDO[symmetry]).ravel()


def move_responses(responses: Array, symmetry: int) -> Array:
    """The (H, W, C) responses of the moved image, from those of the original."""
    return move(responses, symmetry).take(channel_order(responses.shape[2], symmetry), axis=2)


def inverse(symmetry: int) -> int:
    return int(_UNDO[symmetry, 0])

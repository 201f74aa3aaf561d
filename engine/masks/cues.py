"""What the locator sees every 8 px: the basis's responses, their strengths, and a few measures of contrast."""

import cv2
import numpy as np

from outsole.engine import symmetry
from outsole.engine.arrays import Array
from outsole.engine.basis import CELL_PX, CHANNELS, Basis
from outsole.engine.contrast import normalise

CUE_PX = 8
CUES = CHANNELS + 13
#: The grid is centred on the picture, and is a whole number of tiles.
TILE_PX = 32
#: Whole numbers for each unit of a cue.
LEVELS = 32


def _pooled(values: Array, side: int) -> Array:
    return cv2.resize(values, None, fx=1 / side, fy=1 / side, interpolation=cv2.INTER_AREA)


def _measures(grey: Array) -> list[Array]:
    """Contrast in three bands, flatness, the distance from mid-grey, and how far edges agree in direction."""
    half, quarter = _pooled(grey, 2), _pooled(grey, 4)
    fine, middle, coarse = (np.square(level - cv2.blur(level, (5, 5))) for level in (grey, half, quarter))
    energies = [_pooled(fine, 8), _pooled(middle, 4), _pooled(coarse, 2)]
    energies.append(_pooled(cv2.erode(cv2.blur(fine, (3, 3)), np.ones((5, 5), np.uint8)), 8))
    dx, dy = cv2.Scharr(half, -1, 1, 0), cv2.Scharr(half, -1, 0, 1)
    tensor = np.dstack([_pooled(product, 4) for product in (dx * dx - dy * dy, 2 * dx * dy, dx * dx + dy * dy)])
    near, far = (cv2.blur(tensor, (side, side)) for side in (1, 5))
    return [
        *(np.log(energy.clip(0) + 0.25) / 2.5 - 1.2 for energy in energies),
        *(4 * np.hypot(own[..., 0], own[..., 1]) / (own[..., 2] + 300) - 1.5 for own in (near, far)),
        _pooled(abs(grey), 8) / 40 - 1.5,
    ]


def cues(basis: Basis, image: Array) -> Array:
    """(n, m, CUES) int8 of (H, W) uint8. They are the same for the inverted picture."""
    grey = image - np.float32(127.5)
    spare = [(-side % TILE_PX // 2, (-side % TILE_PX + 1) // 2) for side in image.shape]
    inside = _pooled(np.pad(np.ones_like(grey), spare), CUE_PX)
    canvas = np.pad(normalise(grey / 255), spare)
    responses = basis.view(canvas, np.ones(canvas.shape, np.uint8), np.eye(2), inside.shape, CUE_PX // CELL_PX)
    fields = np.square(responses).reshape(*inside.shape, -1, symmetry.SYMMETRIES).sum(3)
    strengths = 8 * np.sqrt(fields) - 2.2, 8 * np.sqrt(fields.sum(2)) - 4.3
    stack = np.dstack([8 * responses, *strengths, *_measures(np.pad(grey, spare, "symmetric")), np.ones_like(inside)])
    return np.rint(stack * (LEVELS * inside[..., None])).clip(-127, 127).astype(np.int8)


def moved(cells: Array, by: int) -> Array:
    """The cues of the picture under a symmetry."""
    order = np.r_[symmetry.channel_order(CHANNELS, by), CHANNELS:CUES]
    return symmetry.move(cells, by).take(order, 2)

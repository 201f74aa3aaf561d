"""An endless supply of aligned tiles: a test impression and a scene print of the same rubber."""

from collections import deque

import cv2
import numpy as np
from numpy.random import Generator

from outsole.engine.arrays import Array
from outsole.engine.contrast import normalise
from outsole.engine.synth.fields import grid, turned
from outsole.engine.synth.prints import impression, scene
from outsole.engine.synth.tread import SOLE_SHAPE, draw_tread

TILE_PX = 192
#: What the responses of one view must tolerate.
TURN_DEG, LOG_SIZE_SPREAD, SHIFT_PX = 6.5, 0.045, 2.0


def _similarity(angle_rad: float, size: float) -> Array:
    cos, sin = np.cos(angle_rad), np.sin(angle_rad)
    return size * np.array([[cos, -sin], [sin, cos]])


def _cut(ink: Array, centre: Array, linear: Array) -> Array:
    offset = centre - linear @ np.full(2, (TILE_PX - 1) / 2)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(ink, np.c_[linear, offset], (TILE_PX, TILE_PX), flags=flags).astype(np.float32) / 255


def _as_seen(rng: Generator, image: Array) -> Array:
    """Normalised, and sometimes cut off as at the edge of a crop."""
    image = normalise(image)
    if rng.random() < 0.2:
        across = turned(*grid(image.shape), rng.integers(4) * np.pi / 2 + rng.normal(0, 0.15))[0]
        image *= across < rng.uniform(40, 90)
    return image


class Pairs:
    """Fresh pairs flow through a buffer, so each is drawn a few times, at a share of its cost."""

    def __init__(self, seed: int, buffered: int = 300) -> None:
        self.rng = np.random.default_rng(seed)
        self.treads: deque[Array] = deque((self._tread() for _ in range(buffered // 3)), 3000)
        self.buffer: deque[tuple[Array, Array]] = deque((self._pair() for _ in range(buffered)), 8000)

    def _tread(self) -> Array:
        return np.rint(draw_tread(self.rng) * 255).astype(np.uint8)

    def _spot(self) -> tuple[Array, Array, Array]:
        """A tread, a centre (x, y) on it that has some rubber around it, and a turn and size."""
        rng = self.rng
        while True:
            ink = self.treads[rng.integers(len(self.treads))]
            x, y = int(SOLE_SHAPE[1] / 2 + rng.uniform(-45, 45)), int(rng.uniform(60, SOLE_SHAPE[0] - 60))
            if ink[y - 50 : y + 50, x - 50 : x + 50].std() > 45:
                return ink, np.array([x, y]), _similarity(rng.normal(0, 0.2), np.exp(rng.normal(0, 0.13)))

    def _pair(self) -> tuple[Array, Array]:
        rng = self.rng
        ink, centre, linear = self._spot()
        mismatch = _similarity(np.radians(rng.uniform(-TURN_DEG, TURN_DEG)), np.exp(rng.normal(0, LOG_SIZE_SPREAD)))
        shifted = centre + rng.uniform(-SHIFT_PX, SHIFT_PX, 2)
        reference = impression(rng, _cut(ink, centre, linear))
        probe = scene(rng, _cut(ink, shifted, linear @ mismatch), _cut(*self._spot()))
        tiles = np.stack([_as_seen(rng, reference), _as_seen(rng, probe)])
        return tiles.astype(np.float16), np.linalg.inv(mismatch)

    def batch(self, size: int, fresh: int) -> tuple[Array, Array]:
        """Tiles (size, 2, H, W), reference first, and (size, 2, 2) maps from its (x, y) to the probe's."""
        for _ in range(fresh):
            if self.rng.random() < 0.2:
                self.treads.append(self._tread())
            self.buffer.append(self._pair())
        chosen = [self.buffer[k] for k in self.rng.choice(len(self.buffer), size, replace=False)]
        tiles, maps = zip(*chosen, strict=True)
        return np.stack(tiles).astype(np.float32), np.stack(maps).astype(np.float32)

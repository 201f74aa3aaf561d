"""Tread motifs. Each maps pixel coordinates to a signed distance, positive on rubber."""

import cv2
import numpy as np
from numpy.random import Generator

from outsole.engine.arrays import Array
from outsole.engine.synth.fields import depth, log_uniform, noise, turned

TILE_PX = 64


def _fold(phase: Array) -> Array:
    """Distance to the nearest whole number."""
    return np.abs(phase - np.rint(phase))


def _lookup(sheet: Array, x: Array, y: Array) -> Array:
    return cv2.remap(sheet, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def bars(rng: Generator, x: Array, y: Array, period_px: float) -> Array:
    return (rng.uniform(0.14, 0.4) - _fold(y / period_px)) * period_px


def herringbone(rng: Generator, x: Array, y: Array, period_px: float) -> Array:
    width = period_px * rng.uniform(1.3, 5.5)
    rubber = bars(rng, x, y + _fold(x / width) * width * rng.uniform(0.4, 1.3), period_px)
    if rng.random() < 0.2:
        rubber = np.minimum(rubber, _fold(2 * x / width) * width / 2 - rng.uniform(0.5, 1.5))
    return rubber


def waves(rng: Generator, x: Array, y: Array, period_px: float) -> Array:
    reach = period_px * rng.uniform(0.3, 1.3)
    swing = np.sin(x / reach)
    return bars(rng, x, y + (abs(swing) if rng.random() < 0.25 else swing) * reach * rng.uniform(0.3, 1.1), period_px)


def rings(rng: Generator, x: Array, y: Array, period_px: float) -> Array:
    squash = rng.uniform(0.5, 1) if rng.random() < 0.4 else 1.0
    x, y = abs(x), abs(y * squash)
    radius = (np.hypot(x, y), np.hypot(x, y), np.hypot(x, y), 0.7 * (x + y), np.maximum(x, y))[rng.integers(5)]
    return bars(rng, x, radius, period_px)


def _lug_outline(rng: Generator) -> Array:
    """Corners of one lug, within the unit disc."""
    kind = rng.integers(7)
    corners = int((24, 24, 4, 4, rng.choice([3, 5, 6, 6]), 2 * rng.integers(3, 7), rng.integers(4, 8))[kind])
    angle = (np.arange(corners) + rng.integers(2) / 2) * 2 * np.pi / corners
    radius = np.ones(corners)
    if kind == 5:
        radius[::2] = rng.uniform(0.3, 0.7)
    if kind == 6:
        radius = rng.uniform(0.5, 1.1, corners)
        angle += rng.normal(0, 0.25, corners)
    return np.stack([radius * np.sin(angle), radius * np.cos(angle)], 1)


def _lug_tile(rng: Generator) -> Array:
    """Signed distance of one solid or stroked lug, in tile pixels."""
    tile = np.zeros((TILE_PX, TILE_PX), np.uint8)
    if rng.random() < 0.75:
        corners = _lug_outline(rng) * rng.uniform(0.55, 1)
        corners[:, 0] *= rng.uniform(0.4, 1) if rng.random() < 0.25 else 1
        cv2.fillPoly(tile, [np.rint(32 + 31 * corners).astype(np.int32)], 1)
    else:
        stroke = np.vstack([rng.uniform(8, 56, (rng.integers(1, 3), 2)), [32, rng.uniform(10, 54)]])
        cv2.polylines(tile, [stroke.astype(np.int32)], False, 1, int(rng.integers(7, 17)))
        tile = tile | tile[:, ::-1] if rng.random() < 0.7 else tile
        tile = tile | tile[::-1] if rng.random() < 0.3 else tile
    return depth(tile)


def lugs(rng: Generator, x: Array, y: Array, period_px: float) -> Array:
    """A square, staggered or basket-weave lattice of one shape."""
    aspect = log_uniform(rng, 0.5, 2.2) if rng.random() < 0.4 else 1.0
    u, v = x / (period_px * aspect), y / period_px
    tile, lattice = _lug_tile(rng), rng.integers(5)
    if lattice in (1, 2):
        u = u + np.floor(v) / 2
    if lattice == 3:
        odd = (np.floor(u) + np.floor(v)) % 2 > 0
        u, v = np.where(odd, v, u), np.where(odd, u, v)
    return _lookup(tile, u * TILE_PX, v * TILE_PX) * (period_px * min(aspect, 1) / TILE_PX)


def blocks(rng: Generator, x: Array, y: Array, period_px: float) -> Array:
    """Squares, bricks, triangles or a honeycomb, parted by thin grooves."""
    groove, kind = period_px * rng.uniform(0.06, 0.2), rng.integers(4)
    if kind == 0:
        cuts = [_fold(turned(x, y, k * np.pi / 3)[1] / period_px) for k in range(3)]
        return np.min(cuts, 0) * period_px - 0.6 * groove
    if kind == 1:
        u, v = _fold(x / period_px), _fold(y / (period_px * 3**0.5)) * 3**0.5
        reach = [np.maximum(a, a / 2 + b * 0.75**0.5) for a, b in ((u, v), (0.5 - u, 0.75**0.5 - v))]
        return (0.5 - np.minimum(*reach)) * period_px - groove
    width = period_px * (log_uniform(rng, 0.6, 3) if rng.random() < 0.6 else 1)
    u = x / width + np.floor(y / period_px) * (kind == 2) / 2
    return np.minimum(_fold(u) * width, _fold(y / period_px) * period_px) - groove


def shards(rng: Generator, x: Array, y: Array, period_px: float) -> Array:
    """Irregular polygons: the cells around scattered points."""
    side, zoom = 256, period_px / 32
    sites = np.ones((side, side), np.uint8)
    sites[tuple(rng.integers(side, size=(2, 64)))] = 0
    cells = cv2.distanceTransformWithLabels(sites, cv2.DIST_L2, 5)[1]
    interior = (cells == np.roll(cells, 1, 0)) & (cells == np.roll(cells, 1, 1))
    rubber = _lookup(depth(interior), x / (zoom * rng.uniform(1, 2)), y / zoom)
    return (rubber - rng.uniform(1, 4.5)) * zoom


def strokes(rng: Generator, x: Array, y: Array, period_px: float) -> Array:
    """Free curves and bent lines."""
    sheet, zoom = np.zeros((256, 256), np.uint8), period_px / 28
    width = int(rng.integers(3, 13))
    for _ in range(rng.integers(12, 36)):
        centre, start = rng.integers(256, size=2), rng.uniform(0, 360)
        if rng.random() < 0.5:
            axes = rng.integers(6, 80, 2).tolist()
            cv2.ellipse(sheet, centre.tolist(), axes, start, start, start + rng.uniform(40, 300), 1, width)
        else:
            path = centre + rng.normal(0, 22, (rng.integers(2, 5), 2)).cumsum(0)
            cv2.polylines(sheet, [path.astype(np.int32)], False, 1, width)
    return _lookup(depth(sheet), x / zoom, y / zoom) * zoom


def crepe(rng: Generator, x: Array, y: Array, period_px: float) -> Array:
    return (noise(rng, x.shape, period_px / 2) + rng.uniform(-0.3, 0.7)) * period_px / 4


#: Motif, how often it is used, and the range of its period in pixels.
MOTIFS = (
    (bars, 3, (4.5, 36)),
    (herringbone, 4, (4.5, 24)),
    (waves, 2, (5, 26)),
    (rings, 2, (5, 24)),
    (lugs, 4, (5.5, 22)),
    (lugs, 4, (20, 60)),
    (blocks, 2, (6, 22)),
    (blocks, 4, (20, 60)),
    (shards, 2, (18, 55)),
    (strokes, 1, (18, 45)),
    (crepe, 0.5, (4, 24)),
)


def _placed(rng: Generator, x: Array, y: Array) -> tuple[Array, Array]:
    """Coordinates with a new origin and direction, sometimes wrapped around that origin."""
    x, y = x - rng.normal(0, 20), y - rng.uniform(y.min(), y.max())
    if rng.random() < 0.12:
        return np.arctan2(x, y) * rng.uniform(30, 80), np.hypot(x, y)
    if rng.random() < 0.55:
        return turned(x, y, rng.choice([0, 0, 0, np.pi / 2, np.pi / 4]) + rng.normal(0, 0.08))
    return turned(x, y, rng.uniform(0, np.pi))


def fine_texture(rng: Generator, x: Array, y: Array) -> Array:
    motif = (bars, bars, herringbone, lugs, blocks, crepe)[rng.integers(6)]
    return motif(rng, *_placed(rng, x, y), log_uniform(rng, 3.5, 9))


def decorated(rng: Generator, rubber: Array, x: Array, y: Array) -> Array:
    """Large elements left solid, or made hollow, ringed or textured."""
    rim, style = rng.uniform(1.5, 4.5), rng.integers(8)
    if style == 0:
        return np.minimum(rubber, rim - rubber)
    if style == 1:
        return np.minimum(rubber, abs(rubber - rim - 1.2) - rng.uniform(0.7, 1.6))
    if style == 2:
        return np.minimum(rubber, fine_texture(rng, x, y))
    if style == 3:
        return np.minimum(rubber, np.maximum(rim - rubber, fine_texture(rng, x, y)))
    return rubber


def pattern(rng: Generator, x: Array, y: Array) -> Array:
    """A random motif over float32 coordinate maps `x` and `y`."""
    weights = np.array([weight for _, weight, _ in MOTIFS])
    motif, _, periods = MOTIFS[rng.choice(len(MOTIFS), p=weights / weights.sum())]
    period_px = log_uniform(rng, *periods)
    rubber = motif(rng, *_placed(rng, x, y), period_px)
    if rng.random() < 0.2:
        rubber = -rubber
    if rng.random() < 0.15:
        rubber = np.minimum(rubber, bars(rng, *_placed(rng, x, y), rng.uniform(25, 70)) + 2)
    return decorated(rng, rubber, x, y) if period_px > 16 else rubber

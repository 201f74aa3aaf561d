"""Whole soles: an outline, zones of motifs, a border, grooves and a label."""

import cv2
import numpy as np
from numpy.random import Generator

from outsole.engine.arrays import Array
from outsole.engine.synth import motifs
from outsole.engine.synth.fields import Shape, blur, cover, depth, grid, log_uniform, noise

SOLE_SHAPE = (592, 240)
#: Half width and sideways drift of the sole in pixels, at even steps from toe to heel.
HALF_WIDTH_PX = (76, 88, 98, 101, 90, 73, 68, 74, 77, 72)
DRIFT_PX = (-16, -8, 0, 3, 7, 13, 12, 4, 0, -2)


def _outline(rng: Generator, x: Array, y: Array) -> tuple[Array, Array]:
    """Depth inside the sole's edge, and the sideways distance from its centre line."""

    def along(knots: Array) -> Array:
        curve = cv2.resize(knots.astype(np.float32)[:, None], (1, SOLE_SHAPE[0]), interpolation=cv2.INTER_CUBIC)
        return curve[(y[:, 0] + SOLE_SHAPE[0] / 2).astype(int).clip(0, SOLE_SHAPE[0] - 1)]

    half_width = along((HALF_WIDTH_PX + rng.normal(0, 2.5, 10)) * rng.uniform(0.88, 1.1))
    across = x - along(np.array(DRIFT_PX) * rng.uniform(0.3, 1.3))
    toe, heel = rng.uniform(65, 100), rng.uniform(55, 80)
    tip = np.maximum((toe - 290 - y) / toe, (y + heel - 290) / heel).clip(0)
    return depth((across / half_width) ** 2 + tip**2 < 1), across


def _zones(rng: Generator, edge: Array, x: Array, y: Array) -> list[Array]:
    """Signed distances of the areas that get a motif of their own, in painting order."""

    def beyond(row: float) -> Array:
        return y - row + x * rng.normal(0, 0.3) + x * x * rng.normal(0, 0.004)

    zones = []
    if rng.random() < 0.3:
        zones.append(-beyond(rng.uniform(-230, -130)))
    if rng.random() < 0.55:
        zones.append(beyond(rng.uniform(-20, 130)))
    if rng.random() < 0.25:
        zones.append(beyond(rng.uniform(180, 240)))
    if rng.random() < 0.3:
        swing = rng.uniform(10, 55) * np.sin(y / rng.uniform(45, 130) + rng.uniform(0, 7))
        zones.append(rng.uniform(12, 45) - abs(x - rng.normal(0, 35) - swing))
    if rng.random() < 0.3:
        zones.append(np.minimum(edge - rng.uniform(35, 65), abs(y - 60) - rng.uniform(0, 70)))
    for _ in range(rng.poisson(0.6)):
        dx, dy = x - rng.normal(0, 25), (y - rng.uniform(-240, 240)) * rng.uniform(0.4, 1.2)
        zones.append(rng.uniform(18, 50) - (np.hypot(dx, dy) if rng.random() < 0.7 else 0.7 * (abs(dx) + abs(dy))))
    return zones


def _inlay(rng: Generator, rubber: Array, zone: Array, filling: Array) -> Array:
    """`filling` inside `zone`, parted from the rest by a groove and perhaps a ridge."""
    groove = rng.uniform(0, 4.5)
    if rng.random() < 0.4:
        filling = np.maximum(filling, groove + rng.uniform(2, 7) - zone)
    return np.minimum(np.where(zone > 0, filling, rubber), abs(zone) - groove)


def _border(rng: Generator, rubber: Array, edge: Array, x: Array, y: Array) -> Array:
    """A rim of lines, or of lugs that follow the edge."""
    if rng.random() < 0.4:
        zone = rng.uniform(6, 22) - edge
        return _inlay(rng, rubber, zone, motifs.bars(rng, x, edge - 3, rng.uniform(6, 22)))
    zone = rng.uniform(14, 48) - edge
    spine = y.clip(-190, 215)
    around = spine + 65 * np.arctan2(y - spine, abs(x)) + abs(x) * rng.normal(0, 0.25)
    teeth = np.minimum(motifs.bars(rng, x, around, log_uniform(rng, 8, 55)) + 1, np.minimum(zone - 2, edge))
    return _inlay(rng, rubber, zone, motifs.decorated(rng, teeth, x, y))


def _label(rng: Generator, rubber: Array, x: Array, y: Array) -> Array:
    """A few random letters on a plaque."""
    row, upright = rng.uniform(10, 110) if rng.random() < 0.7 else rng.uniform(-200, 220), rng.random() < 0.6
    u, v = (x, y - row) if upright else (y - row, -x)
    word = "".join(chr(code) for code in rng.integers(65, 91, rng.integers(3, 7)))
    sheet = np.zeros((60, 200), np.uint8)
    cv2.putText(sheet, word, (100 - 13 * len(word), 43), cv2.FONT_HERSHEY_SIMPLEX, 1.3, 255, int(rng.integers(2, 6)))
    zoom = rng.uniform(0.4, 0.9)
    letters = cv2.remap(depth(sheet > 127), u / zoom + 100, v / zoom + 30, cv2.INTER_LINEAR, borderValue=-9) * zoom
    plaque = np.minimum((13 * len(word) + 12) * zoom - abs(u), 28 * zoom - abs(v))
    return _inlay(rng, rubber, plaque, letters if rng.random() < 0.5 else -letters)


def draw_tread(rng: Generator, shape: Shape = SOLE_SHAPE, cut: float = 1.0) -> Array:
    """A random sole, toe up: float32, 1 where rubber meets the ground.

    It is `cut` times 29 cm long. With one seed and `shape`, its motifs are the same size whatever the cut.
    """
    x, y = grid(shape)
    edge, across = _outline(rng, x / cut, y / cut)
    across *= cut

    def filling() -> Array:
        u, v = (abs(across), y) if rng.random() < 0.35 else (x, y)
        if rng.random() < 0.35:
            v = v + u * u * rng.normal(0, 0.004)
        if rng.random() < 0.35:
            u, v = (axis + rng.uniform(0, 12) * noise(rng, shape, 140) for axis in (u, v))
        return motifs.pattern(rng, u, v)

    rubber = filling()
    for zone in _zones(rng, edge, across / cut, y / cut):
        plain = rng.random() < 0.12
        rubber = _inlay(rng, rubber, zone, np.full_like(x, rng.choice([-9, 9])) if plain else filling())
    if rng.random() < 0.3:
        pivot = np.hypot(x - rng.uniform(-55, 10), y - rng.normal(rng.choice([-120, -120, 200]), 20))
        rubber = _inlay(rng, rubber, rng.uniform(15, 50) - pivot, motifs.bars(rng, x, pivot, rng.uniform(6, 20)))
    if rng.random() < 0.6:
        rubber = _border(rng, rubber, edge, across, y)
    if rng.random() < 0.4:
        course = y + across * rng.normal(0, 0.3) + abs(across) * rng.normal(0, 0.3) + x * x * rng.normal(0, 0.002)
        for row in rng.uniform(-250, -150) + rng.uniform(35, 85, rng.integers(1, 8)).cumsum(dtype=np.float32):
            rubber = np.minimum(rubber, abs(course - row) - rng.uniform(1.5, 5))
    if rng.random() < 0.5:
        rubber = _label(rng, rubber, across, y)
    ink = cover(np.minimum(rubber, edge))
    if rng.random() < 0.55:
        arch = abs(y - rng.uniform(40, 80)) - rng.uniform(15, 60) + across * rng.uniform(0, 0.6)
        ink *= cover((arch + 8 * noise(rng, shape, 40)) / rng.uniform(1, 30))
    return blur(ink, 0.45)

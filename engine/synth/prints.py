"""What a tread leaves behind: a clean test impression, or a print at a scene."""

import cv2
import numpy as np
from numpy.random import Generator

from outsole.engine.arrays import Array
from outsole.engine.synth import motifs
from outsole.engine.synth.fields import (
    Shape,
    blur,
    cover,
    grid,
    log_uniform,
    noise,
    rough_noise,
    streaks,
    turned,
)


def _pressed(rng: Generator, ink: Array, strength: float) -> Array:
    """Elements made thicker or thinner by pressure and wear, which also close fine grooves."""
    level = 0.5 + strength * (rng.uniform(-0.22, 0.22) + 0.1 * noise(rng, ink.shape, 70))
    soft = blur(ink, rng.uniform(0.4, 0.9 + strength))
    pressed = np.clip((soft - level.clip(0.12, 0.88)) * rng.uniform(2, 5) + 0.5, 0, 1) * cover(soft * 12 - 0.6)
    if rng.random() < 0.25 * strength:
        worn = cover(2 * noise(rng, ink.shape, 80) - 2)
        pressed += worn * (cover(blur(ink, 3) * 5 - 1.8) - pressed)
    return pressed


def _outlined(rng: Generator, ink: Array) -> Array:
    """Liquid squeezed from under the rubber leaves its edges darkest."""
    core = np.clip((blur(ink, rng.uniform(1, 2.6)) - 0.6) * 3, 0, 1)
    return ink * (1 - rng.uniform(0.5, 1) * core)


def _grainy(rng: Generator, ink: Array, strength: float) -> Array:
    """Powder that sticks in some spots and not in others."""
    grain = noise(rng, ink.shape, log_uniform(rng, 0.9, 4.5))
    if rng.random() < 0.5:
        return ink * np.clip(1 + strength * (grain - 0.5), 0, 1.4)
    return cover((ink * 2.4 - 1.5 + strength * grain) * 1.5) * cover(ink * 4 - 0.5)


def _ruler(rng: Generator, shape: Shape) -> tuple[Array, Array]:
    """The area that a ruler, or the edge of a lifter, covers, and its grey values."""
    along, across = turned(*grid(shape), rng.uniform(0, 2 * np.pi))
    across = across - rng.uniform(0.3, 0.6) * min(shape)
    ticks = cover(0.6 - abs((along + 2000) % 10 - 5)) + 0.4 * cover(7 - across)
    return cover(across), 1 - ticks * cover(12 - across) if rng.random() < 0.5 else np.zeros(shape, np.float32)


def impression(rng: Generator, ink: Array) -> Array:
    """A test impression of `ink`: float32 grey in [0, 1], dark on light."""
    ink = _pressed(rng, ink, 0.6)
    if rng.random() < 0.25:
        ink = _outlined(rng, ink)
    ink = ink * np.clip(1 + rng.uniform(0, 0.4) * rough_noise(rng, ink.shape, rng.uniform(25, 90)), 0.1, 1)
    if rng.random() < 0.6:
        ink = _grainy(rng, ink, rng.uniform(0.1, 0.6))
    paper = 1.0
    if rng.random() < 0.3:
        paper = rng.uniform(0.7, 0.95)
        ink = ink + rng.uniform(0, 0.06) * noise(rng, ink.shape, 1.3) + 0.05 * noise(rng, ink.shape, 120)
    return np.clip(paper * (1 - blur(ink, rng.uniform(0.3, 0.7)) * rng.uniform(0.45, 1.1)), 0, 1)


def left_by(rng: Generator, ink: Array) -> Array:
    """The patchy trace that a step leaves, before the ground is added."""
    shape = ink.shape
    x, y = np.indices(shape, np.float32)[::-1]
    slip = rng.uniform(0, 1.3)
    ink = cv2.remap(ink, x + slip * noise(rng, shape, 50), y + slip * noise(rng, shape, 50), cv2.INTER_LINEAR)
    ink = _pressed(rng, ink, 1.15)
    if rng.random() < 0.22:
        ink = _outlined(rng, ink)
    if rng.random() < 0.15:
        dx, dy = rng.normal(0, 5, 2)
        ink = np.maximum(ink, rng.uniform(0.2, 0.7) * np.roll(ink, (round(dy), round(dx)), (0, 1)))
    if rng.random() < 0.2:
        ink = ink + rng.uniform(0.3, 1) * blur(ink, rng.uniform(2, 6))
    ink = ink * np.clip(rng.uniform(0.5, 1.3) + 0.5 * rough_noise(rng, shape, log_uniform(rng, 20, 120)), 0, 1)
    if rng.random() < 0.15:
        ink = ink * np.clip(0.8 + 0.5 * streaks(rng, shape), 0, 1.3)
    if rng.random() < 0.75:
        ink = _grainy(rng, ink, rng.uniform(0.25, 1.1))
    if rng.random() < 0.14:  # pressed into snow or soil, and lit from one side
        relief = blur(ink, rng.uniform(1, 3)) + rng.uniform(0, 0.12) * rough_noise(rng, shape, 10)
        slope = turned(cv2.Sobel(relief, -1, 1, 0), cv2.Sobel(relief, -1, 0, 1), rng.uniform(0, 2 * np.pi))[0]
        ink = rng.uniform(0, 1) * relief + 0.5 * slope
    return ink / (float(ink.std()) + 0.06)


def floor(rng: Generator, shape: Shape) -> Array:
    """A floor with its grain, weave, specks and stains, of about unit contrast."""
    ground = sum(rng.random() ** 2 * noise(rng, shape, grain) for grain in (1.7, 3, 6, 14, 40))
    ground = ground + rng.uniform(0.1, 0.8) * noise(rng, shape, 1)
    for _ in range(rng.poisson(0.55)):
        ground += rng.uniform(0.3, 1.4) * streaks(rng, shape) * cover(0.4 + 0.5 * noise(rng, shape, 90))
    if rng.random() < 0.1:
        ground += rng.uniform(0.4, 1.6) * cover(motifs.fine_texture(rng, *grid(shape)))
    if rng.random() < 0.45:
        specks = noise(rng, shape, log_uniform(rng, 1.5, 8)) + 0.5 * noise(rng, shape, 50)
        ground += rng.normal(1, 3) * cover(3 * (specks - rng.uniform(1.3, 2.6)))
    if rng.random() < 0.4:
        ground *= np.exp(0.4 * noise(rng, shape, 60))
    return ground


def scratches(rng: Generator, shape: Shape) -> Array:
    """Scratches, hairs, cracks and the joints of tiles."""
    marks = np.zeros(shape, np.float32)
    for _ in range(rng.geometric(0.45) - 1):
        step = rng.normal(0, 16, 2) + rng.normal(0, rng.choice([0, 1, 5]), (40, 2)).cumsum(0)
        path = step.cumsum(0)[: rng.integers(4, 40)]
        path += rng.uniform(0, shape[::-1]) - path[len(path) // 2]
        cv2.polylines(marks, [path.astype(np.int32)], False, rng.normal(0, 3), round(log_uniform(rng, 0.8, 9)))
    return marks


def scene(rng: Generator, ink: Array, stray: Array) -> Array:
    """A scene print of `ink`: float32 grey in [0, 1], dark on light or light on dark.

    `stray`, of the same shape, is another tread that may have stepped on the same spot.
    """
    shape = ink.shape
    image = left_by(rng, ink)
    if rng.random() < 0.2:
        image += rng.uniform(0.4, 1.8) * _grainy(rng, stray, 0.5) * cover(noise(rng, shape, 90))
    image += log_uniform(rng, 0.2, 1.7) * floor(rng, shape) + scratches(rng, shape)
    if rng.random() < 0.3:
        stain = cover((rough_noise(rng, shape, rng.uniform(25, 90)) - rng.uniform(0.5, 1.5)) * log_uniform(rng, 1, 10))
        image += stain * (rng.normal(1, 2.5) - rng.uniform(0.5, 1) * image)
    image = blur(image, log_uniform(rng, 0.35, 1.3)) + rng.uniform(0, 1.2) * noise(rng, shape, 130)
    image = (image - image.mean()) / (image.std() + 1e-3)
    image = rng.uniform(0.35, 0.75) - image * rng.uniform(0.05, 0.33)
    if rng.random() < 0.12:
        area, grey = _ruler(rng, shape)
        image += area * (grey - image)
    image = np.clip(image + rng.uniform(0, 0.012) * noise(rng, shape, 1), 0, 1)
    return 1 - image if rng.random() < 0.3 else image

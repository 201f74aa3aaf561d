"""Seeded references and probes. Reference `n` of a seed is the same whatever else is generated."""

import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.geometry import resample, similarity
from outsole.engine.synth.prints import impression, scene
from outsole.engine.synth.tread import SOLE_SHAPE, draw_tread

TREAD, REFERENCE, PROBE = range(3)
#: The least spread of ink that counts as a visible tread.
MIN_INK_SPREAD = 0.18


def _grey(image: Array) -> Array:
    return np.rint(image * 255).astype(np.uint8)


def tread(seed: int, number: int) -> Array:
    rng = np.random.default_rng([seed, TREAD, number])
    while (ink := draw_tread(rng))[60:-60, 50:-50].std() < MIN_INK_SPREAD:
        pass
    return ink


def reference(seed: int, number: int) -> Array:
    """A test impression of tread `number`, as uint8."""
    return _grey(impression(np.random.default_rng([seed, REFERENCE, number]), tread(seed, number)))


def probe(seed: int, number: int, of_tread: int) -> Array:
    """A scene print, as uint8: toe up within 15 degrees, of another size, and often only a part."""
    rng = np.random.default_rng([seed, PROBE, number])
    ink, size = tread(seed, of_tread), float(np.exp(rng.normal(-0.04, 0.06)))
    stretch = np.eye(2) + rng.normal(0, 0.012, (2, 2))
    linear = similarity(float(np.clip(rng.normal(0, 6), -15, 15)), 1 / size) @ stretch
    while True:
        length = rng.uniform(0.85, 1) if rng.random() < 0.45 else rng.uniform(0.25, 0.6)
        shape = int(SOLE_SHAPE[0] * size * length), int(SOLE_SHAPE[1] * size * rng.uniform(0.65, 1))
        shift = np.array([rng.uniform(-0.5, 0.5) * (1 - length) * SOLE_SHAPE[0], rng.normal(0, 8)])
        if (trodden := resample(ink, linear, shape, shift)).std() > MIN_INK_SPREAD / 2:
            break
    stray = resample(draw_tread(rng), similarity(rng.uniform(0, 360)), shape, rng.normal(0, 60, 2))
    return _grey(scene(rng, trodden, stray))

"""Seeded references and probes. Reference `n` of a seed is the same whatever else is generated."""

import numpy as np
from numpy.random import Generator

from outsole.engine.arrays import Array
from outsole.engine.geometry import resample, similarity
from outsole.engine.synth.prints import impression, scene
from outsole.engine.synth.tread import SOLE_SHAPE, draw_tread

TREAD, REFERENCE, PROBE = range(3)
#: The least spread of ink that counts as a visible tread.
MIN_INK_SPREAD = 0.18
#: Room for the largest adult size.
SHEET_SHAPE = (712, 288)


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


def print_of(rng: Generator, ink: Array, size: float, sole_px: Array) -> Array:
    """A scene print of a sole of that length and width, scaled by `size`: toe up within 15 degrees, often partial."""
    stretch = np.eye(2) + rng.normal(0, 0.012, (2, 2))
    linear = similarity(float(np.clip(rng.normal(0, 6), -15, 15)), 1 / size) @ stretch
    for least_spread in np.geomspace(MIN_INK_SPREAD / 2, 0.01, 100):
        length = rng.uniform(0.85, 1) if rng.random() < 0.45 else rng.uniform(0.25, 0.6)
        shape = int(sole_px[0] * size * length), int(sole_px[1] * size * rng.uniform(0.65, 1))
        shift = np.array([rng.uniform(-0.5, 0.5) * (1 - length) * sole_px[0], rng.normal(0, 8)])
        if (trodden := resample(ink, linear, shape, shift)).std() > least_spread:
            break
    stray = resample(draw_tread(rng), similarity(rng.uniform(0, 360)), shape, rng.normal(0, 60, 2))
    return _grey(scene(rng, trodden, stray))


def probe(seed: int, number: int, of_tread: int) -> Array:
    """A scene print of a tread, in another size, as uint8."""
    rng = np.random.default_rng([seed, PROBE, number])
    return print_of(rng, tread(seed, of_tread), float(np.exp(rng.normal(-0.04, 0.06))), np.array(SOLE_SHAPE))


def sized(seed: int, number: int, length_cm: float, scales: bool) -> tuple[Array, Array]:
    """A 29 cm reference, and a scene print of that model in another size. Its tread `scales`, or is only cut."""
    ratio, rng = length_cm / 29, np.random.default_rng([seed, PROBE, number])
    cut = 1 if scales else ratio
    usual, other = (draw_tread(np.random.default_rng([seed, TREAD, number]), SHEET_SHAPE, each) for each in (1, cut))
    reference = impression(np.random.default_rng([seed, REFERENCE, number]), resample(usual, np.eye(2), SOLE_SHAPE))
    return _grey(reference), print_of(rng, other, ratio / cut, cut * np.array(SOLE_SHAPE))

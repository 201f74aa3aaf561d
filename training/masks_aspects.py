"""Merge the masks of generated prints into aspects, and note where in them each word is seen."""

from collections.abc import Sequence

import cv2
import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.masks.features import FEATURE_PX, Features
from outsole.engine.masks.hypotheses import BAND_PX, MASK_PX, MASK_SHAPE, SAMPLES, Hypotheses, grid, nearest, raster
from outsole.engine.masks.merging import overlaps
from outsole.engine.synth.photographs import Step
from training.masks_network import Example, box_of

SAME_ASPECT = 0.85
WORDS, SIGHTINGS = 96, 64


def _mask(step: Step) -> Array:
    return raster((step.outline @ [1, 1j] - box_of(step)[0]) / step.toe, MASK_SHAPE, MASK_PX)


def _samples(mask: Array) -> Array:
    inside = mask > 127
    band = (cv2.distanceTransform((~inside).astype(np.uint8), cv2.DIST_L2, 5) <= BAND_PX / MASK_PX) & ~inside
    places = [grid(MASK_SHAPE, MASK_PX)[area] for area in (inside, band)]
    return np.concatenate([own[np.arange(SAMPLES) * len(own) // SAMPLES] for own in places]).astype(np.complex64)


def merge_aspects(steps: Sequence[Step]) -> dict[str, Array]:
    """Merge the two most similar masks, again and again, while they overlap by SAME_ASPECT. Drop the singletons."""
    masks = np.array([_mask(step) for step in steps], np.float32)
    members = [[step.aspect] for step in steps]
    similar = np.array([overlaps(masks, mask) for mask in masks]) - 2 * np.eye(len(masks))
    while similar.max() >= SAME_ASPECT:
        a, b = divmod(int(similar.argmax()), len(masks))
        masks[a] = np.average(masks[[a, b]], 0, [len(members[a]), len(members[b])])
        members[a], members[b], masks[b] = members[a] + members[b], [], 0
        similar[a] = similar[:, a] = overlaps(masks, masks[a])
        similar[b] = similar[:, b] = similar[a, a] = 0
    kept = [k for k, own in enumerate(members) if len(own) > 1]
    return {
        "masks": np.rint(masks[kept]).astype(np.uint8),
        "samples": np.array([_samples(mask) for mask in masks[kept]]),
        "alike": np.array([np.argsort(-overlaps(masks[kept], mask)) for mask in masks[kept]], np.uint8),
        "names": np.array([max(members[k], key=members[k].count) for k in kept]),
    }


def fit_vocabulary(described: Sequence[Features], rounds: int = 20) -> Array:
    """By k-means. Features of prints differ most, so they are drawn more often."""
    rng = np.random.default_rng(0)
    points = np.concatenate(
        [own.descriptors[rng.random(own.printed.shape) < 0.02 + 0.4 * own.printed] for own in described]
    )
    centres = points[rng.choice(len(points), WORDS, replace=False)]
    for _ in range(rounds):
        words, sums = nearest(points, centres), 1e-3 * centres
        np.add.at(sums, words, points)
        centres = (sums / (np.bincount(words, minlength=WORDS)[:, None] + 1e-3)).astype(np.float32)
    return centres


def collect_sightings(
    examples: Sequence[Example], described: Sequence[Features], weights: dict[str, Array]
) -> dict[str, Array]:
    """For each word, the aspects and the poses of some prints in which it lay."""
    rows, masks = [], weights["masks"]
    for example, features in zip(examples, described, strict=True):
        shape = features.printed.shape
        for step in example.steps:
            inside = raster(step.outline @ [1, 1j], shape, FEATURE_PX) > 64
            toward, hands = features.toward[inside], features.hand[inside]
            seen = (box_of(step)[0] - grid(shape, FEATURE_PX)[inside]) / toward, step.toe / toward
            aspect = np.full(len(hands), overlaps(masks, _mask(step)).argmax())
            rows.append((features.descriptors[inside], aspect, *(z.real + 1j * hands * z.imag for z in seen), hands))
    descriptors, *columns = (np.concatenate(column) for column in zip(*rows, strict=True))
    words, rng = nearest(descriptors, weights["vocabulary"]), np.random.default_rng(0)
    # A word that no print showed takes any print's sightings.
    pools = (np.flatnonzero((words == word) | (word not in words)) for word in range(WORDS))
    chosen = np.array([rng.choice(pool, SIGHTINGS) for pool in pools])
    types = np.uint8, np.complex64, np.complex64, np.int8
    named = zip(Hypotheses._fields, columns, types, strict=True)
    return {f"seen_{name}": column[chosen].astype(kind) for name, column, kind in named}

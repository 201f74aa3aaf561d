"""Learn a reference's tree: flat (3.2), on a grid (5.2.2), from a dictionary (5.3) or in many layers (5.5.2)."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.geometry import similarity
from outsole.engine.thesis import appearance
from outsole.engine.thesis.bases import TURNS, bank
from outsole.engine.thesis.em import MIN_PATCHES, Layer, learn_em, learn_greedy
from outsole.engine.thesis.presets import TreeParams
from outsole.engine.thesis.pursuit import disc, pursue
from outsole.engine.thesis.tree import STEP_PX

#: Features are rounded to this many levels, so that a part of 500 leaves still sums within 16 bits.
FEATURE_LEVELS = 64
#: A pair covers twice the area of one child, so pairs lie this much farther apart.
LAYER_GROWTH = 1.5
#: A larger part is placed only if this share of its smallest parts falls on uncovered ground.
MIN_UNCOVERED = 0.75


def _on_grid(params: TreeParams, amplitudes: Array) -> list[Array]:
    """Matching pursuit, with the filters grouped by square. A flat model's groups never move or hide."""
    filters = bank(params.basis)
    channel, y, x = pursue(amplitudes, filters.overlap > params.independence, params.min_response).T
    squares, square_of = np.unique(np.c_[y, x] // params.grid_px, axis=0, return_inverse=True)
    centres = squares * params.grid_px + params.grid_px // 2
    leaves = np.c_[np.c_[divmod(channel, filters.orientations)], np.c_[y, x] - centres[square_of]]
    root = np.c_[filters.kinds + np.arange(len(squares)), np.zeros(len(squares), int), centres]
    return [*(leaves[square_of == k] for k in range(len(squares))), root]


def first_layer(params: TreeParams, amplitudes: Array) -> Layer:
    def levels(values: Array) -> Array:
        return np.rint(appearance.features(params, values) * (FEATURE_LEVELS / params.saturation)).astype(np.int16)

    filters = bank(params.basis)
    return Layer(
        maps=levels(amplitudes),
        orientations=filters.orientations,
        unit_px=1,
        excludes=filters.overlap > params.independence,
        radius_px=params.part_px // 2,
        children=params.part_leaves,
        spacing_px=params.spacing * params.part_px,
        min_score=params.part_leaves * float(levels(np.array([params.min_response]))[0]),
    )


def _next_layer(layer: Layer, parts: list[Array]) -> Layer:
    """Pairs of `parts`, each free to move by one step, that overlap no more than two placed parts may."""
    window = np.ones((3, 3), np.uint8)
    maps = np.stack([cv2.dilate(turned, window) for part in parts for turned in layer.detect(part).by_turn])
    apart_px = layer.spacing_px
    return replace(
        layer,
        maps=maps,
        orientations=TURNS,
        unit_px=STEP_PX,
        excludes=disc(apart_px / STEP_PX),
        radius_px=round(apart_px),
        children=2,
        spacing_px=apart_px * LAYER_GROWTH,
        min_score=2 * layer.min_score,
    )


def _dictionaries(params: TreeParams, layer: Layer) -> list[tuple[Layer, list[Array]]]:
    """Bottom-up: each layer's dictionary, until no pair of parts is found again and again."""
    rng = np.random.default_rng(0)
    if params.learning == "em":
        return [(layer, learn_em(layer, rng, params.em_parts, params.em_rounds))]
    learned = [(layer, learn_greedy(layer, rng, params.greedy_rounds, params.max_parts))]
    while params.learning == "multi" and len(learned) + 1 < params.max_layers:
        layer = _next_layer(*learned[-1])
        parts = learn_greedy(layer, rng, params.greedy_rounds, params.max_pairs)
        if len(layer.encode([layer.detect(part) for part in parts])) < MIN_PATCHES:
            break
        learned.append((layer, parts))
    return learned


def _induce(params: TreeParams, learned: list[tuple[Layer, list[Array]]]) -> list[Array]:
    """Top-down: place the largest parts first, and smaller ones where the image is still not covered."""
    kinds = bank(params.basis).kinds
    firsts = np.cumsum([0, kinds, *(len(parts) for _, parts in learned)])
    elements = [part + np.array([firsts[k], 0, 0, 0]) for k, (_, parts) in enumerate(learned) for part in parts]
    covered, placed = np.zeros(learned[0][0].activity.shape, np.uint8), []
    radius = int(learned[0][0].spacing_px / STEP_PX) - 1

    def smallest_parts(element: int, turn: int, place: Array) -> Iterator[Array]:
        children = elements[element - kinds]
        if children[0, 0] < kinds:
            yield np.rint(place / STEP_PX).astype(int).clip(0, np.array(covered.shape) - 1)
            return
        for child, own_turn, *offset in children:
            yield from smallest_parts(child, turn + own_turn, place + similarity(360 * turn / TURNS) @ offset)

    for k, (layer, parts) in reversed(list(enumerate(learned))):
        for child in layer.encode([layer.detect(part) for part in parts]) + np.array([firsts[k + 1], 0, 0, 0]):
            trial, uncovered = covered.copy(), []
            for y, x in smallest_parts(child[0], child[1], child[2:]):
                uncovered.append(not trial[y, x])
                cv2.circle(trial, (int(x), int(y)), radius, 1, -1)
            if np.mean(uncovered) >= MIN_UNCOVERED:
                covered = trial
                placed.append(child)
    return [*elements, np.array(placed, int).reshape(-1, 4)]


def learn_elements(params: TreeParams, image: Array) -> list[Array]:
    """The elements of (H, W) uint8, as `tree.pack` takes them. The root has no child if nothing is found."""
    amplitudes = appearance.responses(params, image)
    if params.learning in ("flat", "grid"):
        elements = _on_grid(params, amplitudes)
    else:
        elements = _induce(params, _dictionaries(params, first_layer(params, amplitudes)))
    *parts, root = elements
    root[:, 2:] -= np.array(image.shape) // 2
    # From toe to heel, the evidence that one child reads is still in the cache for the next.
    return [*parts, root[np.argsort(root[:, 2], kind="stable")]]

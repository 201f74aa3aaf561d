"""Turn a tree back into pictures: its reconstruction, its dictionary, and samples from it (3.3, 4.3.3, 5.4)."""

import numpy as np
from numpy.random import Generator

from outsole.engine.arrays import Array
from outsole.engine.thesis import appearance, tree
from outsole.engine.thesis.bases import TURNS
from outsole.engine.thesis.model import TreeModel
from outsole.engine.thesis.tree import STEP_PX, Tree


def _draw(model: TreeModel, leaves: Array, places: Array, amplitudes: Array, shape: tuple[int, ...]) -> Array:
    """The sum of the leaves' filters. A Gabor pair's energy is shared equally by its two halves."""
    filters = model.bank.filters.real + model.bank.filters.imag
    side = filters.shape[2]
    canvas = np.zeros(np.add(shape, side - 1), np.float32)
    corners = np.rint(places).astype(int) + np.array(shape) // 2
    for (kind, turn), (y, x), amplitude in zip(leaves, corners, amplitudes, strict=True):
        if 0 <= y < shape[0] and 0 <= x < shape[1]:
            canvas[y : y + side, x : x + side] += amplitude * filters[kind, turn % model.bank.orientations]
    return canvas[side // 2 :, side // 2 :][: shape[0], : shape[1]]


def reconstruction(model: TreeModel, nodes: Tree, shape: tuple[int, ...]) -> Array:
    """Every leaf in its place, at equal strength, as float32 about 0."""
    return _draw(model, nodes.leaves, nodes.leaf_place, np.ones(len(nodes.leaves)), shape)


def dictionary(model: TreeModel, structure: Array) -> dict[int, Array]:
    """A picture of each element that the tree uses, by its number."""
    children, starts = tree.unpack(structure)
    pictures = {}
    for element in np.unique(model.unfold(structure).element).tolist():
        root = np.array([[model.bank.kinds + element, 0, 0, 0]])
        alone = tree.unfold(
            np.vstack([children[: starts[-2]], root]), np.r_[starts[:-1], starts[-2] + 1], model.bank.kinds
        )
        side = 2 * int(np.abs(alone.leaf_place).max()) + 11
        pictures[element] = reconstruction(model, alone, (side, side))
    return pictures


def sample(model: TreeModel, nodes: Tree, shape: tuple[int, ...], rng: Generator) -> Array:
    """One image drawn from the model: every move, occlusion state and coefficient at random."""
    params, count = model.params, len(nodes.leaves)
    reach, occludable = tree.freedom(nodes, params.part_reach_px, params.occlusion_layer)
    moves = STEP_PX * rng.integers(-reach[:, None], reach[:, None] + 1, (len(reach), 2))
    hidden = occludable & (rng.random(len(reach)) < 0.5)
    for node in np.flatnonzero(nodes.parent >= 0):
        moves[node] += moves[nodes.parent[node]]
        hidden[node] |= hidden[nodes.parent[node]]
    owner = np.repeat(np.arange(len(reach)), np.diff(nodes.first_leaf))
    places = nodes.leaf_place + moves[owner] + rng.integers(-params.leaf_reach_px, params.leaf_reach_px + 1, (count, 2))
    turns = round(params.leaf_reach_deg * TURNS / 360)
    leaves = nodes.leaves + np.c_[np.zeros(count, int), rng.integers(-turns, turns + 1, count)]

    levels = appearance.feature_levels(params)
    foreground = model.background * np.exp(params.weight * levels)
    occluded = rng.random(count) < 0.5 if params.occlusion_layer == 1 else hidden[owner]
    values = np.where(occluded, *(rng.choice(levels, count, p=p / p.sum()) for p in (model.background, foreground)))
    return _draw(model, leaves, places, appearance.amplitudes_of(params, values), shape)

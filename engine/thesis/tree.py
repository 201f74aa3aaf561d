"""A reference's tree. It is stored as its dictionary of elements, and unfolded for matching.

An element is an (n, 4) integer array with one row for each child: the child's element, its turn, and its
(row, column) offset in pixels. The first elements are the basis's kinds; the last is the root.
"""

from typing import NamedTuple

import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.kernels import kernel
from outsole.engine.thesis.bases import TURNS

#: Shifts and moves above the leaves are multiples of this.
STEP_PX = 2


class Tree(NamedTuple):
    """Nodes below the root, parents first, so that each child of the root starts a run that is its subtree."""

    parent: Array  #: int64; -1 for a child of the root
    layer: Array  #: int64: 2 for a node of leaves, 3 for a node of those, and so on
    element: Array  #: int64
    place: Array  #: (nodes, 2) float64, in pixels from the reference's centre
    first_leaf: Array  #: (nodes + 1,) int64: node n has leaves first_leaf[n] until first_leaf[n + 1]
    leaves: Array  #: (leaves, 2) int64: kind and turn
    leaf_place: Array  #: (leaves, 2) float64


def pack(elements: list[Array]) -> Array:
    """The elements above the basis as bytes: int16 rows of the element's number and one child."""
    rows = [np.c_[np.full(len(children), number), children] for number, children in enumerate(elements)]
    return np.concatenate(rows).astype("<i2").view(np.uint8).ravel()


def unpack(structure: Array) -> tuple[Array, Array]:
    """All the elements' children, and where each element's begin."""
    rows = structure.view("<i2").reshape(-1, 5).astype(np.int64)
    return np.ascontiguousarray(rows[:, 1:]), np.searchsorted(rows[:, 0], np.arange(rows[-1, 0] + 2))


@kernel
def unfold(children: Array, starts: Array, kinds: int) -> Tree:
    """The tree below the last element. Each element must have only leaves, or only other elements."""
    layers, nodes, leaves = np.full(len(starts) - 1, 2), np.ones(len(starts) - 1, np.int64), np.diff(starts)
    for element in range(len(layers)):
        own = children[starts[element] : starts[element + 1], 0] - kinds
        if own[0] >= 0:
            layers[element], nodes[element] = layers[own].max() + 1, nodes[own].sum() + 1
            leaves[element] = leaves[own].sum()
    count = nodes[-1] - 1
    parent, element_of, first_leaf = np.empty(count, np.int64), np.empty(count, np.int64), np.zeros(count + 1, np.int64)
    place, kind_turn, leaf_place = np.empty((count, 2)), np.empty((leaves[-1], 2), np.int64), np.empty((leaves[-1], 2))

    pending, node, leaf = [(-1, len(layers) - 1, 0, 0.0, 0.0)], -1, 0
    while pending:
        above, element, turn, y, x = pending.pop()
        if node >= 0:
            parent[node], element_of[node], place[node, 0], place[node, 1] = above, element, y, x
        cos, sin = np.cos(2 * np.pi * turn / TURNS), np.sin(2 * np.pi * turn / TURNS)
        for k in range(starts[element], starts[element + 1]):
            child, own_turn, dy, dx = children[k, 0], children[k, 1], children[k, 2], children[k, 3]
            down, across = y + cos * dy - sin * dx, x + sin * dy + cos * dx
            if child >= kinds:
                pending.append((node, child - kinds, (turn + own_turn) % TURNS, down, across))
            else:
                kind_turn[leaf, 0], kind_turn[leaf, 1] = child, (turn + own_turn) % TURNS
                leaf_place[leaf, 0], leaf_place[leaf, 1] = down, across
                leaf += 1
        node += 1
        first_leaf[node] = leaf
    return Tree(parent, layers[element_of], element_of, place, first_leaf, kind_turn, leaf_place)


def freedom(tree: Tree, reach_px: int, occlusion_layer: int) -> tuple[Array, Array]:
    """Each node's reach in steps, and whether it may be occluded (5.5.3, 5.5.4).

    Reach grows linearly with the layer. The top of a shallow subtree takes what its missing layers would
    have had, so that every leaf can move equally far, and stands in for them in occlusion too.
    """
    shares = np.cumsum(np.r_[0, np.arange(tree.layer.max())])
    reach_below = np.rint(reach_px // STEP_PX * shares / shares[-1]).astype(np.int64)
    is_top = tree.parent < 0
    reach = np.where(is_top, reach_below[-1], reach_below[tree.layer]) - reach_below[tree.layer - 1]
    return reach, (tree.layer == occlusion_layer) | (is_top & (tree.layer < occlusion_layer))

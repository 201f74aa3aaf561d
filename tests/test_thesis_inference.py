import itertools

import numpy as np
import oracle
import pytest

from outsole.engine.thesis import summax, tree
from outsole.engine.thesis.tree import STEP_PX

#: Elements above two kinds of leaf, as lists of child elements; None is a part of a few leaves.
SHAPES = {
    "two layers": [None, None, [2, 3, 2]],
    "three layers": [None, None, [2, 3], [4]],
    "mixed depths": [None, [2], [3, 2]],
    "four layers": [None, [2], [3], [4]],
}


def random_case(seed, shape):
    rng = np.random.default_rng(seed)
    elements = []
    for children in SHAPES[shape]:
        children = children if children else rng.integers(2, size=rng.integers(1, 11))
        elements.append(np.c_[children, rng.integers(32, size=len(children)), rng.integers(-6, 7, (len(children), 2))])
    nodes = tree.unfold(*tree.unpack(tree.pack(elements)), 2)
    count = len(nodes.parent)
    placed = summax.Placed(
        channel=nodes.leaves[:, 0].copy(),
        pixel=np.rint(nodes.leaf_place + 9).astype(np.int64),
        reach=rng.permutation([2 if seed % 4 == 0 else 1, 1, seed % 4 % 2]),
        occludable=rng.random(count) < 0.6,
    )
    plain = [
        {
            "parent": nodes.parent[n],
            "reach": placed.reach[n],
            "occludable": int(placed.occludable[n]),
            "leaves": np.c_[placed.channel, placed.pixel][nodes.first_leaf[n] : nodes.first_leaf[n + 1]].tolist(),
        }
        for n in range(count)
    ]
    return rng, rng.integers(-16, 12, (2, 19, 22), np.int8), nodes, placed, plain


def laid_out(evidence):
    maps = summax.lay_out(evidence)
    maps.flags.writeable = False
    return maps


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(8))
def test_matcher_equals_enumeration(seed, shape):
    rng, evidence, nodes, placed, plain = random_case(seed, shape)
    tops, stride = np.flatnonzero(nodes.parent < 0), 1 + seed % 2
    nudges = rng.integers(-2, 3, (len(tops), 2, 2))
    top, left = rng.integers(-7, 5, 2)
    expected = {}
    for pose, row, column in itertools.product(range(2), range(3), range(3)):
        shift = (top + stride * row, left + stride * column)
        anchors = dict(zip(tops, nudges[:, pose] + shift, strict=True))
        expected[pose, *shift] = oracle.enumerate_tree(evidence, plain, anchors, STEP_PX)

    score, *where = summax.best_shift(laid_out(evidence), nodes, placed, nudges, np.array([top, left, 3, 3]), stride)
    assert score == max(expected.values())
    assert tuple(where) == max(expected, key=expected.get)

    # The interpretation is one of the enumerated states, and has that score.
    states = summax.backtrack(laid_out(evidence), nodes, placed, nudges[:, where[0]] + where[1:])
    frozen = [node | {"parent": -1, "reach": 0, "occludable": 0} for node in plain]
    anchors = {n: tuple(state[:2]) if state[3] else None for n, state in enumerate(states)}
    assert oracle.enumerate_tree(evidence, frozen, anchors, STEP_PX) == score
    for n, above in enumerate(nodes.parent):
        origin = states[above, :2] if above >= 0 else nudges[tops.tolist().index(n), where[0]] + where[1:]
        assert np.abs(states[n, :2] - origin).max() <= placed.reach[n]


def test_a_wide_window_far_beyond_the_probe_equals_its_single_shifts():
    _, evidence, nodes, placed, _ = random_case(1, "mixed depths")
    nudges, maps = np.zeros((2, 1, 2), np.int64), laid_out(np.abs(evidence) // 2)
    single = [
        summax.best_shift(maps, nodes, placed, nudges, np.array([y, x, 1, 1]), 1)
        for y, x in itertools.product(range(-20, 20), repeat=2)
    ]
    whole = summax.best_shift(maps, nodes, placed, nudges, np.array([-200, -200, 400, 400]), 1)
    assert whole == max(single, key=lambda found: found[0])


def test_thousands_of_leaves_do_not_overflow():
    part, root = np.zeros((20, 4), int), np.tile([1, 0, 0, 0], (300, 1))
    nodes = tree.unfold(*tree.unpack(tree.pack([part, root])), 1)
    placed = summax.Placed(np.zeros(6000, np.int64), np.zeros((6000, 2), np.int64), *tree.freedom(nodes, 0, 0))
    maps, nudges = laid_out(np.full((1, 4, 4), 15, np.int8)), np.zeros((300, 1, 2), np.int64)
    assert summax.best_shift(maps, nodes, placed, nudges, np.array([0, 0, 1, 1]), 1)[0] == 90_000


def test_unfolding_turns_and_shifts_children():
    part, pair, root = np.array([[0, 1, 0, 3]]), np.array([[1, 8, 10, 0]]), np.array([[2, 8, 100, 200]])
    nodes = tree.unfold(*tree.unpack(tree.pack([part, pair, root])), 1)
    np.testing.assert_allclose(nodes.place, [[100, 200], [100, 210]], atol=1e-9)
    np.testing.assert_allclose(nodes.leaf_place, [[100, 207]], atol=1e-9)
    assert nodes.leaves.tolist() == [[0, 17]]
    assert nodes.layer.tolist() == [3, 2]


def test_reach_grows_with_the_layer_and_every_leaf_moves_equally_far():
    elements = [np.array([[child, 0, 0, 0] for child in children]) for children in ([0], [1], [2], [1, 3])]
    nodes = tree.unfold(*tree.unpack(tree.pack(elements)), 1)
    reach, occludable = tree.freedom(nodes, 12, 3)
    assert list(zip(nodes.layer, nodes.parent, reach, occludable, strict=True)) == [
        (4, -1, 3, False),
        (3, 0, 2, True),
        (2, 1, 1, False),
        (2, -1, 6, True),
    ]

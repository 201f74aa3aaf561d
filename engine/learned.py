"""The default model: the learned basis, the shared dictionary, the pooled scan and the exact match."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, ClassVar

import numpy as np

from outsole.engine import blocks, parts, reference, symmetry
from outsole.engine.arrays import Array
from outsole.engine.basis import Basis
from outsole.engine.contract import PART, Encoding, Match
from outsole.engine.dictionary import PART_PX, Dictionary, move_table
from outsole.engine.errors import InputError
from outsole.engine.geometry import PX_PER_CM, Pose, similarity, size_weight
from outsole.engine.params import Params
from outsole.engine.probe import Probe, prepare
from outsole.engine.scan import Codes, scan
from outsole.engine.threads import parallel

#: A part is shown as found above this score. About half of a wrong sole's parts score above 0 by chance.
FOUND_NATS = 1.0
#: A hint packs these four bit fields. They sort by score first, so the larger hint is the better.
FIELD_BITS = 12
FIELD_ZERO = 1 << (FIELD_BITS - 1)


def _hints(best: Array, table: int) -> Array:
    score, down, across = best.astype(np.int64).T
    return ((score << FIELD_BITS | table) << FIELD_BITS | down + FIELD_ZERO) << FIELD_BITS | across + FIELD_ZERO


def _hinted_pose(probe: Probe, packed: Array, hint: int) -> Array:
    table, down, across = (hint >> FIELD_BITS * k & (1 << FIELD_BITS) - 1 for k in (2, 1, 0))
    table, g = divmod(table, symmetry.SYMMETRIES)
    linear = probe.linear.reshape(-1, 2, 2)[table] @ symmetry.matrix(g).T
    nodes = np.array(probe.tables[table].shape[1:][:: -1 if g % 2 else 1])
    shift = (np.array([down, across]) - FIELD_ZERO - nodes / 2) * PART_PX + np.array(
        packed.shape[:2]
    ) * blocks.BLOCK_PX / 2
    return np.column_stack([linear, linear @ shift])


class LearnedModel:
    kind: ClassVar[str] = "learned"
    has_scan: ClassVar[bool] = True

    def __init__(self, arrays: Mapping[str, Array], settings: Mapping[str, Any]) -> None:
        self._arrays, self.params = dict(arrays), Params(**settings)
        params = self.params
        self.basis = Basis(self._arrays, params)
        self.dictionary = Dictionary(arrays["atoms"], arrays["prior"], params)
        self._changes = np.array([similarity(a, s) for a in params.refine_angles_deg for s in params.refine_sizes])
        self._tree = parts.Tree(
            np.array(arrays["part_llr"], np.float32),
            params.part_reach_cells,
            params.part_cost_nats,
            params.region_reach_cells,
            params.region_cost_nats,
        )

    def arrays(self) -> dict[str, Array]:
        return self._arrays

    def settings(self) -> dict[str, Any]:
        return asdict(self.params)

    def encode(self, image: Array) -> Encoding:
        cells = reference.measure(self.basis, image)
        codes = self.dictionary.encode(cells)
        if (codes < 0).all():
            raise InputError("it shows no tread pattern. Use a clearer impression.")
        return Encoding(codes, reference.pack(cells))

    def prepare(self, image: Array, area: Array | None, upright: bool) -> Probe:
        return prepare(self.basis, self.dictionary, self.params, image, area, upright)

    def scan(self, probe: Probe, codes: Codes) -> tuple[Array, Array]:
        """The hints are each impression's best two orientations, each at its best size and shift."""
        angles, sizes = probe.linear.shape[:2]

        def at_best_size(orientation: int) -> Array:
            g, angle = divmod(orientation, angles)
            best = np.full(len(codes.shapes), np.iinfo(np.int64).min)
            for table in range(angle * sizes, (angle + 1) * sizes):
                found = scan(move_table(probe.tables[table], g) if g else probe.tables[table], codes)
                np.maximum(best, _hints(found, table * symmetry.SYMMETRIES + g), out=best)
            return best

        first = second = np.full(len(codes.shapes), np.iinfo(np.int64).min)
        for hints in parallel(at_best_size, range(probe.symmetries * angles)):
            first, second = np.maximum(first, hints), np.maximum(second, np.minimum(first, hints))
        return first >> 3 * FIELD_BITS, np.stack([first, second], 1)

    def _fit(self, probe: Probe, packed: Array, hint: int) -> tuple[float, Array, Array, int]:
        pose = blocks.refine_pose(packed, probe.views, _hinted_pose(probe, packed, hint), self._changes)
        view, products, energy, seen = blocks.block_maps(packed, probe.views, pose, self.params.reach_cells)
        correlation, on_probe = parts.part_maps(products, energy, seen)
        score, placed = parts.interpret(correlation, on_probe, self._tree)
        return score * size_weight(pose), placed, pose, view

    def best_fit(self, probe: Probe, packed: Array, hints: Array) -> tuple[float, Array, Array, int]:
        """The score, the parts as `parts.interpret` placed them, the pose and its view."""
        return max((self._fit(probe, packed, hint) for hint in hints.tolist()), key=lambda fit: fit[0])

    def score(self, probe: Probe, structure: Array, hints: Array) -> float:
        return self.best_fit(probe, reference.packed_blocks(structure), hints)[0]

    def match(self, probe: Probe, structure: Array, hints: Array) -> Match:
        packed = reference.packed_blocks(structure)
        score, placed, pose, view = self.best_fit(probe, packed, hints)
        centres = (placed[:, :2] + 1 - np.array(packed.shape[:2]) / 2) * blocks.BLOCK_PX
        moves = placed[:, 2:4] @ np.linalg.inv(probe.views.to_cells[view]).T
        evidence = np.empty(len(placed), PART)
        evidence["reference_cm"] = centres / PX_PER_CM
        evidence["probe_cm"] = (centres @ pose[:, :2].T + pose[:, 2] + moves) / PX_PER_CM
        evidence["score"], evidence["found"] = placed[:, 5] * size_weight(pose), placed[:, 5] > FOUND_NATS
        if evidence["found"].any():
            pose[:, 2] += moves[evidence["found"]].mean(0)
        return Match(score, Pose.from_affine(pose), evidence)

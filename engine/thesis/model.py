"""The thesis's models behind the contract of every model. They have no scan, so every search is exhaustive."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.contract import PART, Encoding, Match
from outsole.engine.errors import InputError
from outsole.engine.geometry import PX_PER_CM, Pose, similarity
from outsole.engine.scan import Codes
from outsole.engine.thesis import appearance, summax, tree
from outsole.engine.thesis.bases import TURNS, bank
from outsole.engine.thesis.presets import TreeParams
from outsole.engine.thesis.structure import learn_elements
from outsole.engine.thesis.tree import STEP_PX, Tree

#: How far, along and across the sole, the smaller of probe and reference may stick out of the larger.
OVERHANG_PX = np.array([40, 14])
#: A sole is about this much longer and wider than the spread of its nodes.
MARGIN_PX = 16


def _window(corners: Array, linear: Array, shape: tuple[int, ...], stride: int) -> Array:
    """The shifts to try, as `summax.best_shift` takes them, for a tree whose nodes lie within `corners`."""
    sideways = abs(linear[0, 1]) > abs(linear[0, 0])
    seen = np.array(shape[::-1] if sideways else shape) / np.hypot(*linear[0])
    slack = np.abs(corners[1] - corners[0] + MARGIN_PX - seen) / 2 + OVERHANG_PX
    half = np.ceil(np.abs(linear) @ slack / (stride * STEP_PX))
    middle = np.rint(-linear @ corners.mean(0) / STEP_PX)
    return np.concatenate([middle - stride * half, 2 * half + 1]).astype(np.int64)


@dataclass(frozen=True)
class TreeProbe:
    evidence: Array  #: from `summax.lay_out`
    shape: tuple[int, ...]
    upright: bool

    def __post_init__(self) -> None:
        # As from Ray, so that the kernels are compiled once.
        self.evidence.flags.writeable = False


class TreeModel:
    kind: ClassVar[str] = "tree"
    has_scan: ClassVar[bool] = False

    def __init__(self, arrays: Mapping[str, Array], settings: Mapping[str, Any]) -> None:
        self.background, self.params = arrays["background"], TreeParams(**settings)
        params = self.params
        self.bank = bank(params.basis)
        self._log_z = appearance.log_normaliser(params, self.background)
        lowest = 0 if params.occlusion_layer == 1 else self._log_z
        #: Nats for each unit of evidence, such that all of it lies in [-16, 15].
        self.unit_nats = max(lowest / 16, (params.weight * params.saturation - self._log_z) / 15)
        self._fine = np.array([similarity(a, s) for a in params.fine_angles_deg for s in params.fine_sizes])
        self.size_range = params.size * min(params.fine_sizes), params.size * max(params.fine_sizes)

    @classmethod
    def create(cls, params: TreeParams, pictures: Iterable[Array]) -> Self:
        """A model whose background is learned from these shoe prints."""
        return cls({"background": appearance.learn_background(params, pictures)}, asdict(params))

    def arrays(self) -> dict[str, Array]:
        return {"background": self.background}

    def settings(self) -> dict[str, Any]:
        return asdict(self.params)

    def encode(self, image: Array) -> Encoding:
        elements = learn_elements(self.params, image)
        if not all(map(len, elements)):
            raise InputError("it shows no tread pattern. Use a clearer impression.")
        return Encoding(np.full((1, 1), -1, np.int16), tree.pack(elements))

    def learn(self, pictures: Sequence[Array], encodings: Sequence[Encoding]) -> list[Encoding]:
        """The thesis's nodes have one appearance, so each impression stands alone."""
        return list(encodings)

    def unfold(self, structure: Array) -> Tree:
        return tree.unfold(*tree.unpack(structure), self.bank.kinds)

    def prepare(self, image: Array, area: Array | None, upright: bool, gallery: int = 0) -> TreeProbe:
        params = self.params
        llr = params.weight * appearance.features(params, appearance.responses(params, image, area)) - self._log_z
        levels = np.rint(llr / self.unit_nats).clip(0 if params.occlusion_layer == 1 else -16, 15).astype(np.int16)
        levels = appearance.perturbed(params, levels, params.leaf_reach_px, params.leaf_reach_deg)
        return TreeProbe(summax.lay_out(levels if area is None else levels * area), image.shape, upright)

    def scan(self, probe: TreeProbe, codes: Codes) -> tuple[Array, Array]:
        return np.zeros(len(codes.shapes), np.int64), np.zeros((len(codes.shapes), 0), np.int64)

    def _placements(self, probe: TreeProbe, nodes: Tree) -> Iterator[tuple[Array, summax.Placed]]:
        """The tree at every coarse pose, in each polarity that the basis can tell apart."""
        params, filters = self.params, self.bank
        reach, occludable = tree.freedom(nodes, params.part_reach_px, params.occlusion_layer)
        step = params.angle_step_deg
        angles = params.upright_angles_deg if probe.upright else np.arange(step / 2 - 180, 180, step)
        kinds, turns = nodes.leaves.T
        for side, angle in product((1,) if probe.upright else (1, -1), angles):
            linear = similarity(angle, params.size) * [1, side]
            pixel = np.rint(nodes.leaf_place @ linear.T + np.array(probe.shape) // 2).astype(np.int64)
            orientation = (side * turns + round(angle * TURNS / 360)) % filters.orientations
            for seen in (kinds,) if filters.is_energy else (kinds, filters.inverted[kinds]):
                yield linear, summax.Placed(seen * filters.orientations + orientation, pixel, reach, occludable)

    def _best_fit(self, probe: TreeProbe, nodes: Tree) -> tuple[Any, ...]:
        fits = []
        children, corners = nodes.place[nodes.parent < 0], np.array([nodes.place.min(0), nodes.place.max(0)])
        # Parts that can move cover the gaps between every second shift of the root.
        stride = 2 if self.params.part_reach_px else 1
        for linear, placed in self._placements(probe, nodes):
            nudges = np.rint(children @ ((self._fine - np.eye(2)) @ linear).reshape(-1, 2).T / STEP_PX)
            nudges = nudges.astype(np.int64).reshape(len(children), -1, 2)
            window = _window(corners, linear, probe.shape, stride)
            fits.append(
                (summax.best_shift(probe.evidence, nodes, placed, nudges, window, stride), linear, placed, nudges)
            )
        return max(fits, key=lambda fit: fit[0][0])

    def score(self, probe: TreeProbe, structure: Array, hints: Array) -> float:
        return self._best_fit(probe, self.unfold(structure))[0][0] * self.unit_nats

    glance = score

    def by_chance(self, probe: TreeProbe, scores: Array, references: int) -> None:
        """These models' scores are not calibrated."""

    def match(self, probe: TreeProbe, structure: Array, hints: Array) -> Match:
        nodes = self.unfold(structure)
        (score, fine, *shift), linear, placed, nudges = self._best_fit(probe, nodes)
        states = summax.backtrack(probe.evidence, nodes, placed, nudges[:, fine] + shift)
        landed = nodes.place @ linear.T + STEP_PX * states[:, :2]
        shown = (nodes.layer == 2) & ((states[:, 2] != 0) | (np.abs(landed) <= np.array(probe.shape) / 2).all(1))
        parts = np.empty(shown.sum(), PART)
        parts["reference_cm"], parts["probe_cm"] = nodes.place[shown] / PX_PER_CM, landed[shown] / PX_PER_CM
        parts["score"] = states[shown, 2] * self.unit_nats
        parts["found"], parts["appearance"] = parts["score"] > 0, 1
        pose = Pose.from_affine(np.column_stack([self._fine[fine] @ linear, STEP_PX * np.array(shift)]))
        return Match(score * self.unit_nats, pose, parts)

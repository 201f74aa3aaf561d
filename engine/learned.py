"""The default model: the learned basis, the shared dictionary, the pooled scan and the exact match."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from outsole.engine import fit, hierarchy, parts, reference
from outsole.engine.arrays import Array
from outsole.engine.basis import Basis
from outsole.engine.blocks import BLOCK_PX, REACH, nearest_view
from outsole.engine.chance import by_chance
from outsole.engine.contract import PART, Encoding, Match
from outsole.engine.dictionary import Dictionary
from outsole.engine.errors import InputError
from outsole.engine.geometry import PX_PER_CM, Pose, followed, similarity
from outsole.engine.hints import best_hints, fields, frame_hints, sieve
from outsole.engine.params import Params
from outsole.engine.probe import Probe, prepare
from outsole.engine.scan import BLANK, Codes
from outsole.engine.threads import parallel

#: A part is shown as found above this score. About half of a wrong sole's parts score above 0 by chance.
FOUND_NATS = 1.0
#: A smaller gallery cannot show what is usual for a probe, so the generated soles in the model help.
FEW_REFERENCES = 100


def _score(probe: Probe, structure: Array, hints: Array, rules: fit.Rules) -> float:
    tried = np.array(hints[: probe.hints])
    return fit.best_fit(*reference.layers(structure), tried, probe.views, probe.frames, rules)[0]


class LearnedModel:
    kind: ClassVar[str] = "learned"
    has_scan: ClassVar[bool] = True

    def __init__(self, arrays: Mapping[str, Array], settings: Mapping[str, Any]) -> None:
        self._arrays, self.params = dict(arrays), Params(**settings)
        params = self.params
        self.basis = Basis(self._arrays)
        self.dictionary = Dictionary(self._arrays["atoms"], self._arrays["prior"], params)
        changes = [similarity(a, s)[:, 0] for a in params.refine_angles_deg for s in params.refine_sizes]
        tree = parts.Tree(
            params.part_slope,
            params.part_offset_nats,
            params.part_convexity,
            params.part_cost_nats,
            params.region_cost_nats,
        )
        common, new = (tree._replace(slope=slope, offset=nats) for slope, nats in (params.common_odds, params.new_odds))
        self._rules = fit.Rules(
            np.ascontiguousarray(np.transpose(changes), np.float32),
            (tree, common, new),
            params.size_spread,
            params.appearances_cost_nats,
            glance=False,
        )
        part_cost, region_cost = params.glance_costs_nats
        coarse = tree._replace(part_cost=part_cost, region_cost=region_cost)
        self._glancing = self._rules._replace(trees=(coarse, common, new), glance=True)
        self.size_range = min(params.sizes) * min(params.refine_sizes), max(params.sizes) * max(params.refine_sizes)

    def arrays(self) -> dict[str, Array]:
        return self._arrays

    def settings(self) -> dict[str, Any]:
        return asdict(self.params)

    @cached_property
    def _covariance(self) -> tuple[Array, float]:
        return reference.part_covariance(self._arrays["lags"])

    @cached_property
    def _decoys(self) -> Codes:
        return Codes.pack([reference.codes_of(structure) for structure in self._arrays["decoys"]])

    def encode(self, image: Array) -> Encoding:
        return self._encoded(reference.measure(self.basis, image))

    def _encoded(self, cells: Array) -> Encoding:
        codes = self.dictionary.encode(cells)
        if (codes == BLANK).all():
            raise InputError("it shows no tread pattern. Use a clearer impression.")
        return Encoding(codes, reference.pack(cells, codes, self._covariance))

    def _aligned(self, structure: Array, picture: Array) -> Match | None:
        """How a reference lies on a further impression, at any angle and mirrored or not, if it fits beyond chance."""
        codes, fits = Codes.pack([reference.codes_of(reference.layers(structure)[0][0])]), []
        # Among all orientations, the scan can lose a faint print that stands upright.
        for upright in (True, False):
            probe = self.prepare(picture, None, upright)
            fits.append((self.match(probe, structure, self.scan(probe, codes)[1][0]), probe))
        match, probe = max(fits, key=lambda pair: pair[0].score)
        return match if self.by_chance(probe, np.array([match.score]), 1)[0] < self.params.aligned_below else None

    def _grown(self, first: Array, cells: Array, views: Mapping[int, Array]) -> Array:
        """The structure of the `first` impression, which has these `cells`, with what the `views` add."""
        further = {
            name: reference.pack(own, self.dictionary.encode(own), self._covariance, having)
            for name, own, having in hierarchy.appearances(cells, views, self.params)
        }
        return reference.stack(first, further)

    def learn(self, pictures: Sequence[Array], encodings: Sequence[Encoding]) -> list[Encoding]:
        cells, learned, views = reference.measure(self.basis, pictures[0]), list(encodings), {}
        for n, picture in enumerate(pictures[1:], 1):
            if not (match := self._aligned(learned[0].structure, picture)):
                continue
            own = reference.measure(self.basis, picture)
            if (sole := hierarchy.on_sole(picture, pictures[0], match, own.shape[:2])) is not None:
                learned[n] = self._encoded(own * sole[..., None])
            if not any(hierarchy.is_copy(picture, earlier) for earlier in pictures[:n]):
                views[n + 1] = hierarchy.view_of(self.basis, picture, match, cells.shape[:2])
                learned[0] = learned[0]._replace(structure=self._grown(encodings[0].structure, cells, views))
        doubt = self.params.whole_look_doubt
        return [learned[0], *(own._replace(structure=reference.doubted(own.structure, doubt)) for own in learned[1:])]

    def prepare(self, image: Array, area: Array | None, upright: bool, gallery: int = 0) -> Probe:
        probe = prepare(self.basis, self.dictionary, self.params, image, area, upright)
        rough = sieve(probe.tables, len(probe.frames), self.dictionary.prior, self._decoys, gallery)
        return replace(probe, rough=rough)

    def scan(self, probe: Probe, codes: Codes) -> tuple[Array, Array]:
        shape = len(probe.frames) // len(self.params.sizes), len(self.params.sizes)
        hints = best_hints(probe.tables, probe.rough, shape, probe.hints + 1, codes)
        return fields(hints[:, 0])[0], hints

    def glance(self, probe: Probe, structure: Array, hints: Array) -> float:
        return _score(probe, structure, hints, self._glancing)

    def score(self, probe: Probe, structure: Array, hints: Array) -> float:
        return _score(probe, structure, hints, self._rules)

    def by_chance(self, probe: Probe, scores: Array, references: int) -> Array:
        rivals, drawn = scores, references
        if references < FEW_REFERENCES:
            pairs = zip(self._arrays["decoys"], self.scan(probe, self._decoys)[1], strict=True)
            decoys = list(parallel(lambda pair: self.score(probe, *pair), pairs))
            rivals, drawn = np.append(scores, decoys), references + len(decoys)
        return by_chance(scores, rivals, drawn, references, self.params.chance_exponent, self.params.chance_offset_nats)

    def match(self, probe: Probe, structure: Array, hints: Array) -> Match:
        (layers, names), sizes = reference.layers(structure), len(self.params.sizes)
        codes = Codes.pack([reference.codes_of(layer) for layer in layers[:2]])
        shifts = (
            frame_hints(probe.tables, frame, codes.grids, codes.starts(), codes.shapes, 1, self.params.close_shifts)
            for frame in sorted({*(fields(hints)[1] // sizes * sizes + sizes // 2).tolist()})
        )
        hints, trees = np.concatenate([hints, *shifts], None), self._rules.trees
        score, pose, count = fit.best_fit(layers, names, hints, probe.views, probe.frames, self._rules)
        numbers, best, chosen = fit.best_appearances(layers[:count], names, probe.views, pose, self._rules)
        maps = parts.sum_maps(numbers, best, tuple(side - 1 for side in structure[:2].tolist()), trees[0])
        cells, scores = parts.backtrack(maps, trees[0])
        centres = (maps[0][:, :2] + 1 - structure[:2] / 2) * BLOCK_PX
        moves = cells @ np.linalg.inv(probe.views.to_cells[nearest_view(probe.views, pose)]).T
        pose[:, 2] += probe.centre
        evidence = np.empty(len(scores), PART)
        evidence["reference_cm"] = centres / PX_PER_CM
        placed = centres @ pose[:, :2].T + pose[:, 2]
        evidence["probe_cm"] = (placed + moves) / PX_PER_CM
        evidence["score"] = scores * fit.size_weight(pose, self.params.size_spread)
        evidence["appearance"] = chosen[numbers, *(cells + REACH).T] if count > 1 else 1
        evidence["found"] = found = scores > FOUND_NATS
        if found.any():
            pose = followed(pose, placed[found], moves[found])
        return Match(score, Pose.from_affine(pose), evidence)

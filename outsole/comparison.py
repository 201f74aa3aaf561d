"""One reference laid on a print: what the page, the pictures and the reports all show."""

from base64 import b64encode
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath
from typing import Any

import cv2
import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.contract import COMMON
from outsole.engine.contrast import normalise
from outsole.engine.geometry import PX_PER_CM, bend, resample
from outsole.index_builder import kinds
from outsole.index_builder.catalogue import Record
from outsole.index_builder.decoding import Upload
from outsole.index_builder.probes import Print
from outsole.index_builder.sources import canonical_id
from outsole.results import Hit, SearchResult
from outsole.search import Searcher

FOUND, NOT_FOUND = "#00a86b", "#e4572e"
#: The reference's colour in an overlay, and its opacity.
INK, INK_OPACITY = (0, 110, 255), 0.5
#: A part's movement bends the reference this far around it.
BEND_PX = 30
#: A weaker correlation of the two pictures, where parts were found, does not tell their polarity.
LEAST_CORRELATION = 0.05
KIND_NOTES = {
    kinds.PHOTOGRAPH: "The reference is a photograph of a sole. Searches of photographs have not been validated.",
    kinds.SCENE: "The reference is itself a print from a scene.",
}


@dataclass(frozen=True)
class Comparison:
    """The pictures are (H, W) uint8 at 20 px/cm, on one canvas that holds both the print and the reference."""

    hit: Hit
    record: Record  #: where the impression that is shown came from
    title: str
    probe: Array  #: faded where it was not searched
    reference: Array  #: mirrored, scaled, turned and shifted, and no more
    deformed: Array  #: also bent, so that each part that was found lies where it was found
    places: Array  #: (n, 2): the row and column of each of the hit's parts
    inverted: bool | None  #: whether the print is light where the reference is dark; None if that is unclear
    statements: tuple[str, ...]

    def marks(self) -> list[str]:
        """For each part that was found by another appearance than is shown: that impression's number, or "c"."""
        return [
            "" if not found or name == self.hit.impression else "c" if name == COMMON else str(name)
            for found, name in self.hit.parts[["found", "appearance"]].tolist()
        ]

    def layers(self) -> dict[str, Any]:
        """For a page to draw."""
        pictures = {"probe": self.probe, "reference": self.reference, "deformed": self.deformed}
        return {
            **{name: data_url(picture) for name, picture in pictures.items()},
            "height": len(self.probe),
            "width": self.probe.shape[1],
            "ppcm": PX_PER_CM,
            "parts": [
                {"x": round(x, 1), "y": round(y, 1), "found": found, "appearance": mark}
                for (y, x), found, mark in zip(
                    self.places.tolist(), self.hit.parts["found"].tolist(), self.marks(), strict=True
                )
            ],
            "inverted": self.inverted,
            "title": self.title,
            "statements": self.statements,
        }


def data_url(picture: Array) -> str:
    return f"data:image/png;base64,{b64encode(Upload.of('', picture).data).decode()}"


def overlay(probe: Array, reference: Array) -> Array:
    """(H, W, 3) uint8: the reference's ink in colour on the print."""
    ink = INK_OPACITY * (1 - reference[..., None] / 255)
    return np.rint(probe[..., None] * (1 - ink) + np.array(INK) * ink).astype(np.uint8)


def faded(seen: Print) -> Array:
    return seen.picture if seen.area is None else np.where(seen.area, seen.picture, 205 + seen.picture // 6)


def _bent(reference: Array, places: Array, moves: Array) -> Array:
    sources = np.moveaxis(np.indices(reference.shape), 0, 2) - bend(reference.shape, places, moves, BEND_PX, 0.05)
    return cv2.remap(reference, sources[..., ::-1].astype(np.float32), None, cv2.INTER_CUBIC, borderValue=(255,))


def _inverted(probe: Array, reference: Array, places: Array) -> bool | None:
    near = np.zeros(probe.shape, np.uint8)
    for y, x in np.rint(places).astype(int).tolist():
        cv2.circle(near, (x, y), BEND_PX // 2, (1,), -1)
    first, second = (normalise(picture / np.float32(255))[near > 0] for picture in (probe, reference))
    correlation = float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))
    return correlation < 0 if abs(correlation) > LEAST_CORRELATION else None


def _appearances(hit: Hit, records: list[Record]) -> list[str]:
    if hit.impressions == 1:
        return []

    def named(number: int) -> str:
        return f"impression {number} ({PureWindowsPath(records[number - 1].source).name})"

    counts = [
        f"{count} as the impressions show them in common (marked c)"
        if name == "common"
        else f"{count} as shown"
        if int(name) == hit.impression
        else f"{count} as in {named(int(name))} (marked {name})"
        for name, count in hit.appearances.items()
    ]
    return [
        f"The reference has {hit.impressions} impressions, and {named(hit.impression)} is shown."
        + f" Parts found: {'; '.join(counts)}." * bool(counts)
    ]


def _statements(result: SearchResult, hit: Hit, records: list[Record], inverted: bool | None) -> tuple[str, ...]:
    pose, record = hit.pose, records[hit.impression - 1]
    polarity = {
        True: "Inverted: the print is light where the reference is dark.",
        False: "Not inverted: the print is dark where the reference is dark.",
        None: "Whether the print is inverted, light for dark, is unclear.",
    }
    assumed = any(source.startswith(("assumed", "unknown")) for source in (result.scale.source, record.scale_source))
    return (
        f"{'Mirrored: the reference is shown as its mirror image' if pose.mirrored else 'Not mirrored'}. "
        "That does not tell which foot, as a lift is often a mirror image.",
        polarity[inverted],
        f"Size ratio: the print is {pose.size:.2f} times the reference's size"
        f"{', but a scale was not measured' * assumed}. "
        f"The reference is turned {abs(pose.angle_deg):.0f}° {'anti' * (pose.angle_deg > 0)}clockwise.",
        f"Parts found: {hit.parts['found'].sum()} of the {len(hit.parts)} that lie on the print. "
        "Some parts of an unrelated sole fit by chance.",
        *_appearances(hit, records),
        *([KIND_NOTES[record.kind]] if record.kind in KIND_NOTES else []),
    )


def _hit(searcher: Searcher, result: SearchResult, reference: str) -> tuple[Hit, str]:
    """With where it stands. A reference that is not listed is matched on its own."""
    for hit in result.hits:
        if hit.id == reference:
            return hit, f"rank {hit.rank} of {result.searched}"
    return replace(searcher.match(result, reference), rank=0, by_chance=None), f"not among the first {len(result.hits)}"


def explain(searcher: Searcher, result: SearchResult, reference: str) -> Comparison:
    """Compare the print of a search with any reference of the version that was searched."""
    hit, standing = _hit(searcher, result, canonical_id(reference))
    snapshot = searcher.snapshot(result.version)
    stored = snapshot.impressions(snapshot.place(reference))
    sole, records, probe = (
        snapshot.picture(stored[hit.impression - 1]),
        list(map(snapshot.record, stored)),
        faded(result.seen),
    )
    linear, shift = hit.pose.affine()[:, :2], hit.pose.affine()[:, 2]
    reach, half = np.abs(linear) @ np.array(sole.shape) / 2, np.array(probe.shape) / 2
    before, after = (np.ceil(reach + sign * shift - half).clip(0).astype(int) for sign in (-1, 1))
    probe, centre = np.pad(probe, np.c_[before, after], constant_values=255), before + half

    paper = max(float(np.percentile(sole, 90)), 1)
    ink = np.rint((1 - sole / paper).clip(0) * 255).astype(np.uint8)
    back = np.linalg.inv(linear)
    rigid = 255 - resample(ink, back, probe.shape, back @ (np.array(probe.shape) / 2 - centre - shift))
    places, found = hit.parts["probe_cm"] * PX_PER_CM + centre, hit.parts["found"]
    moves = places - (hit.parts["reference_cm"] * PX_PER_CM @ linear.T + shift + centre)
    deformed = _bent(rigid, places[found], moves[found])
    inverted = _inverted(probe, deformed, places[found])
    title = f"{hit.id}: {standing}, ranking score {hit.score:.1f}"
    statements = _statements(result, hit, records, inverted)
    return Comparison(hit, records[hit.impression - 1], title, probe, rigid, deformed, places, inverted, statements)

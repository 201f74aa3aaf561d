"""One reference laid on a print: what the page, the pictures and the reports all show."""

from base64 import b64encode
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.contrast import normalise
from outsole.engine.geometry import PX_PER_CM, resample
from outsole.index_builder import kinds
from outsole.index_builder.catalogue import Record
from outsole.index_builder.decoding import Upload
from outsole.index_builder.probes import Print
from outsole.index_builder.sources import canonical_id
from outsole.search import Hit, Searcher, SearchResult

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
    record: Record  #: where the reference came from
    title: str
    probe: Array  #: faded where it was not searched
    reference: Array  #: mirrored, scaled, turned and shifted, and no more
    deformed: Array  #: also bent, so that each part that was found lies where it was found
    places: Array  #: (n, 2): the row and column of each of the hit's parts
    inverted: bool | None  #: whether the print is light where the reference is dark; None if that is unclear
    statements: tuple[str, ...]

    def layers(self) -> dict[str, Any]:
        """For a page to draw."""
        pictures = {"probe": self.probe, "reference": self.reference, "deformed": self.deformed}
        return {
            **{name: data_url(picture) for name, picture in pictures.items()},
            "height": len(self.probe),
            "width": self.probe.shape[1],
            "ppcm": PX_PER_CM,
            "parts": [
                {"x": round(x, 1), "y": round(y, 1), "found": found}
                for (y, x), found in zip(self.places.tolist(), self.hit.parts["found"].tolist(), strict=True)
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
    """Each pixel follows the parts near it. Far from all, it stays."""
    rows, columns = np.indices(reference.shape, np.float32)
    down, across = (
        np.exp(-(((np.arange(side)[:, None] - places[:, axis]) / BEND_PX) ** 2) / 2)
        for axis, side in enumerate(reference.shape)
    )
    weights = down @ across.T + 0.05
    y, x = ((down * moves[:, axis] @ across.T / weights).astype(np.float32) for axis in (0, 1))
    return cv2.remap(reference, columns - x, rows - y, cv2.INTER_CUBIC, borderValue=(255,))


def _inverted(probe: Array, reference: Array, places: Array) -> bool | None:
    near = np.zeros(probe.shape, np.uint8)
    for y, x in np.rint(places).astype(int).tolist():
        cv2.circle(near, (x, y), BEND_PX // 2, (1,), -1)
    first, second = (normalise(picture / np.float32(255))[near > 0] for picture in (probe, reference))
    correlation = float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))
    return correlation < 0 if abs(correlation) > LEAST_CORRELATION else None


def _statements(result: SearchResult, hit: Hit, record: Record, inverted: bool | None) -> tuple[str, ...]:
    pose = hit.pose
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
        *([KIND_NOTES[record.kind]] if record.kind in KIND_NOTES else []),
    )


def _hit(searcher: Searcher, result: SearchResult, reference: str) -> tuple[Hit, str]:
    """With where it stands. A reference that is not listed is matched on its own."""
    for hit in result.hits:
        if hit.id == reference:
            return hit, f"rank {hit.rank} of {result.searched}"
    picture, area, _ = result.seen
    (hit,) = searcher.search_pixels(
        picture, area, among=[reference], upright=result.settings.upright, version=result.version
    ).hits
    return replace(hit, rank=0, by_chance=None), f"not among the first {len(result.hits)}"


def explain(searcher: Searcher, result: SearchResult, reference: str) -> Comparison:
    """Compare the print of a search with any reference of the version that was searched."""
    hit, standing = _hit(searcher, result, canonical_id(reference))
    snapshot = searcher.snapshot(result.version)
    place = snapshot.place(reference)
    sole, record, probe = snapshot.picture(place), snapshot.record(place), faded(result.seen)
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
    statements = _statements(result, hit, record, inverted)
    return Comparison(hit, record, title, probe, rigid, deformed, places, inverted, statements)

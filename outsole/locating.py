"""Outline the prints in a photograph, and show the outlines as a table, JSON or a picture."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from outsole.engine.errors import InputError
from outsole.engine.masks.locator import Outline
from outsole.index_builder.decoding import Source, Upload, as_source, opened
from outsole.index_builder.folders import StrPath
from outsole.index_builder.frames import MIN_SIDE_CM, Frame
from outsole.index_builder.locator import shipped_locator
from outsole.index_builder.scale import GivenScale, Scale
from outsole.index_builder.tags import scale_of
from outsole.tables import as_table
from outsole.terminal import as_json, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: A photograph with no scale is taken to be this long: it frames one sole.
ASSUMED_CM = 32
DRAWN_PX, COLOUR = 1600, "#ffb300"


@dataclass(frozen=True)
class Location:
    probe: Source
    scale: Scale | None  #: None if it is unknown
    prints: tuple[Outline, ...]  #: most confident first, in pixels of the file as a viewer shows it


def locate(photo: StrPath | Upload, scale: GivenScale = None) -> Location:
    """Outline each print in `photo`. With no scale, given or read, its longer side is taken for ASSUMED_CM."""
    source, known = as_source(photo), None
    with opened(source) as picture:
        try:
            used = known = scale_of(picture, scale)
        except InputError:
            if scale is not None:
                raise
            used = Scale(min(max(picture.size) / ASSUMED_CM, min(picture.size) / (1.01 * MIN_SIDE_CM)), "assumed")
        frame = Frame(picture.size, used)
        grey = frame.resample(picture.grey)
    prints = (own._replace(polygon=frame.to_file(own.polygon)) for own in shipped_locator().locate(grey))
    return Location(source, known, tuple(own for own in prints if len(own.polygon)))


def location_table(location: Location) -> str:
    scale = location.scale or f"an unknown scale (taken to be about {ASSUMED_CM} cm long)"
    count = len(location.prints)
    title = printable(f"{location.probe} at {scale}: {count or 'no'} print{'s' * (count > 1)} found")
    rows = [
        (number, f"{own.confidence:.2f}", own.aspect, " ".join(f"{x:.0f},{y:.0f}" for x, y in own.polygon))
        for number, own in enumerate(location.prints, 1)
    ]
    return f"{title}\n{as_table([('print', 'confidence', 'aspect', 'outline'), *rows])}\n" if rows else f"{title}\n"


def locations_json(locations: Iterable[Location], errors: Sequence[str]) -> str:
    results = [
        {
            "probe": str(location.probe),
            "ppcm": location.scale and location.scale.ppcm,
            "scale_source": location.scale and location.scale.source,
            "prints": [
                {"outline": own.polygon.round(1).tolist(), "confidence": round(own.confidence, 3), "aspect": own.aspect}
                for own in location.prints
            ],
        }
        for location in locations
    ]
    return as_json({"results": results, "errors": errors})


def location_figure(location: Location) -> "Figure":
    from matplotlib.figure import Figure

    with opened(location.probe) as picture:
        (width, height), grey = picture.size, np.asarray(picture.reduced(DRAWN_PX))
    figure = Figure((9, float(np.clip(9 * height / width, 3, 12))), layout="constrained")
    axes = figure.subplots()
    axes.imshow(grey, cmap="gray", vmin=0, vmax=255, extent=(0, width, height, 0))
    for number, own in enumerate(location.prints, 1):
        axes.fill(*own.polygon.T, fill=False, edgecolor=COLOUR, linewidth=2)
        x, y = own.polygon[own.polygon.sum(1).argmin()]
        axes.text(x, y, f"{number}. {own.aspect}, {own.confidence:.2f}", fontsize=9, va="top", backgroundcolor=COLOUR)
    axes.set_title(location.probe.name + ": no print found" * (not location.prints), fontsize=9, parse_math=False)
    return figure

"""Read a print with what its examiner has marked: the scale, a crop, and what is not the print."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from outsole.engine.arrays import Array
from outsole.engine.errors import InputError
from outsole.index_builder.decoding import Picture, Source, Upload, as_source, opened
from outsole.index_builder.folders import StrPath
from outsole.index_builder.frames import MIN_SIDE_CM, Frame, crop_box
from outsole.index_builder.images import BLANK_LEVELS, working_picture
from outsole.index_builder.scale import AnyScale, GivenScale, Scale
from outsole.index_builder.tags import scale_of

#: A print with no scale is searched as if its longer side had each of these lengths. Its own sizes fill the gaps.
LENGTHS_CM = (7, 9.5, 13, 17.5, 23.5, 32, 43)
#: No mark lies further out than this.
FARTHEST_PX = 1e6


@dataclass(frozen=True)
class Marks:
    """Places are pixels of the file, as a viewer shows it."""

    mask: Source | None = None  #: a picture of the same size, white where the print is
    crop: tuple[float, ...] | None = None  #: x1, y1, x2, y2
    paint_out: tuple[tuple[float, ...], ...] = ()  #: strokes of a round brush: its width, then x and y of each point

    @classmethod
    def of(
        cls, mask: StrPath | Upload | None, crop: Sequence[float] | None, paint_out: Iterable[Sequence[float]]
    ) -> "Marks":
        box, strokes = None if crop is None else tuple(crop), tuple(map(tuple, paint_out))
        if box is not None and len(box) != 4:
            raise InputError("A crop is two corners. Give X1,Y1,X2,Y2.")
        if any(len(stroke) < 3 or len(stroke) % 2 == 0 or stroke[0] <= 0 for stroke in strokes):
            raise InputError("A stroke is a positive width and at least one point. Give WIDTH,X,Y,X,Y and so on.")
        if not all(abs(number) < FARTHEST_PX for numbers in (box or (), *strokes) for number in numbers):
            raise InputError("A crop or a stroke lies far outside the picture. Give its pixels.")
        return cls(None if mask is None else as_source(mask), box, strokes)


class Print(NamedTuple):
    picture: Array  #: (H, W) uint8 at the working resolution
    area: Array | None  #: the boolean part of it to search, if that was marked
    scale: Scale


def _wide_scales(picture: Picture, crop: Sequence[float] | None) -> list[Scale]:
    left, top, right, bottom = crop_box(picture.size, crop)
    short, long = sorted((right - left, bottom - top))
    lengths = [cm for cm in LENGTHS_CM if cm * short / long > MIN_SIDE_CM] or [LENGTHS_CM[-1]]
    source = f"unknown: the best fit of a search as {lengths[0]:g} to {lengths[-1]:g} cm long"
    return [Scale(long / cm, source) for cm in lengths]


def _unpainted(size: tuple[int, int], strokes: Iterable[Sequence[float]], frame: Frame) -> Array:
    canvas = Image.new("L", (math.ceil(size[0] * frame.detail), math.ceil(size[1] * frame.detail)), 255)
    brush = ImageDraw.Draw(canvas)
    for stroke in strokes:
        width, *numbers = (number * frame.detail for number in stroke)
        points = list(zip(numbers[::2], numbers[1::2], strict=True))
        for point in points:
            brush.circle(point, width / 2, 0)
        for line in pairwise(points):
            brush.line(line, 0, round(width))
    return frame.resample(canvas) > 127


def _masked(mask: Picture, size: tuple[int, int], frame: Frame) -> Array:
    """Where the mask is white, or is left clear by black paint."""
    if mask.size != size:
        raise InputError(
            f"the mask has {mask.size[0]} x {mask.size[1]} pixels, but the probe has {size[0]} x {size[1]}. "
            "Paint the mask on a copy of the probe."
        )
    paint = mask.on("black")
    if mask.image.has_transparency_data and not any(paint.histogram()[128:]):
        paint = mask.grey  # A layer with no white on it has had the rest painted out in black.
    return frame.resample(paint) > 127


def read_prints(source: Source, scale: GivenScale | AnyScale, marks: Marks) -> list[Print]:
    """One, or with AnyScale one for each scale to try."""
    with opened(source) as picture:
        scales = _wide_scales(picture, marks.crop) if isinstance(scale, AnyScale) else [scale_of(picture, scale)]
        frames = [Frame(picture.size, own, marks.crop) for own in scales]
        greys = [working_picture(picture, frame) for frame in frames]
    prints = []
    for frame, grey, own in zip(frames, greys, scales, strict=True):
        areas = [frame.area(), _unpainted(picture.size, marks.paint_out, frame) if marks.paint_out else None]
        if marks.mask:
            with opened(marks.mask) as mask:
                areas.append(_masked(mask, picture.size, frame))
        marked = [area for area in areas if area is not None]
        area = np.logical_and.reduce(marked) if marked else None
        if area is not None and (not area.any() or np.ptp(grey[area]) <= BLANK_LEVELS):
            raise InputError(f"{marks.mask or source}: the mask leaves nothing to search. Leave the print uncovered.")
        prints.append(Print(grey, area, own))
    return prints

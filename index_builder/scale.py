"""An image's scale, and where it came from. It is never guessed unasked."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from outsole.engine.errors import InputError

CM_PER_INCH = 2.54
#: Three points are nearly in a line if their triangle is lower than this share of its longest side.
FLAT = 0.03


@dataclass(frozen=True)
class Scale:
    ppcm: float  #: pixels of the file for each centimetre of the print
    source: str = "given in px/cm"

    def __post_init__(self) -> None:
        if not (math.isfinite(self.ppcm) and self.ppcm > 0):
            raise InputError(f"The scale ({self.source}) comes to {self.ppcm:g} px/cm. Give a positive number.")

    @classmethod
    def from_dpi(cls, dpi: float) -> "Scale":
        return cls(dpi / CM_PER_INCH, f"given as {dpi:g} dpi")

    @classmethod
    def from_ruler(cls, x1: float, y1: float, x2: float, y2: float, length_cm: float) -> "Scale":
        """From two points of the picture, in pixels, that lie `length_cm` apart."""
        if not length_cm > 0:
            raise InputError(f"The ruler's length is {length_cm:g} cm. Give a positive number.")
        source = f"ruler: {length_cm:g} cm from ({x1:g}, {y1:g}) to ({x2:g}, {y2:g})"
        return cls(math.hypot(x2 - x1, y2 - y1) / length_cm, source)

    @staticmethod
    def from_points(points: Sequence[Sequence[float]]) -> "PlaneScale":
        """From four (x, y, u, v): the pixel (x, y) lies at (u, v) cm, along the two arms of an L-shaped scale."""
        if [len(point) for point in points] != [4] * 4:
            raise InputError("Perspective is corrected from four points, each X,Y,U_CM,V_CM. Give exactly those.")
        pixels, places = ([complex(*point[at : at + 2]) for point in points] for at in (0, 2))
        heights = list(zip(_heights(pixels), _heights(places), strict=True))
        if not all(abs(height) > FLAT for pair in heights for height in pair):
            raise InputError("Three of the scale's four points lie nearly in a line. Take two on each of its arms.")
        if len({seen * known > 0 for seen, known in heights}) > 1:
            raise InputError("The scale's four points do not lie as their centimetres say. Check their order.")
        px, cm = (sum(abs(a - b) for a, b in combinations(own, 2)) for own in (pixels, places))
        source = ", ".join("({:g}, {:g}) at ({:g}, {:g}) cm".format(*point) for point in points)
        return PlaneScale(px / cm, f"perspective corrected: {source}", tuple(map(tuple, points)))

    def __str__(self) -> str:
        return f"{self.ppcm:.4g} px/cm ({self.source})"


@dataclass(frozen=True)
class PlaneScale(Scale):
    """A scale that changes across a photograph. `ppcm` is its mean between the points."""

    points: tuple[tuple[float, ...], ...] = ()


@dataclass(frozen=True)
class RulerScale(Scale):
    """Read from a ruler in the picture, between two of its ticks."""

    ends: tuple[float, float, float, float] = (0, 0, 0, 0)  #: x1, y1, x2, y2, in the picture as a viewer shows it
    length_cm: float = 0

    @classmethod
    def between(cls, start: complex, end: complex, length_cm: float) -> "RulerScale":
        x1, y1, x2, y2 = (round(number, 1) for number in (start.real, start.imag, end.real, end.imag))
        scale = Scale.from_ruler(x1, y1, x2, y2, length_cm)
        return cls(scale.ppcm, f"read from the picture's {scale.source}", (x1, y1, x2, y2), length_cm)


@dataclass(frozen=True)
class SoleLength:
    """For a picture of a whole sole that has no scale: assume that the sole is this long."""

    cm: float

    def __post_init__(self) -> None:
        if not 0 < self.cm < math.inf:
            raise InputError(f"The sole's length is {self.cm:g} cm. Give a positive number.")


@dataclass(frozen=True)
class AnyScale:
    """For a print that has no scale: search a wide range of sizes."""


#: None leaves it to a ruler in the picture, or a resolution tag that the picture confirms.
GivenScale = Scale | SoleLength | None


def _heights(points: list[complex]) -> list[float]:
    """Of each three points' triangle, as a share of its longest side, and signed by their order."""
    return [
        ((b - a).conjugate() * (c - a)).imag / max(abs(a - b), abs(b - c), abs(c - a), 1e-9) ** 2
        for a, b, c in combinations(points, 3)
    ]


def choose_scale(
    ppcm: float | None = None,
    dpi: float | None = None,
    ruler: Sequence[float] | None = None,
    points: Sequence[Sequence[float]] | None = None,
    sole_length: float | None = None,
    any_scale: bool = False,
) -> GivenScale | AnyScale:
    """From the options of a command or a request."""
    scales: list[GivenScale | AnyScale] = [
        None if ppcm is None else Scale(ppcm),
        None if dpi is None else Scale.from_dpi(dpi),
        Scale.from_ruler(*ruler) if ruler else None,
        Scale.from_points(points) if points else None,
        None if sole_length is None else SoleLength(sole_length),
        AnyScale() if any_scale else None,
    ]
    if len(given := [scale for scale in scales if scale]) > 1:
        raise InputError("The scale is given in several ways. Give only one.")
    return given[0] if given else None


def scale_in(row: Mapping[str, str]) -> Scale | None:
    """From a table's column `ppcm` or `dpi`, if the row has a value there."""
    cells = {name.casefold(): cell for name, cell in row.items() if cell}
    scales = []
    for column, cm in (("ppcm", 1), ("px/cm", 1), ("dpi", CM_PER_INCH)):
        if column in cells:
            try:
                value = float(cells[column].casefold().removesuffix(column).replace(",", "."))
            except ValueError:
                raise InputError(f"its {column} in the table is '{cells[column]}'. Give a number.") from None
            scales.append(Scale(value / cm, f"{value:g} {column} in a table"))
    if not all(math.isclose(scale.ppcm, scales[0].ppcm, rel_tol=0.01) for scale in scales):
        raise InputError("the table gives it two scales that disagree. Keep one.")
    return scales[0] if scales else None

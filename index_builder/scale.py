"""An image's scale, and where it came from. It is never guessed."""

import math
from dataclasses import dataclass

from outsole.engine.errors import InputError

CM_PER_INCH = 2.54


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

    def __str__(self) -> str:
        return f"{self.ppcm:.4g} px/cm ({self.source})"


def require_scale(scale: Scale | None, path: object) -> Scale:
    if scale is None:
        raise InputError(
            f"{path}: the scale is unknown, and a wrong one would hide the right sole. "
            "Give --ppcm, --dpi or --ruler (in Python, a Scale)."
        )
    return scale

"""What every model gives the builder and the searcher."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.geometry import Pose
from outsole.engine.scan import Codes

#: One row for each part that lies on the probe. Places are (down, right) from each image's centre.
#: `appearance` is the impression whose look of the part fitted best, counted from 1, or COMMON.
PART = np.dtype(
    [("reference_cm", "f4", 2), ("probe_cm", "f4", 2), ("score", "f4"), ("found", "?"), ("appearance", "u1")]
)
#: The appearance that is blended from all the impressions that agree on a part.
COMMON = 0


class Encoding(NamedTuple):
    """One impression, as a shard stores it."""

    codes: Array  #: (rows, columns) int16 for round 1, with -1 where there is no part; kept in memory
    structure: Array  #: uint8 for round 2; read on demand


@dataclass(frozen=True)
class Match:
    """A reference's best fit to a probe, and the parts that made it."""

    score: float  #: a log-likelihood ratio, in nats
    pose: Pose
    parts: Array  #: of dtype PART


class Model(Protocol):
    """No score depends on a second reference, or on how the gallery is split."""

    kind: ClassVar[str]
    #: Without a scan that can tell references apart, every search is exhaustive.
    has_scan: ClassVar[bool]
    #: The smallest and largest size of a print, over its reference's, that a search tries.
    size_range: tuple[float, float]

    def arrays(self) -> dict[str, Array]:
        """With `settings`, all that an index stores to restore the model."""

    def settings(self) -> dict[str, Any]: ...

    def encode(self, image: Array) -> Encoding:
        """From (H, W) uint8 at the working resolution. Raises InputError if it shows no tread."""

    def learn(self, pictures: Sequence[Array], encodings: Sequence[Encoding]) -> list[Encoding]:
        """The `encodings` of one sole's impressions, once each is seen with the others. The first scores no less."""

    def prepare(self, image: Array, area: Array | None, upright: bool, gallery: int = 0) -> Any:
        """A probe's response maps, to be sent to every holder of shards. A large `gallery` may thin the scan."""

    def scan(self, probe: Any, codes: Codes) -> tuple[Array, Array]:
        """Round 1: every impression's (n,) int64 score, and (n, k) int64 hints at where it fits."""

    def glance(self, probe: Any, structure: Array, hints: Array) -> float:
        """An estimate of `score`, at a small share of its cost."""

    def score(self, probe: Any, structure: Array, hints: Array) -> float:
        """Round 2: the score of one impression's exact match."""

    def match(self, probe: Any, structure: Array, hints: Array) -> Match:
        """A close look at one of the best: that score or a higher one, with the pose and the parts that made it."""

    def by_chance(self, probe: Any, scores: Array, references: int) -> Array | None:
        """For each of the shortlist's scores, how many of so many unrelated references would reach it, if known."""

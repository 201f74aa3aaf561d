"""What a search gives."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace

from outsole.cluster.ranking import Ranking
from outsole.engine.arrays import Array
from outsole.engine.contract import COMMON
from outsole.engine.geometry import Pose
from outsole.index_builder.decoding import Source
from outsole.index_builder.probes import Marks, Print
from outsole.index_builder.scale import Scale

#: A hit is a strong candidate if fewer unrelated references than this would be expected to score as well.
STRONG_BELOW = 0.02


@dataclass(frozen=True)
class Hit:
    rank: int
    id: str
    score: float  #: orders the hits of one search; it is not the weight of evidence for an identification
    pose: Pose
    parts: Array = field(repr=False, compare=False)  #: `reference_cm`, `probe_cm`, `score`, `found` and `appearance`
    metadata: dict[str, str] = field(default_factory=dict, hash=False)  #: every column of the index
    unknown: tuple[str, ...] = ()  #: the filtered columns in which it is blank, and so was not ruled out
    #: How many unrelated references, of so many, would be expected to score as well. The thesis's models give None.
    by_chance: float | None = None
    impression: int = 1  #: the one that the pose and the parts are of, from 1
    impressions: int = 1  #: how many the reference has

    @property
    def appearances(self) -> dict[str, int]:
        """How many parts were found as each impression shows them, by its number, or as they do in "common"."""
        counts = Counter(self.parts["appearance"][self.parts["found"]].tolist())
        return {"common" if name == COMMON else str(name): count for name, count in counts.most_common()}

    @property
    def strong(self) -> bool:
        """Whether it stands well clear of chance. That it does not excludes no sole."""
        return self.by_chance is not None and self.by_chance < STRONG_BELOW


@dataclass(frozen=True)
class LocatedPrint:
    """A print that was found in a photograph, with the hits of a search within its outline alone."""

    outline: tuple[tuple[float, float], ...]  #: x and y in the file's pixels, as a viewer shows it
    confidence: float
    aspect: str
    hits: tuple[Hit, ...]


@dataclass(frozen=True)
class Settings:
    """What a search was asked, besides its filter."""

    top: int
    upright: bool
    exhaustive: bool
    marks: Marks
    whole: bool
    any_scale: bool
    among: bool  #: whether only some named references were searched


@dataclass(frozen=True)
class SearchResult:
    probe: Source
    scale: Scale
    seconds: float  #: from opening the probe's file to its ranked list
    version: int  #: of the index
    references: int  #: in that version
    searched: int  #: those of them that passed the filter
    purged: int  #: how many more that version had when it was published
    where: dict[str, tuple[str, ...]]
    sizes: tuple[float, float]  #: the range that was searched, of the print's size over each reference's
    hits: tuple[Hit, ...]
    prints: tuple[LocatedPrint, ...]  #: most confident first; none if the picture was searched as one print
    ranking: Ranking = field(repr=False, compare=False)
    settings: Settings
    seen: Print = field(repr=False, compare=False)  #: the probe as it was searched


def merged_scales(results: list[SearchResult]) -> SearchResult:
    """Searches of one print at several scales as one, at the scale of its first hit.

    A print that is taken to be larger scores higher by chance, so hits compete by how unlikely their scores are.
    """
    best: dict[str, tuple[Hit, SearchResult]] = {}
    for result in results:
        for hit in result.hits:
            if hit.by_chance is not None:
                score = 10 * math.log10(result.searched / hit.by_chance)
                hit = replace(hit, score=score, by_chance=min(hit.by_chance * len(results), result.searched))
            if hit.id not in best or hit.score > best[hit.id][0].score:
                best[hit.id] = hit, result
    listed = sorted(best.values(), key=lambda pair: (-pair[0].score, pair[0].id))[: results[0].settings.top]
    first, hits = listed[0][1], list[Hit]()
    for hit, result in listed:
        ratio, parts, affine = result.scale.ppcm / first.scale.ppcm, hit.parts.copy(), hit.pose.affine()
        parts["probe_cm"] *= ratio
        hits.append(replace(hit, rank=len(hits) + 1, pose=Pose.from_affine(affine * ratio), parts=parts))
    ratios = [result.scale.ppcm / first.scale.ppcm for result in results]
    sizes = first.sizes[0] * min(ratios), first.sizes[1] * max(ratios)
    return replace(first, hits=tuple(hits), sizes=sizes, seconds=results[-1].seconds)

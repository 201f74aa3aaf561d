"""Which references show the same tread: those that fit a sole with a good share of its score against itself."""

from collections.abc import Sequence

from outsole.results import Hit
from outsole.search import Searcher

#: The least share of a sole's score against itself.
SAME_TREAD = 0.33
MOST = 24


def same_tread(
    searcher: Searcher, reference: str, *, among: Sequence[str] | None = None, version: int | None = None
) -> list[Hit]:
    """The other references with this one's tread, at any angle and mirrored or not, best first."""
    version = searcher.snapshot(version).manifest.version
    picture, named = searcher.picture(reference, version=version), None if among is None else {reference, *among}
    hits = searcher.search_pixels(picture, top=len(named) if named else MOST, among=named, version=version).hits
    return [hit for hit in hits if hit.id != reference and hit.score > SAME_TREAD * hits[0].score]


def group_by_tread(searcher: Searcher, references: Sequence[str], version: int) -> list[list[str]]:
    """In order. Each group is the first reference that is left, with the later ones that share its tread."""
    groups, left = [], list(references)
    while left:
        first, *left = left
        mates = {hit.id for hit in same_tread(searcher, first, among=left, version=version)} if left else set()
        groups.append([first, *(name for name in left if name in mates)])
        left = [name for name in left if name not in mates]
    return groups

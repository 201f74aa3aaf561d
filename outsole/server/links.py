"""Link scenes: keep the open prints in a gallery, search it with each new print or shoe, and list what is strong."""

from hashlib import sha256
from threading import RLock
from typing import Any

import cv2
import numpy as np

import outsole
from outsole.comparison import Comparison, explain
from outsole.engine.arrays import Array
from outsole.engine.errors import InputError, OutsoleError
from outsole.engine.geometry import PX_PER_CM
from outsole.index_builder.decoding import Upload
from outsole.index_builder.kinds import SCENE
from outsole.index_builder.metadata import Facts, fold
from outsole.index_builder.probes import Marks, read_prints
from outsole.index_builder.scale import AnyScale, Scale
from outsole.results import SearchResult
from outsole.server.database import Database, now
from outsole.server.galleries import OPEN_PRINTS, Galleries
from outsole.server.messages import Marking, Review
from outsole.server.prints import Prints
from outsole.server.users import User

CANDIDATES = 24
PREFIX = "print-"


def case_of(facts: Facts) -> str:
    return next((value for column, value in facts.items() if fold(column) == "case"), "")


def same_case(first: str, second: str) -> bool:
    return bool(fold(first)) and fold(first) == fold(second)


def _cut_out(picture: Array, area: Array) -> Array:
    """What lies outside becomes a smooth ground. A flat colour would have an edge, and that would match."""
    left, top, width, height = cv2.boundingRect(area.astype(np.uint8))
    picture, area = (own[top : top + height, left : left + width] for own in (picture, area))
    weight = area.astype(np.float32)
    near, share = (cv2.GaussianBlur(values, (0, 0), 8) for values in (picture * weight, weight))
    ground = (near + 0.02 * picture[area].mean()) / (share + 0.02)
    return np.where(area, picture, np.rint(ground).astype(np.uint8))


def as_marked(file: Upload, marks: Marking, name: str, origin: str, alone: bool = False) -> tuple[Upload, Scale]:
    """A print as a file of that `name` for an index. If it must be `alone`, a picture of several is refused.

    With no marks, it is what the found outlines hold, or failing those the ground, as rulers would match each other.
    """
    if isinstance(scale := marks.scale.chosen(), AnyScale):
        raise InputError("Its scale is unknown. Set one.")
    (seen,) = read_prints(file, scale, Marks.of(None, **marks.places()), locate=True)
    if alone and len(seen.outlines) > 1:
        raise InputError(f"{file.name} seems to show {len(seen.outlines)} prints. Outline the one that is meant.")
    area = seen._replace(areas=seen.areas[: len(seen.outlines) or 1]).area
    picture = seen.picture if area is None else _cut_out(seen.picture, area)
    return Upload.of(f"{name}.png", picture), Scale(PX_PER_CM, f"{seen.scale.source}; resampled from {origin}")


class Links:
    def __init__(self, database: Database, prints: Prints, galleries: Galleries) -> None:
        self._database, self._prints, self._galleries, self._lock = database, prints, galleries, RLock()

    def _search(self, gallery: str, reference: str, version: int, prints_version: int, **options: Any) -> SearchResult:
        picture = self._galleries[gallery].picture(reference, version=version)
        return self._galleries[OPEN_PRINTS].search_pixels(picture, version=prints_version, **options)

    def find(self, gallery: str, reference: str) -> int:
        """Search the open prints with a reference. Returns how many candidates are new to the review list."""
        searcher = self._galleries[gallery]
        with self._lock:
            case = case_of(searcher.metadata(reference, version=(version := searcher.version)))
            if OPEN_PRINTS not in self._galleries.names():
                return 0
            snapshot, is_print = self._galleries[OPEN_PRINTS].snapshot(), gallery == OPEN_PRINTS
            if not (others := [name for name in snapshot.ids() if not (is_print and name == reference)]):
                return 0
            result = self._search(gallery, reference, version, snapshot.manifest.version, among=others, top=CANDIDATES)
            added = 0
            for hit in (hit for hit in result.hits if hit.strong):
                reverse = (OPEN_PRINTS, hit.id, reference.removeprefix(PREFIX) if is_print else "")
                added += len(
                    self._database.rows(
                        "INSERT OR IGNORE INTO links (gallery, reference, version, print, prints_version, score, "
                        'by_chance, "case", found) SELECT ?, ?, ?, ?, ?, ?, ?, ?, ? WHERE NOT EXISTS '
                        "(SELECT 1 FROM links WHERE gallery = ? AND reference = ? AND print = ?) RETURNING id",
                        *(gallery, reference, version, int(hit.id.removeprefix(PREFIX)), result.version),
                        *(hit.score, hit.by_chance, case, now(), *reverse),
                    )
                )
            return added

    def _enrol(self, saved: dict[str, Any], name: str) -> None:
        marks, details = saved["work"].marks, saved["work"].details
        file, scale = as_marked(self._prints.original(saved["id"]), marks, name, "the saved print")
        facts = {"case": details.case, "exhibit": details.exhibit, "file": saved["name"]}
        self._galleries.add(OPEN_PRINTS, file, scale, SCENE, metadata={name: facts})

    def _withdraw(self, name: str) -> None:
        if OPEN_PRINTS in self._galleries.names() and self._galleries[OPEN_PRINTS].snapshot().find([name]):
            outsole.remove_references(self._galleries.location(OPEN_PRINTS), name)

    def follow(self, number: int) -> dict[str, Any]:
        """Bring the open prints in step with a saved one. A failure here loses nothing, and is told, not raised."""
        with self._lock:
            saved, name, added = self._prints.get(number), f"{PREFIX}{number}", 0
            shown = saved["work"].model_dump_json(include={"marks": True, "details": {"case", "exhibit"}})
            wanted = sha256(shown.encode()).hexdigest() if saved["open"] else ""
            try:
                if wanted != saved["linked"]:
                    self._prints.set_linked(number, "changing")
                    self._withdraw(name)
                    if wanted:
                        self._enrol(saved, name)
                        added = self.find(OPEN_PRINTS, name)
                    self._prints.set_linked(number, wanted)
            except OutsoleError as error:
                return {"links": 0, "problem": f"It is saved, but has not been compared with other scenes. {error}"}
            return {"links": added, "problem": None}

    def catch_up(self) -> None:
        """Finish what a stop of the server interrupted."""
        for row in self._database.rows(
            "SELECT id FROM prints WHERE open != (length(linked) = 64) OR linked = 'changing'"
        ):
            self.follow(row["id"])

    def listed(self, state: str, limit: int, offset: int) -> list[dict[str, Any]]:
        statement = "SELECT * FROM links WHERE state = ? ORDER BY id DESC LIMIT ? OFFSET ?"
        entries = []
        for link in self._database.rows(statement, state, limit, offset):
            saved = self._prints.get(link["print"])
            details = saved["work"].details
            about = {"print_case": details.case, "print_exhibit": details.exhibit, "print_open": saved["open"]}
            entries.append(link | about | {"same_case": same_case(link["case"], details.case)})
        return entries

    def pending(self) -> int:
        return self._database.rows("SELECT count(*) AS n FROM links WHERE state = 'pending'")[0]["n"]

    def review(self, user: User, number: int, review: Review) -> None:
        statement = "UPDATE links SET state = ?, note = ?, reviewer = ?, reviewed = ? WHERE id = ? RETURNING id"
        self._database.row(f"link {number}", statement, review.state, review.note, user.name, now(), number)

    def comparison(self, number: int) -> Comparison:
        """Of the two pictures as they were when it was found."""
        link = self._database.row(f"link {number}", "SELECT * FROM links WHERE id = ?", number)
        name = f"{PREFIX}{link['print']}"
        result = self._search(link["gallery"], link["reference"], link["version"], link["prints_version"], among=[name])
        return explain(self._galleries[OPEN_PRINTS], result, name)

"""What requests say. Places are pixels of the file, as a viewer shows it."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from outsole.case import Case, Decision
from outsole.index_builder.scale import AnyScale, GivenScale, choose_scale

Line = Annotated[str, Field(max_length=1000)]
Text = Annotated[str, Field(max_length=20_000)]
Four = tuple[float, float, float, float]


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class ScaleChoice(Message):
    """At most one. With none, a ruler in the picture is read, or a resolution tag counts if the picture confirms it."""

    ppcm: float | None = None
    dpi: float | None = None
    ruler: tuple[float, float, float, float, float] | None = Field(default=None, description="X1, Y1, X2, Y2, CM")
    points: list[Four] | None = Field(
        default=None, description="Four of X, Y, U_CM, V_CM, which also correct perspective"
    )
    sole_length: float | None = None
    any_scale: bool = False

    def chosen(self) -> GivenScale | AnyScale:
        return choose_scale(**self.model_dump())


class Marking(Message):
    scale: ScaleChoice = ScaleChoice()
    crop: Four | None = None
    outline: list[tuple[float, float]] | None = Field(
        default=None, min_length=3, max_length=500, description="X and Y of each corner of a polygon around the print"
    )
    paint_out: list[list[float]] = Field(
        default=[], max_length=2000, description="Strokes, each WIDTH, X, Y, X, Y, ..."
    )

    def places(self) -> dict[str, Any]:
        return {"crop": self.crop, "outline": self.outline, "paint_out": self.paint_out}


class Query(Message):
    gallery: Line
    top: int = Field(default=12, ge=1, le=1000)
    upright: bool = False
    exhaustive: bool = False
    whole: bool = Field(default=False, description="Look for no prints in a picture that has no marks")
    where: dict[Line, list[Line]] = {}
    version: int | None = Field(default=None, ge=1)

    def options(self) -> dict[str, Any]:
        return self.model_dump(include=set(Query.model_fields) - {"gallery"})


class Search(Query, Marking):
    upload: Line
    case: Line = Field(default="", description="Hits whose metadata has this `case` are marked")


class Verdict(Message):
    gallery: Line
    reference: Line
    verdict: Literal["kept", "rejected", "undecided"]
    note: Text = ""


class Details(Message):
    case: Line = ""
    exhibit: Line = ""
    examiner: Line = ""
    notes: Text = ""
    decisions: list[Verdict] = []

    def of(self, gallery: str) -> Case:
        own = {each.reference: Decision(each.verdict, each.note) for each in self.decisions if each.gallery == gallery}
        return Case(self.case, self.exhibit, self.examiner, self.notes, own)


class Work(Message):
    """All that is saved with a print's file."""

    details: Details = Details()
    marks: Marking = Marking()
    query: Query | None = Field(default=None, description="The last search, with its version")


class NewPrint(Work):
    upload: Line


class Revision(Work):
    revision: int = Field(description="The one that this replaces. If a colleague has saved since, nothing changes")


class NewReference(Message):
    upload: Line
    id: Line = Field(default="", description="By default the file's name, without the extension")
    scale: ScaleChoice = ScaleChoice()
    kind: Literal["impression", "photograph"] = "impression"
    metadata: dict[Line, Line] = {}


class NewImpression(Marking):
    upload: Line
    kind: Literal["impression", "photograph", "scene"] = "impression"


class Review(Message):
    state: Literal["pending", "confirmed", "dismissed"]
    note: Text = ""


class State(Message):
    open: bool

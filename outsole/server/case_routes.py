"""Saved prints, and the review list of links between them."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Response

from outsole.server.desk import Anyone, Curator, Desk, Limit, Offset, TheDesk, download
from outsole.server.messages import NewPrint, Review, Revision, State
from outsole.server.users import User

router = APIRouter(tags=["casework"])
Number = Annotated[int, Path(ge=1, le=10**15)]


def _changed(desk: Desk, user: User, action: str, number: int) -> dict[str, Any]:
    saved = desk.prints.get(number)
    about = {name: saved[name] for name in ("revision", "name", "sha256")}
    desk.users.record(user, action, print=number, case=saved["work"].details.case, **about)
    return saved | desk.work(desk.links.follow, number)


@router.post("/prints", status_code=201)
def save_print(desk: TheDesk, user: Anyone, new: NewPrint) -> dict[str, Any]:
    """Keep an upload with the work on it. It joins the open prints, and `links` counts its strong candidates there."""
    return _changed(desk, user, "saved a print", desk.prints.create(user, desk.uploads.get(user, new.upload).file, new))


@router.put("/prints/{number}")
def revise_print(desk: TheDesk, user: Anyone, number: Number, work: Revision) -> dict[str, Any]:
    desk.prints.revise(user, number, work.revision, work)
    return _changed(desk, user, "revised a print", number)


@router.put("/prints/{number}/state")
def set_state(desk: TheDesk, user: Curator, number: Number, state: State) -> dict[str, Any]:
    """Close a print, or open it again. A closed one stays saved, but leaves the open prints."""
    desk.prints.set_open(number, state.open)
    return _changed(desk, user, "reopened a print" if state.open else "closed a print", number)


@router.get("/prints")
def list_prints(desk: TheDesk, text: str = "", limit: Limit = 100, offset: Offset = 0) -> dict[str, Any]:
    return {"prints": desk.prints.find(text, limit, offset)}


@router.get("/prints/{number}")
def get_print(desk: TheDesk, number: Number) -> dict[str, Any]:
    return desk.prints.get(number)


@router.get("/prints/{number}/revisions")
def revisions(desk: TheDesk, number: Number) -> dict[str, Any]:
    return {"revisions": desk.prints.revisions(number)}


@router.post("/prints/{number}/upload", status_code=201)
def take_up(desk: TheDesk, user: Anyone, number: Number) -> dict[str, Any]:
    """Make an upload of a saved print's file, to search with it."""
    held = desk.hold(user, desk.prints.original(number))
    desk.users.record(user, "opened a print", print=number)
    return held


@router.get("/prints/{number}/original", response_class=Response)
def original(desk: TheDesk, user: Anyone, number: Number) -> Response:
    """The file, byte for byte."""
    file = desk.prints.original(number)
    desk.users.record(user, "exported an original", print=number, file=file.name)
    return download(file.data, "application/octet-stream", file.name)


@router.get("/links")
def list_links(
    desk: TheDesk,
    state: Literal["pending", "confirmed", "dismissed"] = "pending",
    limit: Limit = 100,
    offset: Offset = 0,
) -> dict[str, Any]:
    """Each pairs a new print or shoe (`gallery`, `reference`) with a `print` that was open."""
    return {"links": desk.links.listed(state, limit, offset)}


@router.get("/links/{number}/comparison")
def link_comparison(desk: TheDesk, number: Number) -> dict[str, Any]:
    return desk.work(desk.links.comparison, number).layers()


@router.put("/links/{number}", status_code=204)
def review_link(desk: TheDesk, user: Anyone, number: Number, review: Review) -> None:
    desk.links.review(user, number, review)
    desk.users.record(user, "reviewed a link", link=number, **review.model_dump())

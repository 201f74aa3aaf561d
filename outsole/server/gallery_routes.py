"""Browse the galleries and add to them. An id may hold slashes, so it is a parameter, `reference`."""

from dataclasses import asdict, replace
from pathlib import PurePosixPath
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from PIL import Image

from outsole.engine.errors import InputError, OutsoleError
from outsole.index_builder import filters
from outsole.index_builder.editing import detach_impressions
from outsole.index_builder.info import reference_at
from outsole.index_builder.kinds import SCENE
from outsole.index_builder.metadata import fold
from outsole.index_builder.scale import AnyScale
from outsole.index_builder.sources import id_of
from outsole.server.desk import Anyone, Curator, Limit, Offset, TheDesk, jpeg
from outsole.server.galleries import OPEN_PRINTS
from outsole.server.links import as_marked
from outsole.server.messages import NewImpression, NewReference
from outsole.treads import same_tread

router = APIRouter(prefix="/galleries", tags=["galleries"])


@router.get("")
def list_galleries(desk: TheDesk) -> dict[str, Any]:
    manifests = {name: desk.galleries[name].snapshot().manifest for name in desk.galleries.names()}
    fields = ("references", "version", "model", "columns")
    return {
        "galleries": [{"name": name} | {key: getattr(own, key) for key in fields} for name, own in manifests.items()]
    }


@router.get("/{gallery}/values")
def values(desk: TheDesk, gallery: str, column: str) -> dict[str, Any]:
    """How many references have each value in a column, commonest first."""
    return {"values": list(desk.galleries[gallery].values(column).items())}


@router.get("/{gallery}/references")
def references(desk: TheDesk, gallery: str, text: str = "", limit: Limit = 100, offset: Offset = 0) -> dict[str, Any]:
    """Those with each word of `text` in their id or metadata, in order of id."""
    snapshot = desk.galleries[gallery].snapshot()
    ids = filters.containing(snapshot, fold(text).split())
    places = snapshot.find(ids[offset : offset + limit])
    listed = [{"id": name, "metadata": snapshot.metadata(places[name])} for name in sorted(places)]
    return {"total": len(ids), "version": snapshot.manifest.version, "references": listed}


@router.get("/{gallery}/reference")
def one_reference(desk: TheDesk, gallery: str, reference: str) -> dict[str, Any]:
    """Its metadata and `impressions`, and the first one's kind, scale, file and SHA-256."""
    snapshot = desk.galleries[gallery].snapshot()
    place = snapshot.place(reference)
    own = asdict(reference_at(snapshot, place))
    about = {"metadata": own["metadata"], "impressions": own["impressions"], "version": snapshot.manifest.version}
    return snapshot.record(place)._asdict() | about


@router.get("/{gallery}/picture", response_class=Response)
def picture(desk: TheDesk, gallery: str, reference: str, impression: int = 1, version: int | None = None) -> Response:
    """A JPEG at 20 px/cm."""
    pixels = desk.galleries[gallery].picture(reference, impression, version=version)
    return Response(jpeg(Image.fromarray(pixels)), media_type="image/jpeg")


@router.get("/{gallery}/tread")
def tread(desk: TheDesk, user: Anyone, gallery: str, reference: str) -> dict[str, Any]:
    """The other references that share its tread, best first."""
    hits = desk.work(same_tread, desk.galleries[gallery], reference)
    desk.users.record(user, "searched for a tread", gallery=gallery, reference=reference)
    return {"references": [{"id": hit.id, "metadata": hit.metadata} for hit in hits]}


@router.post("/{gallery}/links")
def link(desk: TheDesk, user: Anyone, gallery: str, reference: str) -> dict[str, Any]:
    """Search the open prints with a reference. `links` counts the candidates that are new to the review list."""
    added = desk.work(desk.links.find, gallery, reference)
    desk.users.record(user, "searched the open prints", gallery=gallery, reference=reference, links=added)
    return {"links": added}


def _require_soles(gallery: str) -> None:
    if gallery.casefold() == OPEN_PRINTS:
        raise InputError("The open prints are those that have been saved. Save it as a print.")


@router.post("/{gallery}/impressions", status_code=201)
def add_impression(desk: TheDesk, user: Curator, gallery: str, reference: str, new: NewImpression) -> dict[str, Any]:
    """Add an upload to a reference, as it is marked. `added` is false if the reference had it already."""
    _require_soles(gallery)
    held, scale = desk.uploads.get(user, new.upload), new.scale.chosen()
    file = held.file
    if any(new.places().values()) or new.kind == SCENE or isinstance(scale, AnyScale):
        name = f"{file.name} ({held.sha256[:12]}), as marked"
        file, scale = desk.work(as_marked, file, new, name, "the marked print", alone=True)
    report = desk.work(desk.galleries.add, gallery, file, scale, new.kind, to=reference)
    added = {
        "id": reference,
        "version": report.version,
        "added": bool(report.added),
        "scale": next(iter(report.scales), None),
    }
    desk.users.record(user, "added an impression", gallery=gallery, file=held.file.name, sha256=held.sha256, **added)
    return added


@router.delete("/{gallery}/impressions")
def detach_impression(
    desk: TheDesk, user: Curator, gallery: str, reference: str, sha256: Annotated[str, Query(pattern="^[0-9a-f]{64}$")]
) -> dict[str, Any]:
    """Take an impression from a reference. Earlier versions keep it."""
    _require_soles(gallery)
    version = desk.work(detach_impressions, desk.galleries.location(gallery), reference, sha256).version
    desk.users.record(user, "detached an impression", gallery=gallery, id=reference, sha256=sha256, version=version)
    return {"version": version}


@router.post("/{gallery}/references", status_code=201)
def add_reference(desk: TheDesk, user: Curator, gallery: str, new: NewReference) -> dict[str, Any]:
    """Enrol an upload, and search the open prints with it. The first reference of a new name makes that gallery."""
    held, scale = desk.uploads.get(user, new.upload), new.scale.chosen()
    _require_soles(gallery)
    if isinstance(scale, AnyScale):
        raise InputError("A reference needs a scale. Give one, or assume a sole length.")
    if "/" in new.id or "\\" in new.id:
        raise InputError("An id that is given here has no slash. Choose another.")
    path = PurePosixPath(held.file.name)
    path = PurePosixPath(new.id + (path.suffix or ".file")) if new.id else path
    file, name = replace(held.file, name=path.name), id_of(path)
    report = desk.work(desk.galleries.add, gallery, file, scale, new.kind, metadata={name: new.metadata})
    added = {"id": name, "version": report.version, "scale": next(iter(report.scales))}
    desk.users.record(user, "added a reference", gallery=gallery, sha256=held.sha256, **added)
    try:
        return added | link(desk, user, gallery, name) | {"problem": None}
    except OutsoleError as error:
        return added | {"links": 0, "problem": f"It is added, but has not been compared with the open prints. {error}"}

"""Upload a print, search with it, compare its hits and export them."""

from dataclasses import asdict, replace
from pathlib import PureWindowsPath
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from outsole import output
from outsole.cluster.ranking import Ranking
from outsole.comparison import explain
from outsole.index_builder.decoding import Upload, opened
from outsole.index_builder.scale import AnyScale, Scale
from outsole.index_builder.tags import scale_of
from outsole.locating import locate
from outsole.reports import report
from outsole.results import SearchResult
from outsole.server.desk import Anyone, Found, TheDesk, download
from outsole.server.links import case_of, same_case
from outsole.server.messages import Details, ScaleChoice, Search
from outsole.treads import group_by_tread

router = APIRouter(tags=["searches"])
#: So many first hits are grouped by tread. Each group costs a search.
GROUPED = 48
FILE_BODY = {"requestBody": {"required": True, "content": {"application/octet-stream": {}}}}


@router.post("/uploads", status_code=201, openapi_extra=FILE_BODY)
async def upload(
    desk: TheDesk, user: Anyone, request: Request, name: Annotated[str, Query(max_length=1000)] = ""
) -> dict[str, Any]:
    """The body is the image file. It is held in memory only, and only for this user."""
    async with desk.receiving:
        file = Upload(PureWindowsPath(name).name or "print", await request.body())
        return await run_in_threadpool(desk.hold, user, file)


@router.delete("/uploads/{key}", status_code=204)
def forget(desk: TheDesk, user: Anyone, key: str) -> None:
    desk.uploads.drop(user, key)


@router.get("/uploads/{key}/preview", response_class=Response)
def preview(desk: TheDesk, user: Anyone, key: str) -> Response:
    """An upright, grey JPEG."""
    return Response(desk.uploads.get(user, key).preview, media_type="image/jpeg")


@router.post("/uploads/{key}/scale")
def find_scale(desk: TheDesk, user: Anyone, key: str, choice: ScaleChoice) -> dict[str, Any]:
    """The scale that this choice comes to, and its source. One read from a ruler has `ends` and `length_cm`."""
    file, given = desk.uploads.get(user, key).file, choice.chosen()
    if isinstance(given, AnyScale):
        return {"ppcm": None, "source": "unknown: a wide range of sizes is searched"}
    if isinstance(given, Scale):
        return asdict(given)
    with opened(file) as picture:
        return asdict(desk.work(scale_of, picture, given))


@router.post("/uploads/{key}/outlines")
def find_outlines(desk: TheDesk, user: Anyone, key: str, choice: ScaleChoice) -> dict[str, Any]:
    """The prints that are found at this scale, most confident first. A search takes any of them as its `outline`."""
    file, given = desk.uploads.get(user, key).file, choice.chosen()
    found = desk.work(locate, file, None if isinstance(given, AnyScale) else given).prints
    return {
        "prints": [
            {"outline": own.polygon.round(1).tolist(), "confidence": own.confidence, "aspect": own.aspect}
            for own in found
        ]
    }


def _size_bytes(result: SearchResult) -> int:
    """Of its pictures and hits, roughly."""
    pictures = [result.seen.picture, *(area for area in result.seen.areas if area is not None)]
    hits = [hit for own in (result.hits, *(found.hits for found in result.prints)) for hit in own]
    return sum(picture.nbytes for picture in pictures) + sum(hit.parts.nbytes + 2000 for hit in hits) + 50_000


@router.post("/searches", status_code=201)
def search(desk: TheDesk, user: Anyone, asked: Search) -> dict[str, Any]:
    """One entry of `outsole search --format json`, with `search` (its key), `verdict`, and `same_case` in each hit."""
    held, searcher = desk.uploads.get(user, asked.upload), desk.galleries[asked.gallery]
    result = desk.work(searcher.search, held.file, asked.scale.chosen(), **asked.places(), **asked.options())
    about = {"file": held.file.name, "sha256": held.sha256, "case": asked.case, "scale": result.scale}
    desk.users.record(user, "searched", gallery=asked.gallery, **about, **asked.options() | {"version": result.version})
    kept = replace(result, ranking=Ranking([], np.empty(0), np.empty(0), []))
    fields = output.result_fields(result)
    for hit in (hit for own in (fields, *fields["prints"]) for hit in own["hits"]):
        hit["same_case"] = same_case(asked.case, case_of(hit["metadata"]))
    key = desk.searches.put(user, Found(asked.gallery, kept, held.sha256), len(held.file.data) + _size_bytes(kept))
    return fields | {"search": key, "gallery": asked.gallery, "verdict": output.verdict(result)}


@router.get("/searches/{key}/groups")
def groups(desk: TheDesk, user: Anyone, key: str) -> dict[str, Any]:
    """The ids of the first 48 hits, in groups that share a tread."""
    gallery, result, _ = desk.searches.get(user, key)
    ids = [hit.id for hit in result.hits[:GROUPED]]
    return {"groups": desk.work(group_by_tread, desk.galleries[gallery], ids, result.version)}


@router.get("/searches/{key}/comparison")
def comparison(desk: TheDesk, user: Anyone, key: str, reference: str) -> dict[str, Any]:
    """The print and the reference, rigid and deformed, as PNG data URLs on one canvas, with parts and statements."""
    gallery, result, _ = desk.searches.get(user, key)
    return desk.work(explain, desk.galleries[gallery], result, reference).layers()


@router.get("/searches/{key}/csv", response_class=Response)
def export_csv(desk: TheDesk, user: Anyone, key: str) -> Response:
    gallery, result, digest = desk.searches.get(user, key)
    desk.users.record(user, "exported hits", gallery=gallery, version=result.version, file=result.probe, sha256=digest)
    return download(output.search_csv([result]).encode("utf-8-sig"), "text/csv", f"{result.probe.name}.csv")


@router.post("/searches/{key}/report", response_class=Response)
def export_report(desk: TheDesk, user: Anyone, key: str, details: Details) -> Response:
    """The self-contained HTML report."""
    gallery, result, digest = desk.searches.get(user, key)
    html = desk.work(report, desk.galleries[gallery], result, details.of(gallery))
    about = {"file": result.probe, "sha256": digest, "case": details.case, "exhibit": details.exhibit}
    desk.users.record(user, "exported a report", gallery=gallery, version=result.version, **about)
    return download(html, "text/html", f"{result.probe.name}.report.html")

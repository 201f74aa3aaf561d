"""All that one server holds, as its routes see it."""

import time
from collections.abc import Callable
from hashlib import sha256
from io import BytesIO
from threading import Semaphore
from typing import Annotated, Any, NamedTuple, TypeVar
from urllib.parse import quote

from anyio import CapacityLimiter
from fastapi import Depends, HTTPException, Query, Request, Response
from PIL import Image

from outsole.cluster.coordinator import BusyError
from outsole.index_builder.decoding import Upload, opened
from outsole.results import SearchResult
from outsole.server.database import Database
from outsole.server.galleries import Galleries
from outsole.server.links import Links
from outsole.server.prints import Prints
from outsole.server.shelf import Shelf
from outsole.server.users import User, Users

Result = TypeVar("Result")
#: How many pictures are received, and how many worked on, at once. Other requests wait their turn.
AT_ONCE = 3
#: Uploads, and searches with their files, may each take this much memory, or that of the largest upload.
SHELF_BYTES = 1_000_000_000
BUSY_S = 30
PREVIEW_PX = 3000


class Held(NamedTuple):
    file: Upload
    sha256: str
    preview: bytes


class Found(NamedTuple):
    gallery: str
    result: SearchResult
    sha256: str


def jpeg(image: Image.Image) -> bytes:
    image.save(file := BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def download(content: bytes | str, media_type: str, name: str) -> Response:
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
    return Response(content, media_type=media_type, headers={"Content-Disposition": disposition})


class Desk:
    def __init__(self, database: Database, galleries: Galleries, max_upload_bytes: int) -> None:
        self.galleries, self.max_upload_bytes = galleries, max_upload_bytes
        self.users, self.prints = Users(database), Prints(database)
        self.links = Links(database, self.prints, galleries)
        room = max(SHELF_BYTES, 2 * max_upload_bytes)
        self.uploads, self.searches = Shelf[Held]("upload", room), Shelf[Found]("search", room)
        self.receiving, self._working = CapacityLimiter(AT_ONCE), Semaphore(AT_ONCE)

    def work(self, job: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
        """Run something that takes much memory or time, when its turn comes here and on a cluster."""
        with self._working:
            deadline = time.monotonic() + BUSY_S
            while True:
                try:
                    return job(*arguments, **options)
                except BusyError:
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(0.2)

    def hold(self, user: User, file: Upload) -> dict[str, Any]:
        with self._working, opened(file) as picture:
            held = Held(file, sha256(file.data).hexdigest(), jpeg(picture.reduced(PREVIEW_PX)))
        key, (width, height) = self.uploads.put(user, held, len(file.data) + len(held.preview)), picture.size
        return {"upload": key, "name": file.name, "sha256": held.sha256, "width": width, "height": height}


async def _desk(request: Request) -> Desk:
    return request.app.state.desk


async def _user(request: Request) -> User:
    return request.user


async def _curator(request: Request) -> User:
    if request.user.role != "curator":
        raise HTTPException(403, "Only a curator may do that.")
    return request.user


TheDesk = Annotated[Desk, Depends(_desk)]
Anyone = Annotated[User, Depends(_user)]
Curator = Annotated[User, Depends(_curator)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, le=10**9)]

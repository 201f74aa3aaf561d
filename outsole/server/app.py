"""Put the routes, the page and the guard together, and listen."""

import mimetypes
import socket
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import uvicorn
from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from outsole.engine.errors import ClusterError, InputError, OutsoleError
from outsole.index_builder.versions import release
from outsole.server import case_routes, gallery_routes, search_routes
from outsole.server.database import ConflictError, Database, MissingError
from outsole.server.desk import Anyone, Curator, Desk, Limit, Offset, TheDesk
from outsole.server.galleries import Galleries
from outsole.server.guard import Guard, is_loopback
from outsole.server.users import Users

STATUSES = {MissingError: 404, ConflictError: 409, InputError: 400, ClusterError: 503, OutsoleError: 500}
router = APIRouter(tags=["server"])


@router.get("/session")
def session(desk: TheDesk, user: Anyone) -> dict[str, Any]:
    limits = {"max_upload_bytes": desk.max_upload_bytes, "release": release()}
    return {"user": user.name, "role": user.role, "pending_links": desk.links.pending(), **limits}


@router.get("/log")
def log(desk: TheDesk, _: Curator, limit: Limit = 100, offset: Offset = 0) -> dict[str, Any]:
    """What named users have searched, changed and exported, newest first."""
    return {"log": desk.users.log(limit, offset)}


def _explain(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code)
    if isinstance(error, RequestValidationError):
        faults = (f"{'.'.join(map(ascii, fault['loc'][1:]))}: {fault['msg']}" for fault in error.errors())
        return JSONResponse({"error": "; ".join(faults).replace("'", "")}, 422)
    return JSONResponse({"error": str(error)}, next(code for kind, code in STATUSES.items() if isinstance(error, kind)))


def create_app(desk: Desk, named: bool) -> FastAPI:
    # FastAPI's own pages of documentation would load their scripts from the internet.
    app = FastAPI(title="outsole", version=release(), openapi_url="/api/openapi.json", docs_url=None, redoc_url=None)
    app.state.desk = desk
    for routes in (router, search_routes.router, case_routes.router, gallery_routes.router):
        app.include_router(routes, prefix="/api")
    for kind in (OutsoleError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    mimetypes.add_type("text/javascript", ".js")  # Windows may say otherwise, and modules would then not load.
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    app.add_middleware(Guard, users=desk.users, named=named, max_upload_bytes=desk.max_upload_bytes)
    return app


class Listening(NamedTuple):
    url: str
    server: uvicorn.Server
    socket: socket.socket

    def run(self) -> None:
        """Until it is interrupted, or `server.should_exit` is set."""
        self.server.run([self.socket])


@contextmanager
def listening(
    indexes: Mapping[str, str],
    data: Path,
    *,
    host: str = "127.0.0.1",
    port: int = 0,
    certificate: Path | None = None,
    key: Path | None = None,
    cluster: str | None = None,
    max_upload_mb: float = 600,
) -> Iterator[Listening]:
    """`indexes` has each gallery's location by name, and `data` is the folder of the server's own records."""
    database, exposed = Database(data), not is_loopback(host)
    if exposed and not certificate:
        raise InputError(f"Beyond loopback, as at '{host}', the server needs TLS. Give --tls-cert and --tls-key.")
    if exposed and not Users(database).listed():
        raise InputError("Beyond loopback the server needs named users. Add them with `outsole user add`.")
    with Galleries(indexes, data / "galleries", cluster) as galleries:
        desk = Desk(database, galleries, int(max_upload_mb * 1e6))
        # An access log would put the names of unsaved files on disk.
        quiet: dict[str, Any] = {"access_log": False, "log_level": "warning", "server_header": False}
        config = uvicorn.Config(
            create_app(desk, exposed),
            ssl_certfile=certificate,
            ssl_keyfile=key,
            proxy_headers=False,
            ws="none",
            **quiet,
        )
        try:
            config.load()
        except (ssl.SSLError, OSError) as error:
            raise InputError(f"{certificate} and its key cannot be used ({error}). Give them as PEM files.") from None
        try:
            door = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            raise InputError(f"Cannot listen at {host}:{port}: {error.strerror}. Give another --port.") from None
        with door:
            door.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer would wait 40 ms
            desk.links.catch_up()
            url = f"http{'s' * bool(certificate)}://{f'[{host}]' if ':' in host else host}:{door.getsockname()[1]}"
            yield Listening(url, uvicorn.Server(config), door)

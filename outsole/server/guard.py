"""What every request must pass before any of its body is read, and the headers of every answer."""

from base64 import b64decode
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from outsole.server.users import LOCAL, User, Users

UPLOADS = "/api/uploads"
MAX_MESSAGE_BYTES = 4_000_000
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; form-action 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",  # Evidence stays out of the browser's cache on disk.
}


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def _names_loopback(host_header: str) -> bool:
    with suppress(ValueError):
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    return False


def _from_another_site(scope: Scope, headers: Headers) -> bool:
    """A link to the page itself is harmless."""
    if scope["method"] == "GET" and scope["path"] == "/" and headers.get("sec-fetch-dest") == "document":
        return False
    origin = headers.get("origin")
    foreign = origin is not None and origin.partition("://")[2] != headers.get("host")
    return foreign or headers.get("sec-fetch-site", "none") not in ("same-origin", "none")


def _refusal(status: int, message: str) -> JSONResponse:
    challenge = {"WWW-Authenticate": 'Basic realm="outsole", charset="UTF-8"'} if status == 401 else None
    return JSONResponse({"error": message}, status, challenge)


class Guard:
    """With `named`, or once there is a user, everyone must sign in."""

    def __init__(self, app: ASGIApp, users: Users, named: bool, max_upload_bytes: int) -> None:
        self._app, self._users, self._named, self._max_upload_bytes = app, users, named, max_upload_bytes

    def _signed_in(self, headers: Headers) -> User | None:
        scheme, _, encoded = headers.get("authorization", "").partition(" ")
        try:
            name, password = b64decode(encoded).decode().split(":", 1)
        except ValueError:
            return None
        return self._users.check(name, password) if scheme.lower() == "basic" else None

    def _admit(self, scope: Scope) -> User | JSONResponse:
        headers = Headers(scope=scope)
        if _from_another_site(scope, headers):
            return _refusal(403, "Other web pages may not use this server.")
        self._named = self._named or bool(self._users.listed())
        if not self._named:
            # Another name may be a stranger's that points here, and a proxy may bring anyone.
            if not _names_loopback(headers.get("host", "")) or {"forwarded", "x-forwarded-for"} & {*headers}:
                return _refusal(403, "With no users, this server answers only as localhost. See `outsole user add`.")
            user: User | None = LOCAL
        else:
            user = self._signed_in(headers)
        if not user:
            return _refusal(401, "Sign in with your name and password.")
        if "transfer-encoding" in headers:
            return _refusal(411, "Send the body with a Content-Length.")
        limit = self._max_upload_bytes if scope["path"] == UPLOADS else MAX_MESSAGE_BYTES
        if int(headers.get("content-length", 0)) > limit:
            return _refusal(413, f"That is larger than this server's limit of {limit / 1e6:g} MB.")
        return user

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if isinstance(outcome := await run_in_threadpool(self._admit, scope), User):
            return await self._app({**scope, "user": outcome}, receive, with_headers)
        return await outcome(scope, receive, with_headers)

"""An index in an S3 bucket. The endpoint, region and credentials come from the usual AWS_ variables."""

import os
from collections.abc import Callable, Iterable
from datetime import timedelta

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError

from outsole.engine.errors import StoreError
from outsole.index_builder.store import Item, Ranges, Result, Store, side_by_side

#: Without all of one of these, obstore would ask the cloud's metadata address for credentials.
CREDENTIALS = (
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
    ("AWS_METADATA_ENDPOINT",),
)
ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")


class S3Store(Store):
    failures = (OSError, BaseError, ValueError)
    advice = "Check the bucket's name, AWS_ENDPOINT_URL, AWS_REGION and your credentials."

    def __init__(self, location: str) -> None:
        self.location, self._exclusive = location, False
        bucket, _, prefix = location.removeprefix("s3://").partition("/")
        if not any(all(map(os.environ.get, names)) for names in CREDENTIALS):
            raise StoreError(
                f"{self.location}: there are no credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
                "or AWS_METADATA_ENDPOINT to use this machine's role."
            )
        plain = any(os.environ.get(name, "").startswith("http://") for name in ENDPOINTS)
        with self._explained("", "opened"):
            self._bucket = obstore.store.S3Store(
                bucket,
                prefix=prefix or None,
                client_options={"allow_http": plain, "connect_timeout": "5s", "read_timeout": "20s", "timeout": "15m"},
                retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=30)},
            )

    def each(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return side_by_side(function, items)

    def _names(self, folder: str) -> list[str]:
        found = obstore.list_with_delimiter(self._bucket, folder or None)
        paths = [*found["common_prefixes"], *(entry["path"] for entry in found["objects"])]
        # A console's "create folder" leaves an object that has the folder's own name.
        return [path.rpartition("/")[2] for path in paths if path != folder]

    def _get(self, name: str) -> bytes:
        return obstore.get(self._bucket, name).bytes().to_bytes()

    def _get_ranges(self, name: str, ranges: Ranges) -> list[bytes]:
        starts, lengths = zip(*ranges, strict=True)
        pieces = obstore.get_ranges(self._bucket, name, starts=starts, lengths=lengths, coalesce=1 << 16)
        return [piece.to_bytes() for piece in pieces]

    def _put_if_absent(self, name: str, data: bytes) -> bool:
        try:
            obstore.put(self._bucket, name, data, mode="create")
        except AlreadyExistsError:
            return False
        return True

    def _put(self, name: str, data: bytes) -> bool:
        created = self._put_if_absent(name, data)
        if not self._exclusive and self._put_if_absent(name, data):
            raise StoreError(
                f"{self.location}: the server ignores conditional writes (If-None-Match), so two writers could "
                "overwrite each other. Use one that supports them."
            )
        self._exclusive = True
        return created

    def _delete(self, name: str) -> None:
        below = [entry["path"] for entry in obstore.list(self._bucket, name).collect()]
        obstore.delete(self._bucket, below or name)

"""A real S3 server for the tests: SeaweedFS, with one bucket."""

import json
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import obstore

BUCKET, KEY, SECRET = "soles", "tests", "not-a-secret"


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def serving(folder, host="127.0.0.1"):
    """Yields the variables that lead to it. Only its S3 port listens on `host`."""
    identity = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = ports | {
        "dir": folder,
        "ip": "127.0.0.1",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 256,
        "master.peers": "none",
        "volume.max": 50,
        "s3.ip.bind": host,
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
    }
    command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    endpoint = f"http://{host}:{ports['s3.port']}"
    with (folder / "log").open("wb") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server:
        try:
            bucket = obstore.store.S3Store(
                BUCKET,
                endpoint=endpoint,
                access_key_id=KEY,
                secret_access_key=SECRET,
                client_options={"allow_http": True},
                retry_config={"max_retries": 0},
            )
            for _ in range(600):
                with suppress(obstore.exceptions.BaseError, OSError):
                    # The first write creates the bucket. Only one of some size waits for a volume.
                    obstore.put(bucket, "ready", bytes(1 << 20))
                    break
                assert server.poll() is None, (folder / "log").read_text()
                time.sleep(0.2)
            yield {"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
        finally:
            server.kill()

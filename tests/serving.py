"""A real server on a free port of loopback, in a thread of this process."""

import time
from contextlib import contextmanager
from threading import Thread

import httpx

from outsole.server.app import listening

HOSTILE = """=1+1 <img src=x onerror="window.pwned=1"> '$(id)' {{7}}"""
AT_20 = {"scale": {"ppcm": 20}}


@contextmanager
def serving(indexes, data, verify=True, **options):
    """Yields a client of its API."""
    with listening(indexes, data, **options) as door:
        thread = Thread(target=door.run, daemon=True)
        thread.start()
        while thread.is_alive() and not door.server.started:
            time.sleep(0.01)
        try:
            with httpx.Client(base_url=f"{door.url}/api", timeout=300, verify=verify, trust_env=False) as client:
                yield client
        finally:
            door.server.should_exit = True
            thread.join(60)


def ok(response):
    assert response.is_success, response.text
    return response.json()


def upload(api, path, name=None):
    return ok(api.post("uploads", params={"name": name or path.name}, content=path.read_bytes()))["upload"]

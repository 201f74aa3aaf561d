"""A real server on a free port of loopback, in a thread of this process."""

import time
from contextlib import contextmanager
from threading import Thread

import httpx
import numpy as np
from PIL import Image, ImageDraw

from outsole.engine.synth import cases, prints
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


def photograph(path, seed, treads=(2,), millimetres=True):
    """Prints of those soles side by side, at 80 px/cm. The ruler's 0 and 20 cm are at y = 400 and 2000."""
    rng = np.random.default_rng(seed)
    inks = [np.pad(cases.tread(1, tread), ((20, 20), (40, 120))) for tread in treads]
    grey = np.hstack([prints.impression(rng, ink) * 110 + rng.normal(95, 14, ink.shape) for ink in inks])
    image = Image.fromarray(grey.clip(0, 255).astype(np.uint8)).rotate(seed * 4 / len(treads), fillcolor=205)
    image = image.resize((4 * image.width, 4 * image.height))
    pen, x = ImageDraw.Draw(image), image.width - 280
    pen.rectangle((x, 320, x + 180, 2080), 250)
    for mm in range(0, 201, 1 if millimetres else 10):
        pen.line((x, 400 + 8 * mm, x + (30 if mm % 5 else 50 if mm % 10 else 80), 400 + 8 * mm), 0, 2)
        pen.text((x + 96, 376 + 8 * mm), "" if mm % 10 else str(mm // 10), 0, font_size=40)
    image.save(path)
    return path


def ok(response):
    assert response.is_success, response.text
    return response.json()


def upload(api, path, name=None):
    return ok(api.post("uploads", params={"name": name or path.name}, content=path.read_bytes()))["upload"]

"""Every release must open the indexes in tests/stored, and give the first hits that were recorded with them.

`python tests/test_stored_index.py` writes the one for the current format. Once that is released, leave it as it is.
"""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
from PIL import Image

import outsole
from outsole.engine.synth import cases
from outsole.index_builder.versions import FORMAT_VERSION

STORED = Path(__file__).with_name("stored")
SCALE = outsole.Scale(20)
#: For each probe, which is a piece of the sole of that number.
SEARCHES = {
    0: {"upright": True, "version": 1},
    1: {"upright": True, "where": {"brand": "Nike"}},
    4: {"upright": False},
}


def first_hits(folder, searches):
    with outsole.Searcher(folder / "index") as searcher:
        results = [searcher.search(folder / f"{probe}.png", SCALE, top=1, **own) for probe, own in searches.items()]
    return [[result.hits[0].id, result.hits[0].metadata, result.searched, result.version] for result in results]


@pytest.mark.parametrize("number", range(1, FORMAT_VERSION + 1))
def test_a_stored_index_opens_gives_the_same_first_hits_and_can_be_changed(number, tmp_path):
    shutil.unpack_archive(STORED / f"format-{number}.zip", tmp_path)
    recorded = json.loads((tmp_path / "recorded.json").read_text())
    assert first_hits(tmp_path, recorded["searches"]) == recorded["hits"]
    outsole.add_references(tmp_path / "index", tmp_path / "0.png", SCALE)
    assert outsole.compact_index(tmp_path / "index").references == 4
    assert outsole.verify_index(tmp_path / "index").problems == ()


def regenerate(work):
    gallery, folder = work / "gallery", work / "stored"
    gallery.mkdir()
    folder.mkdir()
    for number in range(5):
        sole = Image.fromarray(cases.reference(1, number)).crop((60, 80, 180, 224))
        sole.save((gallery if number < 4 else work) / f"sole-{number}.png")
        if number in SEARCHES:
            sole.crop((12, 24, 108, 120)).rotate(0 if SEARCHES[number]["upright"] else 90).save(
                folder / f"{number}.png"
            )
    index = folder / "index"
    outsole.build_index(gallery, index, SCALE, metadata={"sole-1": {"brand": "Nike"}, "sole-2": {"brand": "Puma"}})
    outsole.add_references(index, work / "sole-4.png", SCALE)
    outsole.remove_references(index, "sole-0")
    outsole.purge_references(index, "sole-3")
    hits = first_hits(folder, SEARCHES)
    assert [hit[0] for hit in hits] == [f"sole-{number}" for number in SEARCHES], hits
    (folder / "recorded.json").write_text(json.dumps({"searches": SEARCHES, "hits": hits}))
    print(shutil.make_archive(STORED / f"format-{FORMAT_VERSION}", "zip", folder))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        regenerate(Path(name))

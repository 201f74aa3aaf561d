import os
import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest
import zarr
from conftest import REFERENCES, SCALE, gallery_of, hits, ids, listing, run
from PIL import Image

from outsole import (
    InputError,
    Searcher,
    StoreError,
    add_references,
    build_index,
    compact_index,
    index_info,
    rebuild_index,
    remove_references,
    sync_index,
)
from outsole.engine.learned import LearnedModel
from outsole.index_builder import presets, versions, writing
from outsole.index_builder.groups import CHUNK_BYTES, Group, Rows, write_group, zarr_files
from outsole.index_builder.store import open_store


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def shard_rows(index):
    return [shard.rows for shard in versions.read_manifest(open_store(index)).shards]


def interrupt_at(count):
    def progress(done, total):
        if done == count:
            raise KeyboardInterrupt

    return progress


@pytest.fixture
def encoded(monkeypatch):
    """The pictures that the default model is given."""
    pictures, encode = [], LearnedModel.encode
    monkeypatch.setattr(LearnedModel, "encode", lambda self, image: pictures.append(image) or encode(self, image))
    return pictures


def test_an_index_grown_from_one_reference_ranks_like_one_built_at_once(data, searcher, probe, tmp_path):
    files = sorted((data / "references").iterdir(), reverse=True)
    build_index(files[0], tmp_path, SCALE)
    with Searcher(tmp_path) as single:
        assert [hit.id for hit in single.search(probe, SCALE).hits] == [files[0].stem]
    for batch in (files[1:2], files[2:9], files[9:]):
        add_references(tmp_path, batch, SCALE)
    with Searcher(tmp_path) as grown:
        for upright in (True, False):
            ours, theirs = (side.search(probe, SCALE, top=REFERENCES, upright=upright) for side in (grown, searcher))
            assert listing(ours) == listing(theirs)
    assert (index_info(tmp_path).version, index_info(tmp_path).references) == (4, REFERENCES)


def test_ids_are_paths_in_any_script(soles, tmp_path):
    gallery = gallery_of(soles, tmp_path / "in", "nike/air-90.PNG", "puma/air-90.png", "靴 1.5.png", "cafe\u0301.png")
    (gallery / "notes.txt").write_text("bought in May")
    (gallery / "nike/air-90.CR2").write_text("the raw file of the PNG")
    (gallery / "._air-90.png").write_text("resource fork")
    report = build_index(gallery, tmp_path / "index", SCALE)
    assert ids(tmp_path / "index") == ["café", "nike/air-90", "puma/air-90", "靴 1.5"]
    assert (report.failures, report.ignored) == ((), (gallery / "nike/air-90.CR2", gallery / "notes.txt"))


def test_two_files_with_one_id_are_an_error(soles, tmp_path):
    with pytest.raises(InputError, match=r"a\.bmp and .*a\.png would both get the id 'a'"):
        build_index(gallery_of(soles, tmp_path / "in", "a.png", "a.bmp"), tmp_path / "index", SCALE)


def test_a_bad_picture_is_named_and_does_not_stop_the_build(soles, tmp_path):
    gallery = gallery_of(soles, tmp_path / "in", "good.png")
    (gallery / "phone.heic").write_bytes(b"unreadable")
    report = build_index(gallery, tmp_path / "index", SCALE, shards=2)
    assert (ids(tmp_path / "index"), report.added) == (["good"], 1)
    assert [str(gallery / "phone.heic") in failure for failure in report.failures] == [True]


def test_a_build_overwrites_nothing(data, index, tmp_path):
    (tmp_path / "thesis.doc").write_text("the only copy")
    gallery_of(sorted((data / "references").iterdir()), tmp_path / "shoes", "models/air.png")
    before = snapshot(tmp_path) | snapshot(index)
    for target in (index, tmp_path, tmp_path / "thesis.doc", tmp_path / "shoes"):
        with pytest.raises(InputError, match="already exists"):
            build_index(data / "references", target, SCALE)
    assert snapshot(tmp_path) | snapshot(index) == before


def test_an_interrupted_build_resumes_with_the_shards_whose_pictures_are_unchanged(soles, fragment, location, tmp_path):
    gallery = gallery_of(soles, tmp_path / "in", *(f"{name}.png" for name in "abcdefgh"))
    with pytest.raises(KeyboardInterrupt):
        build_index(gallery, location, SCALE, shards=4, progress=interrupt_at(7))
    with pytest.raises(StoreError, match="did not finish"):
        Searcher(location)
    shutil.copy(soles[9], gallery / "c.png")
    shutil.copy(soles[10], gallery / "0.png")
    report = build_index(gallery, location, SCALE, shards=4)
    assert (report.added, report.resumed) == (9, 4)
    build_index(gallery, tmp_path / "fresh", SCALE)
    assert hits(location, fragment) == hits(tmp_path / "fresh", fragment)
    store = open_store(location)
    assert sum(bool(store.peek(f"shards/{name}/zarr.json")) for name in store.names("shards")) == 4


def test_a_resumed_build_encodes_only_the_rest_and_trusts_no_damaged_shard(soles, encoded, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        build_index(soles[0].parent, tmp_path, SCALE, shards=5, progress=interrupt_at(10))
    min(tmp_path.glob("shards/*/rows/pictures/c/0")).write_bytes(b"torn")
    encoded.clear()
    assert build_index(soles[0].parent, tmp_path, SCALE).resumed == 6
    assert len(encoded) == REFERENCES - 6


def test_another_scale_resumes_nothing(soles, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        build_index(soles[0].parent, tmp_path, SCALE, shards=5, progress=interrupt_at(4))
    assert build_index(soles[0].parent, tmp_path, type(SCALE)(21)).resumed == 0


def test_shards_are_even_and_bounded_and_compact_leaves_full_ones_alone(soles, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "MAX_SHARD_ROWS", 4)
    build_index(gallery_of(soles, tmp_path / "in", *(f"{n}.png" for n in range(11))), index := tmp_path / "i", SCALE)
    assert shard_rows(index) == [4, 4, 3]
    for sole in soles[11:14]:
        add_references(index, sole, SCALE)
    before = versions.read_manifest(open_store(index)).shards
    assert [compact_index(index).version for _ in range(2)] == [5, 5]
    assert versions.read_manifest(open_store(index)).shards[:3] == before[:3]
    assert shard_rows(index) == [4, 4, 3, 3]
    compact_index(index, shards=7)
    assert shard_rows(index) == [2] * 7


def test_sync_follows_content_and_removes_only_what_it_is_told_to_and_brought(soles, encoded, tmp_path):
    gallery, index = gallery_of(soles, tmp_path / "in", "a.png", "b.png", "c.png", "d/e.png"), tmp_path / "index"
    build_index(gallery, index, SCALE, metadata={"b": {"brand": "Puma"}, "c": {"brand": "Nike"}})
    add_references(index, [soles[5], gallery / "d"], SCALE)
    encoded.clear()
    (gallery / "a.png").touch()
    assert (sync_index(index, gallery, None).version, encoded) == (2, [])

    times = (gallery / "b.png").stat()
    shutil.copy(soles[6], gallery / "b.png")
    os.utime(gallery / "b.png", ns=(times.st_atime_ns, times.st_mtime_ns))
    (gallery / "c.png").rename(gallery / "d/c.png")
    (gallery / "d/e.png").unlink()
    report = sync_index(index, gallery, SCALE)
    assert (report.added, report.replaced, report.removed, report.missing) == (2, ("b",), (), ("c", "d/e"))
    assert len(encoded) == 2

    (link := tmp_path / "link").symlink_to(gallery)
    assert sync_index(index, link, SCALE, delete=True).removed == ("c", "d/e")
    assert ids(index) == ["a", "b", "d/c", "e", "s05"]
    with Searcher(index) as searcher:
        assert [searcher.metadata(name)["brand"] for name in ("a", "b", "d/c")] == ["", "Puma", "Nike"]
        np.testing.assert_array_equal(searcher.picture("b"), Image.open(soles[6]))


def test_sync_keeps_a_reference_whose_file_is_broken_or_that_came_from_elsewhere(soles, fragment, tmp_path):
    gallery, index = gallery_of(soles, tmp_path / "in", "a.png", "b.png"), tmp_path / "index"
    build_index(gallery, index, SCALE)
    add_references(index, soles[5], SCALE)
    before = hits(index, fragment)
    (gallery / "a.png").write_bytes(b"half a copy")
    shutil.copy(soles[6], gallery / "s05.png")
    result = run("index", "sync", index, gallery, "--ppcm", 20, "--delete")
    assert (result.exit_code, "a.png" in result.stderr, "another picture as 's05'" in result.stderr) == (1, True, True)
    assert hits(index, fragment) == before


def test_sync_refuses_a_folder_that_is_empty_or_cannot_be_read(soles, tmp_path, monkeypatch):
    gallery, index = gallery_of(soles, tmp_path / "in", "a.png", "share/b.png"), tmp_path / "index"
    build_index(gallery, index, SCALE)

    def refused(cause):
        with pytest.raises(InputError, match=cause):
            sync_index(index, gallery, SCALE, delete=True)

    def forbidden(folder, iterdir=Path.iterdir):
        if folder.name == "share":
            raise PermissionError(13, "Permission denied")
        return iterdir(folder)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "iterdir", forbidden)
        refused("share: Permission denied")
    shutil.rmtree(gallery / "share")
    (gallery / "share").symlink_to(tmp_path / "unmounted")
    refused("leads nowhere")
    (gallery / "share").unlink()
    (gallery / "a.png").unlink()
    refused("holds no JPEG")
    gallery.rmdir()
    refused("no such file or folder")
    assert (ids(index), index_info(index).version) == (["a", "share/b"], 1)


def test_remove_is_all_or_nothing_and_an_index_may_be_emptied(soles, fragment, tmp_path):
    build_index(gallery_of(soles, tmp_path / "in", "a.png", "b.png"), index := tmp_path / "index", SCALE)
    with pytest.raises(InputError, match="no reference 'c'"):
        remove_references(index, ["a", "c"])
    assert remove_references(index, ["a", "b"]).references == 0
    with pytest.raises(InputError, match="holds no reference"):
        hits(index, fragment)
    add_references(index, soles[0], SCALE)
    assert ids(index) == ["s00"]


def test_rebuild_needs_no_original_and_leaves_older_versions_their_model(soles, fragment, tmp_path):
    gallery, index = gallery_of(soles, tmp_path / "in", "a.png", "b.png", "c.png"), tmp_path / "index"
    build_index(gallery, index, SCALE, metadata={"c": {"brand": "Nike"}})
    remove_references(index, "b")
    (gallery / "b.png").unlink()
    build_index(gallery, tmp_path / "fresh", SCALE, model="cabm-log")
    shutil.rmtree(gallery)
    before = hits(index, fragment)
    with Searcher(index) as live:
        assert rebuild_index(index, model="cabm-log").added == 2
        assert listing(live.search(fragment, SCALE, upright=True)) == hits(tmp_path / "fresh", fragment) != before
        assert (live.metadata("c"), index_info(index).model) == ({"brand": "Nike"}, "cabm-log")
    assert hits(index, fragment, version=2) == before


def test_a_rebuild_that_would_lose_a_reference_changes_nothing(soles, tmp_path, monkeypatch):
    build_index(soles[0], tmp_path, SCALE)

    def refuse(self, image):
        raise InputError("it shows no tread pattern.")

    monkeypatch.setattr(LearnedModel, "encode", refuse)
    with pytest.raises(InputError, match="cannot use s00, so nothing was changed"):
        rebuild_index(tmp_path)
    assert index_info(tmp_path).version == 1


def test_an_existing_id_is_replaced_only_when_asked_and_only_by_a_good_picture(soles, probe, tmp_path):
    index = tmp_path / "index"
    build_index(gallery_of(soles, tmp_path / "old", "a.png", "b.png"), index, SCALE)
    new = gallery_of(soles, tmp_path / "new", "b.png")
    (new / "a.png").write_bytes(b"broken")
    with pytest.raises(InputError, match=r"already has the id 'a'.*--replace"):
        add_references(index, [new], SCALE)
    assert len(add_references(index, [new], SCALE, existing="replace").failures) == 1
    with Searcher(index) as searcher:
        np.testing.assert_array_equal(searcher.picture("b"), Image.open(new / "b.png"))
        first, second = searcher.search(probe, SCALE, upright=True).hits
    assert (first.id, second.id, first.score) == ("a", "b", second.score)
    assert index_info(index).scales == {str(SCALE): 2}


def test_adding_the_gallery_again_picks_up_only_what_is_missing(soles, tmp_path):
    gallery, index = gallery_of(soles, tmp_path / "in", "1.png"), tmp_path / "index"
    build_index(gallery, index, SCALE)
    gallery_of(soles, gallery, "1.png", "nike/1.png")
    assert [add_references(index, str(gallery), SCALE, existing="skip").added for _ in range(2)] == [1, 0]
    assert (ids(index), index_info(index).version) == (["1", "nike/1"], 2)


def test_an_index_uses_its_own_weights(data, searcher, index, probe, tmp_path, monkeypatch):
    shutil.copytree(index, tmp_path / "moved")
    monkeypatch.setattr(presets, "resources", None)
    with Searcher(tmp_path / "moved") as moved:
        assert listing(moved.search(probe, SCALE, upright=True)) == listing(searcher.search(probe, SCALE, upright=True))


def test_plain_zarr_and_parquet_readers_open_the_index(index):
    folder = min((index / "shards").iterdir())
    catalogue, shard = pandas.read_parquet(folder / "catalogue.parquet"), zarr.open_group(folder, mode="r")
    assert [row.tobytes().decode() for row in shard["ids"][:]] == list(catalogue.id)
    picture = np.asarray(Image.open(catalogue.source[0]))
    np.testing.assert_array_equal(shard["rows/pictures"][: picture.size], picture.ravel())
    weights = zarr.open_group(min((index / "models").iterdir()), mode="r")
    for name, array in presets.create_model("default").arrays().items():
        np.testing.assert_array_equal(weights[name][...], array)


def test_arrays_and_rows_of_any_shape_come_back(location):
    rng, store = np.random.default_rng(0), open_store(location)
    rows = [rng.integers(256, size=n, dtype=np.uint8) for n in (1, CHUNK_BYTES, 3 * CHUNK_BYTES + 1, 77)]
    rows.append(np.zeros(2 * CHUNK_BYTES, np.uint8))
    arrays = {
        "a": np.zeros((0, 2), np.int16),
        "b": np.array(2.5),
        "c": np.eye(3, dtype="f2")[::-1].T,
        "d": np.eye(2) > 0,
    }
    group = Group(store, write_group(store, "g", {}, zarr_files(arrays, {"x": rows})))
    assert [row.tobytes() for row in Rows(group, "x").read([4, 3, 2, 1, 0])] == [row.tobytes() for row in rows[::-1]]
    for name, array in arrays.items():
        np.testing.assert_array_equal(group.arrays()[name], array, strict=True)


def test_a_newer_format_is_refused(index, monkeypatch):
    monkeypatch.setattr(versions, "FORMAT_VERSION", 0)
    with pytest.raises(StoreError, match="Upgrade outsole"):
        Searcher(index)

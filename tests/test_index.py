import shutil

import numpy as np
import pandas
import pytest
import zarr
from conftest import REFERENCES, SCALE, listing
from PIL import Image

from outsole import InputError, Searcher, StoreError, add_references, build_index, index_info
from outsole.index_builder import build, manifest, presets
from outsole.index_builder.groups import CHUNK_BYTES, Rows, read_group, write_group
from outsole.index_builder.store import Store


def gallery_of(data, folder, *names):
    for number, name in enumerate(names, 1):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(data / f"references/{number:05d}.png", folder / name)
    return folder


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def ids(index):
    with Searcher(index) as searcher:
        return searcher.ids()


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


def test_ids_are_paths_in_any_script(data, tmp_path):
    gallery = gallery_of(data, tmp_path / "in", "nike/air-90.PNG", "puma/air-90.png", "靴 1.5.png", "cafe\u0301.png")
    (gallery / "notes.txt").write_text("bought in May")
    (gallery / "nike/air-90.CR2").write_text("the raw file of the PNG")
    (gallery / "._air-90.png").write_text("resource fork")
    report = build_index(gallery, tmp_path / "index", SCALE)
    assert ids(tmp_path / "index") == ["café", "nike/air-90", "puma/air-90", "靴 1.5"]
    assert (report.failures, report.ignored) == ((), (gallery / "nike/air-90.CR2", gallery / "notes.txt"))


def test_two_files_with_one_id_are_an_error(data, tmp_path):
    with pytest.raises(InputError, match=r"a\.bmp and .*a\.png would both get the id 'a'"):
        build_index(gallery_of(data, tmp_path / "in", "a.png", "a.bmp"), tmp_path / "index", SCALE)


def test_a_bad_picture_is_named_and_does_not_stop_the_build(data, tmp_path):
    gallery = gallery_of(data, tmp_path / "in", "good.png")
    (gallery / "phone.heic").write_bytes(b"unreadable")
    report = build_index(gallery, tmp_path / "index", SCALE, shards=2)
    assert (ids(tmp_path / "index"), report.added) == (["good"], 1)
    assert [str(gallery / "phone.heic") in failure for failure in report.failures] == [True]


def test_a_build_overwrites_nothing(data, index, tmp_path):
    (tmp_path / "thesis.doc").write_text("the only copy")
    before = snapshot(tmp_path) | snapshot(index)
    for target in (index, tmp_path, tmp_path / "thesis.doc"):
        with pytest.raises(InputError, match="already exists"):
            build_index(data / "references", target, SCALE)
    assert snapshot(tmp_path) | snapshot(index) == before


def test_an_interrupted_build_leaves_nothing(data, tmp_path):
    def interrupt(done, total):
        if done == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build_index(data / "references", tmp_path / "index", SCALE, shards=5, progress=interrupt)
    assert not any(tmp_path.iterdir())


def test_shards_are_even_and_bounded(data, tmp_path, monkeypatch):
    monkeypatch.setattr(build, "MAX_SHARD_ROWS", 4)
    build_index(data / "references", tmp_path, SCALE)
    assert [shard.rows for shard in manifest.read_manifest(Store(tmp_path)).shards] == [4, 4, 4, 3]


def test_an_existing_id_is_replaced_only_when_asked_and_only_by_a_good_picture(data, probe, tmp_path):
    index = tmp_path / "index"
    build_index(gallery_of(data, tmp_path / "old", "a.png", "b.png"), index, SCALE)
    new = gallery_of(data, tmp_path / "new", "b.png")
    (new / "a.png").write_bytes(b"broken")
    with pytest.raises(InputError, match=r"already has the id 'a'.*--replace"):
        add_references(index, [new], SCALE)
    assert len(add_references(index, [new], SCALE, existing="replace").failures) == 1
    with Searcher(index) as searcher:
        np.testing.assert_array_equal(searcher.picture("b"), Image.open(new / "b.png"))
        first, second = searcher.search(probe, SCALE, upright=True).hits
    assert (first.id, second.id, first.score) == ("a", "b", second.score)
    assert index_info(index).scales == {str(SCALE): 2}


def test_adding_the_gallery_again_picks_up_only_what_is_missing(data, tmp_path):
    gallery, index = gallery_of(data, tmp_path / "in", "1.png"), tmp_path / "index"
    build_index(gallery, index, SCALE)
    gallery_of(data, gallery, "1.png", "nike/1.png")
    assert [add_references(index, str(gallery), SCALE, existing="skip").added for _ in range(2)] == [1, 0]
    assert (ids(index), index_info(index).version) == (["1", "nike/1"], 2)


def test_of_two_writers_one_is_told_to_run_again(data, tmp_path):
    files = sorted((data / "references").iterdir())
    build_index(files[0], tmp_path, SCALE)
    with pytest.raises(StoreError, match="changed by someone else"):
        add_references(tmp_path, files[1:2], SCALE, progress=lambda *_: add_references(tmp_path, files[2:3], SCALE))
    assert ids(tmp_path) == ["00001", "00003"]


def test_an_index_uses_its_own_weights(data, searcher, index, probe, tmp_path, monkeypatch):
    shutil.copytree(index, tmp_path / "moved")
    monkeypatch.setattr(presets, "resources", None)
    with Searcher(tmp_path / "moved") as moved:
        assert listing(moved.search(probe, SCALE, upright=True)) == listing(searcher.search(probe, SCALE, upright=True))


def test_plain_zarr_and_parquet_readers_open_the_index(data, index):
    catalogue = pandas.read_parquet(min((index / "catalogue").iterdir()))
    first = catalogue.iloc[0]
    shard = zarr.open_group(index / "shards" / first.shard, mode="r")
    assert shard.attrs["ids"] == list(catalogue.id)
    picture = np.asarray(Image.open(first.source))
    np.testing.assert_array_equal(shard["rows/pictures"][: picture.size], picture.ravel())
    assert zarr.open_group(index / "model", mode="r")["atoms"].shape[1] == 128


def test_rows_of_any_length_come_back(tmp_path):
    rng, store = np.random.default_rng(0), Store(tmp_path)
    rows = [rng.integers(256, size=n, dtype=np.uint8) for n in (1, CHUNK_BYTES, 3 * CHUNK_BYTES + 1, 77)]
    rows.append(np.zeros(2 * CHUNK_BYTES, np.uint8))
    files = write_group(store, "g", {}, {}, {"x": rows})
    reader = Rows(store, "g/rows/x/c/0", files["g/rows/x/c/0"], read_group(store, "g", files)[1]["x_bytes"])
    assert [reader[n].tobytes() for n in range(len(rows))] == [row.tobytes() for row in rows]


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [flip, lambda path: path.write_bytes(b""), lambda path: path.unlink()])
def test_damage_to_a_file_that_a_search_reads_is_named(data, probe, tmp_path, damage):
    files = sorted((data / "references").iterdir())
    build_index(files[0], tmp_path, SCALE)
    add_references(tmp_path, files[1:2], SCALE)
    patterns = (
        "manifests/*2.json",
        "model/zarr.json",
        "model/atoms/c/0/0",
        "shards/*/parts/c/0/0",
        "shards/*/zarr.json",
    )
    for pattern in (*patterns, "shards/*/rows/structures/c/0"):
        path = min(tmp_path.glob(pattern))
        intact = path.read_bytes()
        damage(path)
        with pytest.raises(StoreError) as failure, Searcher(tmp_path) as searcher:
            searcher.search(probe, SCALE, upright=True)
        assert str(path) in str(failure.value)
        path.write_bytes(intact)


def test_a_newer_format_is_refused(index, monkeypatch):
    monkeypatch.setattr(manifest, "FORMAT_VERSION", 0)
    with pytest.raises(StoreError, match="Upgrade outsole"):
        Searcher(index)

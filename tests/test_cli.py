import csv
import io
import json
import shutil
import subprocess
import sys

import pytest
from conftest import PROBES, REFERENCES, SCALE, gallery_of, run
from PIL import Image

from outsole import build_index, cli

SLOW_IMPORTS = {"ray", "pandas", "torch", "zarr", "obstore", "matplotlib", "scipy.fft", "outsole.engine.thesis"}
SLOW_IMPORTS |= {"fastapi", "pydantic", "jinja2", "pi_heif"}


def test_demo_leaves_a_picture_and_can_run_twice(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli, "DEMO_REFERENCES", 3)
    monkeypatch.setattr(cli, "DEMO_PROBES", 1)
    for folder in ("outsole-demo", "outsole-demo-2"):
        assert run("demo").exit_code == 0
        assert Image.open(tmp_path / folder / "hits.png").width > 500


def test_synth_is_seeded_and_overwrites_nothing(data, tmp_path):
    assert run("synth", tmp_path, "--references", 2, "--seed", 1).exit_code == 0
    first, second = ((tmp_path / f"references/0000{n}.png").read_bytes() for n in (1, 2))
    assert second == (data / "references/00002.png").read_bytes() != first
    assert "already exists" in run("synth", tmp_path, "--references", 1).stderr


def test_json_is_alone_on_standard_output_and_equals_the_api(index, searcher, probe):
    (result,) = json.loads(run("search", index, probe, "--dpi", 50.8, "--top", 4, "--format", "json").stdout)["results"]
    expected = [(hit.rank, hit.id, hit.score) for hit in searcher.search(probe, SCALE, top=4).hits]
    assert [(hit["rank"], hit["id"], hit["score"]) for hit in result["hits"]] == expected
    assert (result["probe"], result["scale"]) == (str(probe), {"ppcm": 20, "source": "given as 50.8 dpi"})


def test_the_table_shows_the_scale_and_its_source(index, probe, tmp_path):
    output = run(
        "search", index, probe, "--ruler", "0,0,0,100,5", "--upright", "--picture", tmp_path / "hits.png"
    ).stdout
    assert f"20 px/cm (ruler: 5 cm from (0, 0) to (0, 100)): searched {REFERENCES} of {REFERENCES} references" in output
    assert Image.open(tmp_path / "hits.png").width > 500


def test_eval_ranks_every_probe_and_plots(index, data, tmp_path):
    options = ("--ppcm", 20, "--upright", "--format", "json", "--plot", tmp_path / "curves.png")
    report = json.loads(run("eval", index, data / "labels.csv", *options).stdout)
    assert len(report["probes"]) == PROBES
    assert report["cmc"]["1"] == sum(probe["rank"] == 1 for probe in report["probes"]) / PROBES
    assert 0.5 < report["roc"]["auc"] <= 1
    assert Image.open(tmp_path / "curves.png").width > 500
    assert "exists" in run("eval", index, data / "labels.csv", *options).stderr


def test_names_stay_text_in_csv_and_pictures(data, probe, tmp_path):
    name = r"=SUM(1,2) $x^$"
    shutil.copy(data / "references/00001.png", tmp_path / f"{name}.png")
    run("index", "build", tmp_path / f"{name}.png", tmp_path / "index", "--ppcm", 20)
    options = ("--ppcm", 20, "--upright", "--format", "csv", "--picture", tmp_path / "hits.png")
    (row,) = csv.DictReader(io.StringIO(run("search", tmp_path / "index", probe, *options).stdout))
    assert row["id"] == f"'{name}"


def test_a_bad_probe_fails_the_run_but_not_the_other_probes(index, probe, tmp_path):
    result = run("search", index, tmp_path / "lost\x1b.jpg", probe, "--ppcm", 20, "--upright", "--format", "json")
    assert result.exit_code == 1
    assert "lost\\x1b.jpg" in result.stderr
    assert [entry["probe"] for entry in json.loads(result.stdout)["results"]] == [str(probe)]


def test_build_add_and_info(data, tmp_path):
    (tmp_path / "bad.png").write_text("not a picture")
    assert run("index", "build", data / "references/00001.png", tmp_path / "i", "--ppcm", 20).exit_code == 0
    added = run("index", "add", tmp_path / "i", data / "references/00002.png", tmp_path / "bad.png", "--dpi", 50.8)
    assert (added.exit_code, "bad.png" in added.stderr) == (1, True)
    info = run("index", "info", tmp_path / "i").stdout
    assert "1 at 20 px/cm (given in px/cm); 1 at 20 px/cm (given as 50.8 dpi)" in info


def test_an_index_through_its_life(soles, fragment, location, tmp_path):
    def index(command, *arguments):
        result = run("index", command, location, *arguments)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    gallery = gallery_of(soles, tmp_path / "in", "a.png", "b.png")
    assert run("index", "build", gallery, location, "--ppcm", 20).exit_code == 0
    assert "Indexed 1" in index("add", soles[2], "--ppcm", 20)
    assert "Indexed 1" in index("sync", gallery_of(soles[3:], gallery, "d.png"), "--ppcm", 20)
    assert "Removed 1" in index("remove", "a")
    index("compact")
    index("rebuild")
    search = ("search", location, fragment, "--ppcm", 20, "--upright", "--format", "json", "--version", 1)
    (result,) = json.loads(run(*search).stdout)["results"]
    assert ([hit["id"] for hit in result["hits"]], result["version"], result["searched"]) == (["a", "b"], 1, 2)
    index("purge", "b")
    assert "purged from this version since it was published: 1" in run(*search, "--format", "table").stdout
    assert "Versions 7 to 8 remain" in index("prune", "--keep", 1)
    assert "has been pruned" in run(*search).stderr
    assert "intact" in index("verify")
    assert index("list").split() == ["id", "d", "s02"]
    history = json.loads(index("history", "--format", "json"))["versions"]
    assert [version["action"] for version in history] == [
        "build",
        "add",
        "sync",
        "remove",
        "compact",
        "rebuild",
        "purge",
        "prune",
    ]
    assert "erased b" in index("history")


def test_the_scale_is_never_guessed_from_a_tag_that_the_picture_does_not_confirm(index, probe, data, tmp_path):
    Image.open(probe).save(tagged := tmp_path / "tagged.jpg", dpi=(300, 300))
    for command in (
        ("search", index, tagged),
        ("index", "build", tagged, tmp_path / "new"),
        ("index", "add", index, tagged),
    ):
        result = run(*command)
        assert result.exit_code == 1
        assert f"{tagged}: the scale is unknown" in result.stderr
        assert "--ppcm" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("search absent {probe} --ppcm 20", "no such index"),
        ("search gs://soles/index {probe} --ppcm 20", "folder or at s3://"),
        ("search {index} {probe} --ppcm 20 --version 2", "Version 2 of"),
        ("search {index} {probe} --ppcm 20 --where brand", "COLUMN=VALUE"),
        ("search {index} {probe} --ppcm 20 --where brand=Nike", "no column 'brand'"),
        ("index build {probe} new --ppcm 20 --metadata absent.csv", "absent.csv"),
        ("index remove {index} 17", "no reference '17'"),
        ("index purge {index} 17", "nothing was purged"),
        ("index verify absent", "no such index"),
        ("cluster status", "No outsole cluster is up"),
        ("search {data} {probe} --ppcm 20", "not an index"),
        ("search {index} {probe} --ppcm 20 --dpi 300", "only one"),
        ("search {index} {probe} --ruler 1,2,3", "five numbers"),
        ("search {index} {probe} --ruler 1,2,1,2,5", "positive"),
        ("eval {index} absent.csv --ppcm 20", "absent.csv"),
        ("index build absent new --ppcm 20", "no such file or folder"),
        ("index build {index} new --ppcm 20", "holds no JPEG"),
        ("index build {probe} new --ppcm 20 --model sift", "Choose from: default"),
        ("index build {probe} new --ppcm 2000", "Check the scale"),
    ],
)
def test_failures_are_messages(arguments, cause, index, probe, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run(*(word.format(index=index, probe=probe, data=data) for word in arguments.split()))
    assert result.exit_code != 0
    assert cause in result.stderr
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        ("--help", {"numba", "numpy"}),
        (
            "search {index} {probe} --ppcm 20 --upright --where brand=nike",
            SLOW_IMPORTS,
        ),
    ],
)
def test_a_command_imports_only_what_it_needs(arguments, unwanted, soles, fragment, tmp_path):
    index, probe = tmp_path, fragment
    build_index(soles[0], index, SCALE, metadata={"s00": {"brand": "Nike"}})
    code = "import sys, outsole.cli; outsole.cli.main(standalone_mode=False); print(*sys.modules)"
    words = [word.format(index=index, probe=probe) for word in arguments.split()]
    output = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True, check=True).stdout
    assert not unwanted & set(output.splitlines()[-1].split())

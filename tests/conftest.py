import html
import json
import os
import re
import shlex
import shutil
from pathlib import Path
from secrets import token_hex

import pytest
import seaweed
from click.testing import CliRunner
from PIL import Image

import outsole
from outsole.cli import main
from outsole.index_builder.presets import create_model

SCALE = outsole.Scale(20)
SHARED = Path(__file__).parents[2] / "shared"
REFERENCES, PROBES = 15, 6


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip(f"../shared/{name} is absent; its terms or size keep it out of the project")
    return SHARED / name


def needs(present, what):
    if not present:
        assert not os.environ.get("CI"), f"CI must have {what}"
        pytest.skip(f"needs {what}")


def run(*arguments):
    """The CLI in this process. An exception that would show a traceback fails the test."""
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def replayed(report):
    """The ids and scores that a report's command gives."""
    program, *words = shlex.split(html.unescape(re.search(r'<pre id="replay">(.*?)</pre>', report, re.DOTALL)[1]))
    done = run(*words, "--format", "json")
    assert (program, done.exit_code) == ("outsole", 0), done.stderr
    return [(hit["id"], hit["score"]) for hit in json.loads(done.stdout)["results"][0]["hits"]]


def listing(result):
    return [(hit.id, hit.score, hit.pose, hit.parts.tobytes()) for hit in result.hits]


def gallery_of(soles, folder, *names):
    """A folder in which the first of `soles` have these file names."""
    for sole, name in zip(soles, names, strict=False):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(sole, folder / name)
    return folder


def ids(index, version=None):
    return [reference.id for reference in outsole.list_references(index, version=version)]


def hits(index, probe, **options):
    """Every reference, from a searcher of its own."""
    with outsole.Searcher(index) as searcher:
        return listing(searcher.search(probe, SCALE, upright=True, top=100, **options))


@pytest.fixture(scope="session", autouse=True)
def no_standing_cluster(tmp_path_factory):
    """The tests must not find, or stop, a cluster that their user has up."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def soles(data, tmp_path_factory):
    """Pieces of the generated references, which cost little to encode: s00.png, s01.png and so on."""
    folder = tmp_path_factory.mktemp("soles")
    for number, path in enumerate(sorted((data / "references").iterdir())):
        Image.open(path).crop((72, 96, 168, 192 + number % 3 * 24)).save(folder / f"s{number:02d}.png")
    return sorted(folder.iterdir())


@pytest.fixture(scope="session")
def fragment(soles, tmp_path_factory):
    """A probe of 3 cm, cut from the first of the soles."""
    path = tmp_path_factory.mktemp("fragment") / "fragment.png"
    Image.open(soles[0]).crop((16, 16, 80, 80)).save(path)
    return path


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    needs(shutil.which("weed"), "SeaweedFS's `weed` on the PATH")
    with seaweed.serving(tmp_path_factory.mktemp("seaweed")) as variables, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in variables.items():
            patch.setenv(name, value)
        yield


@pytest.fixture
def s3(s3_server):
    return f"s3://{seaweed.BUCKET}/{token_hex(4)}/ün ïdx"


@pytest.fixture(params=["folder", "s3"])
def location(request, tmp_path):
    """Where no index is yet."""
    return request.getfixturevalue("s3") if request.param == "s3" else tmp_path / "index"


@pytest.fixture(scope="session")
def model():
    return create_model("default")


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    outsole.synthesise(folder, REFERENCES, PROBES, seed=1)
    return folder


@pytest.fixture(scope="session")
def probe(data):
    return data / "probes/00001.jpg"


@pytest.fixture(scope="session")
def index(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    outsole.build_index(data / "references", folder, SCALE, shards=2)
    return folder


@pytest.fixture(scope="session")
def searcher(index):
    with outsole.Searcher(index) as opened:
        yield opened

from pathlib import Path

import pytest
from click.testing import CliRunner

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


def run(*arguments):
    """The CLI in this process. An exception that would show a traceback fails the test."""
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def listing(result):
    return [(hit.id, hit.score, hit.pose, hit.parts.tobytes()) for hit in result.hits]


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

from pathlib import Path

import numpy as np
import pytest
from conftest import SCALE

from outsole import Evaluation, InputError
from outsole.evaluation import Outcome
from outsole.labels import read_labels


def test_cmc_and_roc_of_a_worked_example():
    outcomes = tuple(Outcome(Path(), "", rank, score, 1.0) for rank, score in ((1, 9.0), (2, 4.0), (3, None)))
    evaluation = Evaluation(outcomes, 3, SCALE, np.array([6.0, 4.0, 1.0, 0.5]))
    assert [evaluation.recall(rank) for rank in (1, 2, 3)] == pytest.approx([1 / 3, 2 / 3, 1])
    # Of 3 x 6 pairs, 9 beats 6; 4 beats 4 and ties with 1; the unscored one ties with 2.
    assert evaluation.summary()["roc"]["auc"] == pytest.approx((6 + 4.5 + 1) / 18)
    assert evaluation.summary()["roc"]["true_rate_at_false_rate"][0.1] == pytest.approx(1 / 3)


def test_one_reference_has_no_roc():
    assert Evaluation((Outcome(Path(), "", 1, 2.0, 1.0),), 1, SCALE, np.array([])).summary()["roc"] is None


@pytest.fixture
def table(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/é, 1.jpg").touch()
    return tmp_path / "labels.csv"


@pytest.mark.parametrize(
    "text",
    [
        'probe,reference\n"in/é, 1.jpg",007\n',
        "\ufeffProbe;Reference\r\nin\\é, 1.jpg;007\r\n;\r\n",
        "Case 12\n\nnote\t REFERENCE \tprobe\nx\t007 \tin/é, 1.jpg",
        "probe;reference\nin/é, 1.jpg;7\n",
        'probe, reference\r"in/é, 1.jpg", "007"\r',
    ],
)
def test_labels_as_people_save_them(table, text):
    table.write_bytes(text.encode())
    assert read_labels(table, {"007"}) == [(table.parent / "in/é, 1.jpg", "007")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"file,id\n", "no header"),
        (b"probe,reference\n", "lists no probe"),
        (b"probe,reference\n\nin/lost.jpg,007\n", "line 3: there is no file"),
        ("probe;reference\nin/é, 1.jpg;8\n".encode(), "line 2: '8' is no reference"),
        ("probe;reference\nin/é, 1.jpg;007\n".encode("cp1252"), "Save it as CSV UTF-8"),
    ],
)
def test_bad_labels_are_explained(table, content, cause):
    table.write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_labels(table, {"007"})

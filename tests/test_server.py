"""The HTTP API, through a real socket."""

import csv
import io
import json
import signal
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
import trustme
from click.testing import CliRunner
from conftest import SCALE, run
from PIL import Image
from serving import AT_20, HOSTILE, ok, photograph, serving, upload

from outsole.cli import main
from outsole.engine.synth import cases, prints
from outsole.server.database import Database
from outsole.server.users import User, Users

PASSWORD = "a long password"


@pytest.fixture
def api(index, tmp_path):
    with serving({"soles": index}, tmp_path / "data", max_upload_mb=1) as client:
        yield client


def scored(result):
    return [(hit["id"], hit["score"]) for hit in result["hits"]]


def impression_of(tread, seed, path):
    Image.fromarray(np.uint8(255 * prints.impression(np.random.default_rng(seed), cases.tread(1, tread)[40:300]))).save(
        path
    )
    return path


def test_eight_users_at_once_get_the_hits_of_python_and_the_command_line(api, index, searcher, soles):
    asked = {"upload": upload(api, soles[1]), "gallery": "soles", "crop": [4, 4, 90, 110], "paint_out": [[9, 5, 5]]}
    with ThreadPoolExecutor(8) as users:
        answers = list(users.map(lambda _: scored(ok(api.post("searches", json=asked | AT_20))), range(8)))
    python = searcher.search(soles[1], SCALE, crop=asked["crop"], paint_out=asked["paint_out"])
    shell = run("search", index, soles[1], "--ppcm", 20, "--crop=4,4,90,110", "--paint-out=9,5,5", "--format=json")
    assert [*answers, scored(json.loads(shell.stdout)["results"][0])] == [[(h.id, h.score) for h in python.hits]] * 9


def test_an_unsaved_upload_leaves_nothing_on_disk_and_its_name_stays_text(api, fragment, tmp_path):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before, key = files(), upload(api, fragment, f"../{HOSTILE}\r\nX: y.png")
    search = ok(api.post("searches", json={"upload": key, "gallery": "soles", "top": 1} | AT_20))["search"]
    exported = api.get(f"searches/{search}/csv")
    (row,) = csv.DictReader(io.StringIO(exported.content.decode("utf-8-sig")))
    assert (row["probe"], "x" in exported.headers) == (f"'{HOSTILE}\r\nX: y.png", False)
    assert "<img" not in api.post(f"searches/{search}/report", json={"notes": HOSTILE}).text
    assert files() == before
    api.delete(f"uploads/{key}")
    assert api.get(f"uploads/{key}/preview").status_code == 404


def test_bad_requests_get_a_status_and_a_cause(api, fragment):
    asked = {"upload": upload(api, fragment), "gallery": "soles"}
    for response, status, cause in [
        (api.post("uploads?name=a.jpg", content=b"notes"), 400, "a.jpg: it is not an image"),
        (api.post("uploads", content=bytes(1_000_001)), 413, "limit of 1 MB"),
        (api.post("uploads", content=iter([b"endless"])), 411, "Content-Length"),
        (api.post("searches", json=asked), 400, "scale is unknown"),
        (api.post("searches", json=asked | {"scale": {"ppcm": 20, "dpi": 9}}), 400, "only one"),
        (api.post("searches", json=asked | AT_20 | {"gallery": "lost"}), 404, "Choose from: soles"),
        (api.post("searches", json=asked | AT_20 | {"top": 0}), 422, "top"),
        (api.post("searches", json=asked | AT_20 | {"crop": [99, 99, 200, 200]}), 400, "crop leaves nothing"),
        (api.post("searches", json=asked | AT_20 | {"outline": [[1, 1], [9, 9]]}), 422, "outline"),
        (api.post("searches", json=asked | AT_20 | {"outline": [[1, 1]] * 501}), 422, "outline"),
        (api.post("galleries/..%2e/references", json={"upload": asked["upload"]} | AT_20), 400, "gallery's name"),
        (api.get("prints/7"), 404, "no print 7"),
    ]:
        assert (response.status_code, cause in response.json()["error"]) == (status, True), response.text
    assert "/api/searches" in ok(api.get("openapi.json"))["paths"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example"},
        {"X-Forwarded-For": "192.0.2.1"},
    ],
)
def test_other_pages_names_and_proxies_are_refused_on_loopback(api, headers):
    assert [api.get("galleries", headers=own).status_code for own in (headers, {})] == [403, 200]


def test_a_saved_print_outlives_a_restart_and_no_revision_overwrites_a_colleagues(index, fragment, tmp_path):
    decisions = [{"gallery": "soles", "reference": "00001", "verdict": "kept", "note": HOSTILE}]
    details = {"case": "7/27", "exhibit": "B", "examiner": "Zoë", "notes": "wet", "decisions": decisions}
    with serving({"soles": index}, tmp_path) as api:
        saved = ok(api.post("prints", json={"upload": upload(api, fragment), "details": details}))
        assert "has not been compared" in saved["problem"]  # It has no scale yet, but is saved.
    with serving({"soles": index}, tmp_path) as api:
        (again,) = ok(api.get("prints", params={"text": "7/27"}))["prints"]
        assert (again["work"]["details"], api.get("prints/1/original").content) == (details, fragment.read_bytes())
        revised = {"revision": 1, "details": details, "marks": AT_20}
        assert ok(api.put("prints/1", json=revised))["problem"] is None
        assert api.put("prints/1", json=revised).status_code == 409
        for is_open in (False, True):
            assert ok(api.put("prints/1/state", json={"open": is_open}))["problem"] is None
            assert ok(api.get("galleries/open-prints/references"))["total"] == is_open
        assert [own["work"]["marks"]["scale"]["ppcm"] for own in ok(api.get("prints/1/revisions"))["revisions"]] == [
            None,
            20,
        ]


def test_new_prints_and_shoes_are_linked_to_open_prints_only(api, tmp_path):
    def save(tread, seed, case):
        key = upload(api, impression_of(tread, seed, tmp_path / "p.png"))
        return ok(api.post("prints", json={"upload": key, "details": {"case": case}, "marks": AT_20}))["links"]

    assert [save(3, 1, "A"), save(1, 2, "B"), save(3, 3, "a")] == [0, 0, 1]
    (link,) = ok(api.get("links"))["links"]
    assert (link["reference"], link["print"], link["same_case"]) == ("print-3", 1, True)
    ok(api.put("prints/1/state", json={"open": False}))
    shoe = upload(api, impression_of(3, 4, tmp_path / "left boot.png"))
    added = ok(api.post("galleries/suspects/references", json={"upload": shoe, "metadata": {"case": "C"}} | AT_20))
    assert (added["id"], added["links"], ok(api.get("links"))["links"][0]["print"]) == ("left boot", 1, 3)
    hits = ok(api.post("searches", json={"upload": shoe, "gallery": "open-prints", "case": "B"} | AT_20))["hits"]
    assert [(hit["id"], hit["same_case"]) for hit in hits] == [("print-3", False), ("print-2", True)]
    assert ok(api.get("galleries/suspects/references", params={"text": "BOOT c"}))["total"] == 1
    assert ok(api.get(f"links/{link['id']}/comparison"))["parts"]
    api.put(f"links/{link['id']}", json={"state": "confirmed"})
    assert ok(api.get("session"))["pending_links"] == 1


def test_a_marked_print_is_added_to_a_reference_once_and_detached(api, soles):
    ok(api.post("galleries/own/references", json={"upload": upload(api, soles[0])} | AT_20))
    asked, of = {"upload": upload(api, soles[1]), "crop": [0, 0, 80, 96], "kind": "scene"} | AT_20, "?reference=s00"
    assert [ok(api.post(f"galleries/own/impressions{of}", json=asked))["added"] for _ in range(2)] == [True, False]
    first, second = ok(api.get(f"galleries/own/reference{of}"))["impressions"]
    assert second["kind"] == "scene" and second["source"].startswith("s01.png")
    assert Image.open(io.BytesIO(api.get(f"galleries/own/picture{of}&impression=2").content)).size == (80, 96)
    for path, status in [
        (f"none/impressions{of}", 404),
        ("own/impressions?reference=x", 400),
        (f"open-prints/impressions{of}", 400),
    ]:
        assert api.post(f"galleries/{path}", json=asked).status_code == status
    detaching = (api.delete(f"galleries/own/impressions{of}&sha256={own['sha256']}") for own in (second, second, first))
    assert [response.status_code for response in detaching] == [200, 400, 400]
    assert api.get(f"galleries/own/picture{of}&impression=2").status_code == 400


def test_the_ruler_and_the_outlines_of_an_upload_are_those_that_its_search_uses(api, tmp_path):
    key = upload(api, photograph(tmp_path / "two.jpg", 1, (2, 3)))
    scale, offers = (ok(api.post(f"uploads/{key}/{what}", json={})) for what in ("scale", "outlines"))
    assert scale["ppcm"] == pytest.approx(80, rel=0.005)
    assert abs(scale["ends"][3] - scale["ends"][1]) == pytest.approx(80 * scale["length_cm"], rel=0.005)
    asked = {"upload": key, "gallery": "soles", "top": 2, "upright": True}
    found = ok(api.post("searches", json=asked))["prints"]
    assert len(found) == 2 and [own["outline"] for own in found] == [own["outline"] for own in offers["prints"]]
    assert ok(api.post("searches", json=asked | {"outline": found[1]["outline"]}))["hits"] == found[1]["hits"]

    ok(
        api.post(
            "galleries/own/references", json={"upload": upload(api, impression_of(2, 1, tmp_path / "a.png"))} | AT_20
        )
    )
    adding, scene = "galleries/own/impressions?reference=a", {"upload": key, "kind": "scene"}
    assert "2 prints" in api.post(adding, json=scene).json()["error"]
    ok(api.post(adding, json=scene | {"outline": found[0]["outline"]}))
    added = Image.open(io.BytesIO(api.get("galleries/own/picture?reference=a&impression=2").content))
    assert added.size == pytest.approx(np.ptp(found[0]["outline"], 0) / 4, abs=3)


def test_unmarked_photographs_are_linked_by_their_prints_and_not_by_their_rulers(api, tmp_path):
    def save(seed, tread):
        return ok(api.post("prints", json={"upload": upload(api, photograph(tmp_path / "p.jpg", seed, (tread,)))}))

    assert [save(*own)["links"] for own in [(1, 0), (2, 1), (2, 0)]] == [0, 0, 1]


def test_a_print_that_was_saved_with_no_outline_or_whole_opens_as_it_was_searched(api, fragment, tmp_path):
    saved = ok(api.post("prints", json={"upload": upload(api, fragment), "query": {"gallery": "soles"}}))["work"]
    Database(tmp_path / "data").rows(
        "UPDATE revisions SET work = json_remove(work, '$.marks.outline', '$.query.whole')"
    )
    assert ok(api.get("prints/1"))["work"] == saved | {"query": saved["query"] | {"whole": True}} != saved


def test_beyond_loopback_it_refuses_to_listen_without_tls_and_users(index, tmp_path):
    serve = ("serve", index, "--data", tmp_path, "--host", "0.0.0.0")
    assert "needs TLS" in run(*serve).stderr
    assert "needs named users" in run(*serve, "--tls-cert", tmp_path / "any.pem").stderr


def test_over_tls_users_have_roles_and_are_logged(index, fragment, tmp_path):
    (authority := trustme.CA()).issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "tls.pem"
    )
    authority.configure_trust(trust := ssl.create_default_context())
    adding = ["user", "add", "sam", "--role", "searcher", "--data", str(tmp_path)]
    assert CliRunner().invoke(main, adding, input=f"{PASSWORD}\n" * 2).exit_code == 0
    Users(Database(tmp_path)).put(User("cléo", "curator"), PASSWORD)
    with serving({"soles": index}, tmp_path, trust, certificate=tmp_path / "tls.pem") as api:
        assert [api.get("session", auth=auth).status_code for auth in (None, ("sam", "guess"))] == [401, 401]
        api.auth, curator = ("sam", PASSWORD), ("cléo", PASSWORD)
        key = upload(api, fragment)
        search = ok(api.post("searches", json={"upload": key, "gallery": "soles"} | AT_20))["search"]
        api.get(f"searches/{search}/csv")
        refused = [api.post("galleries/new/references", json={"upload": key} | AT_20), api.get("log")]
        refused.append(api.post("galleries/soles/impressions?reference=00001", json={"upload": key} | AT_20))
        refused.append(api.delete(f"galleries/soles/impressions?reference=00001&sha256={'0' * 64}"))
        assert [response.status_code for response in refused] == [403] * 4
        assert api.get(f"uploads/{key}/preview", auth=curator).status_code == 404
        log = [(entry["user"], entry["action"]) for entry in ok(api.get("log", auth=curator))["log"]]
        assert log[:3] == [("sam", "exported hits"), ("sam", "searched"), ("sam", "failed to sign in")]
        run("user", "remove", "sam", "--data", tmp_path)
        assert api.get("session").status_code == 401
    assert "sam,searched" in run("user", "log", "--data", tmp_path).stdout
    assert PASSWORD.encode() not in (tmp_path / "casework.sqlite").read_bytes()


def test_the_command_serves_the_page_and_stops_cleanly(index, tmp_path):
    command = [sys.executable, "-m", "outsole", "serve", f"soles={index}", "--port", "0", "--data", tmp_path / "data"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            with httpx.Client(base_url=server.stdout.readline().split()[1], timeout=120, trust_env=False) as client:
                assert "frame-ancestors 'none'" in client.get("/").headers["content-security-policy"]
                assert client.get("/main.js").headers["content-type"].startswith("text/javascript")
                assert ok(client.get("/api/galleries"))["galleries"][0]["name"] == "soles"
        finally:
            server.send_signal(signal.SIGTERM)
        assert "Traceback" not in server.communicate(timeout=60)[1]

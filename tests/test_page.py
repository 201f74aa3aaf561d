"""The page, in real Chromium. With OUTSOLE_SCREENSHOTS=docs, this also takes the guide's screenshots."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import SCALE, gallery_of, needs, replayed
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from serving import HOSTILE, ok, photograph, serving

import outsole
from outsole.engine.synth import cases, prints

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-gpu"]
SCREENSHOTS = (folder := os.environ.get("OUTSOLE_SCREENSHOTS")) and Path(folder).resolve()
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def browser():
    needs(program := shutil.which("chromium"), "`chromium` on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser):
    """It must raise no error, and ask nothing of anyone else."""
    page, faults = browser.new_page(viewport={"width": 1440, "height": 860}), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on(
        "request", lambda request: request.url.startswith(("http://127.", "data:", "blob:")) or faults.append(request)
    )
    yield page
    page.context.close()
    assert faults == []


def shoot(page, name):
    if SCREENSHOTS:
        page.wait_for_timeout(400)
        page.screenshot(path=f"{SCREENSHOTS}/guide-{name}.jpg", quality=80)


def pointer(page, *points, drag=False):
    """Click, or drag through, pixels of the picture."""
    to_screen = "(svg, [x, y]) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()).toJSON()"
    for number, point in enumerate(points):
        at = page.locator("#canvas svg").evaluate(to_screen, point)
        page.mouse.move(at["x"], at["y"], steps=4)
        if not drag or number == 0:
            page.mouse.down()
        if not drag or number == len(points) - 1:
            page.mouse.up()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_from_a_photograph_to_a_report_and_a_link_between_scenes(page, data, tmp_path, monkeypatch):
    names = [f"{n:05d}.png" for n in range(1, 10 if SCREENSHOTS else 5)]
    gallery = gallery_of(sorted((data / "references").iterdir()), tmp_path / "soles", *names)
    index = tmp_path / "references"
    worn = prints.impression(np.random.default_rng(5), cases.tread(1, 2))
    Image.fromarray(np.uint8(255 * worn[:, ::-1])).save(gallery / "00016.png")
    brands = {f"{n:05d}": {"brand": ["Alder", "Birch", "Cedar"][n % 3]} for n in range(1, 16)}
    outsole.build_index(gallery, index, SCALE, metadata=brands)
    first, second = (photograph(tmp_path / f"scene-{n}.jpg", n, millimetres=n == 1) for n in (1, 2))
    with serving({"references": index}, tmp_path / "data") as api:
        page.goto(str(api.base_url.join("/")))
        page.set_input_files("#files", [first, second])
        expect(page.locator("#scale-state")).to_contain_text("read from the picture's ruler")
        press(page, "Accept 1: whole sole")
        expect(page.locator("#canvas .cm")).to_be_visible()
        press(page, "Crop")
        pointer(page, (120, 60), (1480, 2480), drag=True)
        press(page, "Paint out")
        pointer(page, (1400, 340), (1400, 2060), drag=True)
        for name, value in {"case": "2027/114", "exhibit": "A3", "examiner": "R. Okafor"}.items():
            page.fill(f"#details [name={name}]", value)
        with page.expect_response("**/api/searches") as answer:
            press(page, "Search")
        listed = [(hit["id"], hit["score"]) for hit in answer.value.json()["hits"]]
        tread = page.locator("#hits .tread .card")
        expect(tread).to_have_count(2)
        assert {card.get_attribute("data-id") for card in tread.all()} == {"00003", "00016"}
        assert page.locator("#hits .card").count() == len(listed) == len(names) + 1
        shoot(page, "search")

        page.click("#hits [data-id='00003']")
        expect(page.locator("#statements")).to_contain_text("Not mirrored")
        expect(page.locator("#panes .caption").last).to_have_text("Reference (rigid)")
        views = "panes => panes.map(pane => pane.getAttribute('viewBox'))"
        page.fill("#decision-note", "Same pattern in forefoot and heel")
        page.locator("#decision-note").blur()
        page.keyboard.press("k")
        shoot(page, "compare")
        before = page.locator("#panes svg").evaluate_all(views)
        page.mouse.move(280, 300)
        page.mouse.wheel(0, -400)
        expect(page.locator("#panes svg").last).not_to_have_attribute("viewBox", before[1])
        one, other = (np.array(view.split(), float) for view in page.locator("#panes svg").evaluate_all(views))
        np.testing.assert_allclose(one, other, atol=2)
        page.keyboard.press("2")
        expect(page.locator("#panes .pane").last).to_be_hidden()
        page.keyboard.press("d")
        expect(page.locator("#panes .caption").first).to_contain_text("deformed fit")
        page.keyboard.press("3")
        expect(page.locator("#panes .flicker").first).to_be_attached()
        after = [name for name, _ in listed].index("00003") + 1
        page.keyboard.press("ArrowRight")
        expect(page.locator("#compare-title")).to_contain_text(f"{listed[after][0]}: rank {after + 1}")
        page.keyboard.press("r")
        page.keyboard.press("Escape")

        with page.expect_download() as download:
            press(page, "Report")
        download.value.save_as(report := tmp_path / "report.html")
        monkeypatch.chdir(tmp_path)
        assert replayed(report.read_text("utf-8")) == listed
        press(page, "Save")
        expect(page.locator("#queue li").first).to_contain_text("saved as print-1")

        page.locator("#queue .pick").last.click()
        expect(page.locator("#scale-state")).to_contain_text("Please give the scale")
        expect(page.locator("#scale-state")).to_contain_text("No ruler with millimetres was found.")
        expect(page.locator("#scale-state")).not_to_contain_text("--")
        expect(page.locator("#search")).to_be_disabled()
        page.fill("#ruler-cm", "20")
        pointer(page, (1320, 400), (1320, 2000))
        expect(page.locator("#scale-state")).to_contain_text("ruler: 20 cm")
        page.fill("#details [name=case]", "2027/131")
        with page.expect_event("dialog") as warning:
            page.once("dialog", lambda dialog: dialog.dismiss())
            page.evaluate("location.reload()")
        assert warning.value.type == "beforeunload"
        press(page, "Save")
        expect(page.locator("#pending")).to_have_text("1")
        page.click("[data-view=review]")
        expect(page.locator("#review-list")).to_contain_text("2027/114 A3")
        shoot(page, "review")
        press(page, "Compare")
        expect(page.locator("#compare-title")).to_have_text("print-2 and print-1")
        page.keyboard.press("k")
        expect(page.locator("#pending")).to_be_hidden()

    with serving({"references": index}, tmp_path / "data") as api:
        page.goto(str(api.base_url.join("/")))
        page.click("[data-view=saved]")
        page.get_by_role("row", name="2027/114").get_by_text("Work on it").click()
        expect(page.locator("#hits .card.kept")).to_have_attribute("data-id", "00003")
        expect(page.locator("#hits .card.rejected")).to_have_attribute("data-id", listed[after][0])
        expect(page.locator("#details [name=examiner]")).to_have_value("R. Okafor")
        expect(page.locator("#canvas .stroke, #canvas .outline")).to_have_count(2)
        expect(page.locator("#queue")).to_contain_text("saved as print-1")


def test_an_untouched_photograph_of_two_prints_gives_each_its_list_and_outlines_are_edited(
    page, data, tmp_path, monkeypatch
):
    def searched(action):
        with page.expect_response("**/api/searches") as answer:
            action()
        return answer.value.json()

    def outline():
        corners = page.get_attribute("#canvas .outline", "d").strip("MZ").split("L")
        return [list(map(float, corner.split(","))) for corner in corners]

    names = [f"{n:05d}.png" for n in range(1, 7 if SCREENSHOTS else 5)]
    gallery = gallery_of(sorted((data / "references").iterdir()), tmp_path / "soles", *names)
    outsole.build_index(gallery, tmp_path / "references", SCALE)
    monkeypatch.chdir(tmp_path)
    with serving({"references": tmp_path / "references"}, tmp_path / "data") as api:
        page.goto(str(api.base_url.join("/")))
        page.set_input_files("#files", photograph(tmp_path / "hall.jpg", 1, (2, 3)))
        page.check("[name=upright]")
        found = searched(lambda: press(page, "Search"))["prints"]
        assert {own["hits"][0]["id"] for own in found} == {"00003", "00004"}
        expect(page.locator("#canvas .label")).to_have_text(["20 cm", "1", "2"])
        expect(page.locator("#alone button")).to_have_count(2)
        shoot(page, "prints")

        searched(page.locator("#alone button").last.click)
        listed = [(hit["id"], hit["score"]) for hit in found[1]["hits"]]
        page.locator("#hits .card").first.click()
        expect(page.locator("#compare-title")).to_contain_text(f"{listed[0][0]}: rank 1")
        page.keyboard.press("k")
        page.keyboard.press("Escape")
        with page.expect_download() as download:
            press(page, "Report")
        assert replayed(download.value.path().read_text("utf-8")) == listed
        press(page, "Save")
        expect(page.locator("#queue li").last).to_contain_text("saved as print-1")
        assert ok(api.get("prints/1"))["work"]["marks"]["outline"] == found[1]["outline"]

        page.locator("#queue .pick").first.click()
        expect(page.locator("#hits .card.kept")).to_have_count(0)
        first, *rest = found[0]["outline"]
        pointer(page, np.mean([first, rest[0]], 0).tolist())
        pointer(page, first, (2200, 1200), drag=True)
        expect(page.locator("#verdict")).to_contain_text("The marks have changed")
        moved, *others = outline()
        assert (moved, others) == (pytest.approx([2200, 1200], abs=10), rest)
        press(page, "Clear outline")
        expect(page.locator("#canvas .offered")).to_have_count(2)
        press(page, "Outline")
        pointer(page, *(corners := [(150, 100), (1200, 100), (1200, 2400), (150, 2400)]))
        np.testing.assert_allclose(np.roll(outline(), -1, 0), corners, atol=10)
        press(page, "Clear outline")
        page.check("[name=whole]")
        assert searched(lambda: press(page, "Search"))["prints"] == []


def test_impressions_are_added_listed_matched_and_detached(page, soles, tmp_path):
    outsole.build_index(gallery_of(soles, tmp_path / "soles", "a.png", "b.png"), tmp_path / "index", SCALE)
    page.on("dialog", lambda dialog: dialog.accept())
    with serving({"soles": tmp_path / "index"}, tmp_path / "data") as api:
        page.goto(str(api.base_url.join("/")))
        page.click("[data-view=galleries]")
        page.click("#browse-list [data-id=b]")
        press(page, "Add impressions…")
        page.set_input_files("#add [name=files]", soles[2])
        page.select_option("#add [name=unit]", "ppcm")
        page.fill("#add [name=value]", "20")
        press(page, "Add")
        expect(page.locator("#impressions .card").last).to_contain_text("s02.png")
        page.click("#add-close")
        page.keyboard.press("Escape")

        page.click("[data-view=bench]")
        page.set_input_files("#files", gallery_of(soles[2:], tmp_path, "scene.png") / "scene.png")
        expect(page.locator("#scale-state")).to_contain_text("Please give the scale")
        page.select_option("#scale-kind", "ppcm")
        page.fill("#scale-value", "20")
        page.keyboard.press("Tab")
        press(page, "Search")
        expect(page.locator("#hits [data-id=b]")).to_contain_text("impression 2 of 2")
        page.click("#hits [data-id=b]")
        expect(page.locator("#statements")).to_contain_text("impression 2 (s02.png) is shown")
        page.click("#next")
        expect(page.locator("#compare-title")).to_contain_text("a: rank 2")
        press(page, "Add this print to the reference…")
        expect(page.locator("#toasts")).to_contain_text("now an impression of a")
        page.keyboard.press("Escape")

        page.click("[data-view=galleries]")
        page.click("#browse-list [data-id=a]")
        expect(page.locator("#impressions .card").last).to_contain_text("2. scene")
        page.get_by_role("button", name="Detach").last.click()
        expect(page.locator("#impressions .card")).to_have_count(1)
    assert [len(own.impressions) for own in outsole.list_references(tmp_path / "index")] == [1, 2]


def test_hostile_names_and_metadata_stay_text_from_a_new_gallery_to_its_report(page, soles, fragment, tmp_path):
    def named(path):
        return {"name": f"{HOSTILE}.png", "mimeType": "image/png", "buffer": path.read_bytes()}

    with serving({}, tmp_path) as api:
        page.goto(str(api.base_url.join("/")))
        page.click("[data-view=galleries]")
        expect(page.locator("#browse-list")).to_contain_text("no gallery yet")
        press(page, "Add references…")
        page.set_input_files("#add [name=files]", named(soles[0]))
        page.select_option("#add [name=unit]", "ppcm")
        page.fill("#add [name=value]", "20")
        page.fill("[data-column=brand]", HOSTILE)
        press(page, "Add")
        expect(page.locator("#browse-list .card")).to_have_count(1)
        page.click("#add-close")
        page.click("#browse-list .card")
        expect(page.locator("#tread")).to_have_text("None was found.")
        expect(page.locator("#reference-facts")).to_contain_text(HOSTILE)
        page.keyboard.press("Escape")

        page.click("[data-view=bench]")
        page.set_input_files("#files", named(fragment))
        expect(page.locator("#scale-state")).to_contain_text("Please give the scale")
        page.select_option("#scale-kind", "ppcm")
        page.fill("#scale-value", "20")
        page.fill("#details [name=case]", HOSTILE)
        page.select_option("#filters select", HOSTILE)
        press(page, "Search")
        page.click("#hits .card")
        expect(page.locator("#compare-title")).to_contain_text(HOSTILE)
        page.keyboard.press("Escape")
        with page.expect_download() as download:
            press(page, "Report")
        press(page, "Enrol…")
        page.fill("#add [name=gallery]", "suspects")
        press(page, "Add")
        expect(page.locator("#add-outcomes")).to_contain_text(f"{HOSTILE}: added at 20 px/cm")
        assert page.evaluate("[window.pwned, document.querySelectorAll('img[onerror]').length]") == [None, 0]
    page.set_content(download.value.path().read_text("utf-8"))
    expect(page.get_by_role("row", name="Case").first).to_contain_text(HOSTILE)
    assert page.locator("img, script").count() == 0

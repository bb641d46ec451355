"""The studio in a real browser. It needs the `studio` extra, Playwright and a system Chromium."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from making import CASES, CLEAN, ROOT, band_bytes, rows, untrained

from music_transformer import read_midi
from music_transformer.midi.events import MidiFile

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytest.importorskip("gradio")
playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
expect = playwright.expect
expect.set_options(timeout=90_000)


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    untrained().save(home / "runs" / "<i>mine")
    (home / "diary.txt").write_text("private")
    line = [sys.executable, "-c", "from music_transformer.cli.main import main; main()"]
    settings = os.environ | {"PYTHONPATH": str(ROOT), "GRADIO_ALLOWED_PATHS": str(home)}
    options = {"cwd": home, "env": settings, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*line, "studio", "--no-browser"], **options) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0], home
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def new_tab(studio, browser):
    context, strangers = browser.new_context(viewport={"width": 1400, "height": 1300}), []
    elsewhere = re.compile(rf"^https?://(?!{re.escape(studio[0][7:])})")
    context.route(elsewhere, lambda route: strangers.append(route.request.url) or route.abort())

    def opened():
        (tab := context.new_page()).goto(studio[0])
        status(tab, "Drop a file")
        return tab

    yield opened
    context.close()
    assert not strangers


def status(tab, text):
    expect(tab.locator("#status textarea, #status input")).to_have_value(
        re.compile(re.escape(text))
    )


def upload(tab, name, data):
    file = {"name": name, "mimeType": "audio/midi", "buffer": data}
    tab.locator("input[type=file]").first.set_input_files(file)


def press(tab, label, card="body"):
    tab.locator(card).get_by_role("button", name=label, exact=True).click()


def download(tab, card):
    with tab.expect_download() as coming:
        tab.locator(card).get_by_text("Download MIDI").click()
    return read_midi(coming.value.path())


def compose(tab, model, picture):
    press(tab, "Compose")
    status(tab, f"Composed by {model}")
    expect(tab.locator("#variation-2 [aria-label=Play]")).to_be_visible()
    if folder := os.environ.get("STUDIO_SCREENSHOTS"):
        tab.screenshot(path=Path(folder, f"{picture}.png"), full_page=True)


def test_continue_keep_and_undo_in_two_tabs_that_do_not_mix(new_tab):
    tab, other, song = new_tab(), new_tab(), read_midi(CLEAN)
    upload(tab, "clean.mid", CLEAN.read_bytes())
    press(other, "Take the example")
    status(tab, "clean: 88 notes")
    status(other, "primer: ")
    tab.get_by_label("number input for Seconds of new music").fill("6")
    compose(tab, "piano", "continue")
    first, second = (download(tab, f"#variation-{n}") for n in (1, 2))
    assert rows(first.before(song.duration)) == rows(song) and rows(first) != rows(second)
    assert song.duration + 3 < second.duration <= song.duration + 6.01
    expect(other.locator("#variation-1").first).to_be_hidden()
    press(tab, "Keep and go on", "#variation-2")
    status(tab, f"clean: {len(second)} notes")
    assert rows(download(tab, "#song")) == rows(second)
    press(tab, "Undo")
    status(tab, "clean: 88 notes")
    assert rows(download(other, "#song")) == rows(read_midi(ROOT / "data" / "primer.mid"))


def test_accompany_a_chosen_track_whose_name_stays_text(new_tab):
    tab, name = new_tab(), "<img src=x onerror=alert(1)> lead"
    upload(tab, "band.mid", MidiFile.from_bytes(band_bytes(4)).named(3, name.encode()).to_bytes())
    status(tab, "band: 36 notes")
    tab.get_by_label("Accompany").check()
    expect(tab.get_by_label("The melody's track")).to_have_value(f"3 {name}")
    tab.get_by_label("The melody's track").click()
    expect(tab.get_by_role("option", name=name)).to_be_visible()
    assert tab.locator("img[src=x]").count() == 0
    tab.keyboard.press("Escape")
    tab.get_by_role("heading").first.click()
    compose(tab, "partner", "accompany")
    assert set(download(tab, "#variation-1").instrument) == {-1, 33, 73, 0}


def test_rewrite_a_span(new_tab):
    tab, song = new_tab(), read_midi(CLEAN)
    upload(tab, "clean.mid", CLEAN.read_bytes())
    status(tab, "clean: 88 notes")
    tab.get_by_label("Rewrite a span").check()
    tab.get_by_label("To second").fill("2")
    press(tab, "Compose")
    status(tab, "the span 4:2 is reversed")
    tab.get_by_label("To second").fill("9")
    compose(tab, "partner", "rewrite")
    result = download(tab, "#variation-1")
    outside = [rows(piece[(piece.start < 4) | (piece.start >= 9)]) for piece in (song, result)]
    assert outside[0] == outside[1] and rows(song) != rows(result)


def test_bad_uploads_a_users_own_run_and_cancelling(new_tab):
    tab = new_tab()
    upload(tab, "page.mid", (CASES / "refuse" / "html.mid").read_bytes())
    status(tab, "page.mid: not MIDI")
    upload(tab, "huge.mid", bytes(17 * 2**20))
    expect(
        tab.get_by_text(re.compile("maximum allowed|exceeds", re.IGNORECASE)).first
    ).to_be_visible()
    tab.get_by_label("Model").click()
    tab.get_by_role("option", name="<i>mine").click()
    tab.get_by_label("number input for Seconds of new music").fill("120")
    press(tab, "Compose")
    press(tab, "Cancel")
    status(tab, "cancelled")
    expect(tab.get_by_role("button", name="Compose")).to_be_enabled()


def test_it_serves_no_file_of_the_users_and_answers_to_no_other_name(studio):
    address, home = studio
    fetch = build_opener(ProxyHandler({})).open
    assert fetch(address).status == 200
    for request in (
        f"{address}/gradio_api/file={home}/diary.txt",
        Request(address, headers={"Host": "elsewhere.test"}),
    ):
        with pytest.raises(HTTPError, match="40[03]"):
            fetch(request)

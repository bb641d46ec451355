"""The studio command, used through real Chromium and through its API. One server serves them all.

It needs the extra `test-pages`, and a system Chromium. Tests wait for states, and never for times.
"""

import base64
import io
import json
import re
import wave
from functools import cache
from itertools import starmap
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pytest
from making import CASES, SCORE, band_bytes, midi_bytes, note, rows, untrained

from music_transformer import Composer, read_midi
from music_transformer.live import Note, Tick
from music_transformer.midi.events import MidiFile
from music_transformer.render.audio import render

pytest.importorskip("fastapi")
playwright = pytest.importorskip("playwright.sync_api")

from benchmarks import studio  # noqa: E402
from benchmarks.studio import band_song, choose_file, until_heard  # noqa: E402

pytestmark = pytest.mark.skipif(not studio.CHROMIUM, reason="needs Chromium")
expect = playwright.expect
expect.set_options(timeout=180_000)

SONG = band_song()  # five minutes, at two seconds a bar
PARTS = ["Melody", "Piano", "Strings", "Bass", "Drums"]


@cache
def free_playing():
    """Over two minutes of piano with no pulse."""
    random = np.random.default_rng(0)
    starts = np.cumsum(random.integers(90, 900, 290))
    pitches = random.integers(48, 84, len(starts))
    notes = (note(pitch, start, start + 80) for pitch, start in zip(pitches, starts, strict=True))
    return midi_bytes(*(event for pair in notes for event in pair))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    untrained().save(home / "runs" / "<i>mine")
    (home / "diary.txt").write_text("private")
    yield (started := studio.Server(home))
    started.stop()


@pytest.fixture(scope="module")
def window(server):
    """A tab on a small laptop, and a list of its failed scripts and its calls to other hosts."""
    with playwright.sync_playwright() as driver:
        context = studio.launch(driver).new_context(viewport={"width": 1280, "height": 640})
        faults = []
        elsewhere = re.compile(rf"^https?://(?!{re.escape(server.address[7:])})")
        context.route(elsewhere, lambda route: faults.append(route.request.url) or route.abort())
        context.on("weberror", lambda failure: faults.append(failure.error))
        yield studio.open_tab(context, "about:blank"), faults


@pytest.fixture
def tab(server, window):
    tab, faults = window
    faults.clear()
    tab.goto(server.address)
    yield tab
    assert not faults


def says(tab, text):
    expect(tab.locator("#message")).to_contain_text(text)
    expect(tab.locator("#message")).to_be_in_viewport(ratio=1)


def press(tab, label):
    tab.get_by_role("button", name=label, exact=True).click()


def fill(tab, **fields):
    for name, value in fields.items():
        tab.locator(f"[name={name}]").fill(str(value))


def open_song(tab, name="song", data=SONG):
    choose_file(tab, f"{name}.mid", data)
    says(tab, f"Opened {name}")


def compose(tab, task=None, model="band", **fields):
    if task:
        tab.get_by_role("radio", name=task).check()
    fill(tab, **{"variations": 2} | fields)
    press(tab, "Compose")
    composed(tab, model)


def composed(tab, model="band"):
    tab.evaluate("import('/js/main.js').then(({session}) => session.settled())")
    expect(tab.locator("#work")).to_be_hidden()
    assert f"composed by {model}" in tab.locator("#message").inner_text()


def keep(tab):
    press(tab, "Keep")
    says(tab, "Kept")


def fetched(tab, label):
    with tab.expect_download() as coming:
        press(tab, label)
    return coming.value.suggested_filename, coming.value.path().read_bytes()


def shown(tab):
    return read_midi(fetched(tab, "MIDI")[1])


def names(piece):
    return [part.name for part in piece.parts]


def lanes(tab):
    return tab.locator(".part b")


def point(tab, second, lane=None):
    """Where a second is drawn: in a lane, or else on the ruler."""
    zoom = tab.evaluate("import('/js/main.js').then(({timeline}) => timeline.zoom)")
    row = tab.locator("#ruler") if lane is None else tab.locator(".lane").nth(lane)
    box = row.bounding_box()
    return box["x"] + tab.locator("#corner").bounding_box()["width"] + second * zoom, box[
        "y"
    ] + box["height"] / 2


def drag(tab, start, stop):
    tab.mouse.move(*start)
    tab.mouse.down()
    tab.mouse.move(*stop)
    tab.mouse.up()


def outside(piece, start, stop, parts):
    """The notes that a rewrite of these parts must leave alone."""
    is_chosen = np.isin(names(piece), parts)[piece.part]
    return rows(piece[~(is_chosen & (piece.start >= start) & (piece.start < stop))])


def test_drag_rewrite_compare_keep_undo_and_redo(tab):
    open_song(tab)
    song, (original_name, _) = read_midi(SONG), fetched(tab, "MIDI")
    expect(lanes(tab)).to_have_text(PARTS)
    expect(tab.locator("#facts")).to_contain_text("4/4 · 120 bpm · 150 bars")
    drag(tab, point(tab, 9, lane=1), point(tab, 15, lane=0))
    expect(tab.locator("#plan")).to_have_text("Rewrites Melody, Piano: bars 5–8.")
    compose(tab, chords="Dm | G7")
    first_name, first = fetched(tab, "MIDI")
    press(tab, "Variation 2")
    second_name, second = fetched(tab, "MIDI")
    assert len({"song.mid", original_name, first_name, second_name}) == 4
    assert first != second and rows(read_midi(second)) != rows(song)
    assert outside(read_midi(second), 8, 16, PARTS[:2]) == outside(song, 8, 16, PARTS[:2])

    tab.locator("#seed").click()
    compose(tab)
    assert fetched(tab, "MIDI")[1] == first
    keep(tab)
    compose(tab, seed="", chords="")
    keep(tab)
    tab.locator("#undo").evaluate("undo => { undo.click(); undo.click(); }")
    assert rows(shown(tab)) == rows(song)
    expect(tab.get_by_role("button", name="Variation 2")).to_be_visible()
    press(tab, "Redo")
    assert fetched(tab, "MIDI")[1] == first


def test_continue_add_a_part_and_end_a_whole_song(tab):
    open_song(tab)
    song = read_midi(SONG)
    colours = "heads => heads.map(head => getComputedStyle(head).borderLeftColor)"
    before = tab.locator(".lane .head").evaluate_all(colours)
    compose(tab, "Continue", duration=2)
    longer = shown(tab)
    assert rows(longer.before(299.9)) == rows(song) and 300 < longer.duration <= 304.01
    keep(tab)

    tab.get_by_role("radio", name="Add a part").check()
    fill(tab, **{"from": 149, "to": 152})
    press(tab, "Bass")
    press(tab, "Guitar")
    compose(tab)
    expect(lanes(tab)).to_have_text([*PARTS[:4], "Guitar", "Drums"])
    after = tab.locator(".lane .head").evaluate_all(colours)
    assert after[:4] + after[5:] == before and len(set(after)) == 6
    added = shown(tab)
    assert rows(added[added.part != 4]) == rows(longer) and added.start[added.part == 4].min() > 295

    tab.get_by_role("radio", name="Rewrite").check()
    fill(tab, **{"from": 1, "to": 8})
    tab.get_by_role("radio", name="End").check()
    tab.get_by_label("Cut the song").check()
    compose(tab, duration=2)
    ended = shown(tab)
    assert rows(ended.before(15.9)) == rows(song.before(15.9)) and 16 < ended.duration <= 20.01
    expect(tab.locator("#offer-label")).to_have_text("Ending")


def test_a_loop_from_nothing_in_every_format(tab):
    fill(tab, duration=2, instruments="drums, bass", key="D minor", tempo=90, metre="3/4")
    tab.locator("[name=close]").select_option("loop")
    compose(tab, chords="Dm | A7")
    expect(tab.locator("#facts")).to_contain_text("3/4 · 90 bpm · 2 bars")
    assert set(shown(tab).instrument) == {-1, 33}
    keep(tab)
    expect(tab.get_by_role("radio", name="Continue")).to_be_visible()
    press(tab, "Bass Electric Bass (finger)")
    compose(tab)
    with wave.open(io.BytesIO(fetched(tab, "WAV")[1])) as sound:  # still a loop, once rewritten
        assert sound.getnframes() / sound.getframerate() == pytest.approx(4, abs=0.01)
    name, score = fetched(tab, "MusicXML")
    assert name.endswith(".musicxml") and b"<part-name>Bass</part-name>" in score


def test_accompany_a_score_and_loop_the_example(tab):
    choose_file(tab, "tune.musicxml", SCORE.encode())
    says(tab, "Opened tune")
    compose(tab, "Accompany", instruments="bass, piano")
    assert sorted(names(shown(tab))) == ["Bass", "Clarinet", "Piano"]
    press(tab, "New")
    expect(tab.locator("#recent")).to_contain_text("tune")
    press(tab, "Take the example")
    says(tab, "Opened Example")
    compose(tab, "Loop", duration=2)
    expect(tab.locator("#facts")).to_contain_text("10 bars")
    assert len(shown(tab)) > 96


def test_free_playing_has_one_time_everywhere_and_a_users_own_model(tab):
    open_song(tab, "free", free_playing())
    song = read_midi(free_playing())
    expect(tab.locator("#facts")).to_contain_text("played freely")
    tab.get_by_role("radio", name="Rewrite").check()
    fill(tab, **{"from": "2:05", "to": "2:70"})
    press(tab, "Compose")
    says(tab, '"2:70" is not a time')
    fill(tab, to="127")
    tab.keyboard.press("Tab")
    expect(tab.locator("#plan")).to_contain_text("2:05 to 2:07")
    expect(tab.locator("#clock")).to_contain_text("2:05 /")
    tab.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    expect(tab.locator("#playhead")).to_be_in_viewport()
    assert tab.locator("#playhead").bounding_box()["x"] == pytest.approx(point(tab, 125)[0], abs=1)

    tab.locator("summary", has_text="Model").click()
    with tab.expect_response("**/api/prepare") as preparing:
        tab.locator("[name=model]").select_option(label=str(Path("runs", "<i>mine")))
    assert preparing.value.ok
    compose(tab, model="runs")
    result = shown(tab)
    assert rows(result) != rows(song)
    assert outside(result, 125, 127, names(song)) == outside(song, 125, 127, names(song))


def test_one_thing_plays_from_any_bar_and_can_always_be_stopped(tab):
    open_song(tab)
    tab.get_by_role("radio", name="Rewrite").check()
    fill(tab, **{"from": 120, "to": 123})
    compose(tab)
    expect(tab.locator("#place")).to_have_text("Bar 119")
    press(tab, "Repeat")
    press(tab, "Play")
    until_heard(tab)
    press(tab, "Variation 2")
    for part in PARTS:  # anything else that was playing would still be heard
        press(tab, f"Mute {part}")
    until_heard(tab, False)
    press(tab, "Solo Strings")
    until_heard(tab)
    keep(tab)
    expect(tab.locator("#place")).to_have_text(re.compile("Bar 1(19|2[0-3])"))
    press(tab, "Stop")
    until_heard(tab, False)

    press(tab, "Play")
    open_song(tab, "next")
    expect(tab.locator("#clock")).to_have_text("0:00 / 5:00")
    expect(tab.locator("#play")).to_have_accessible_name("Play")
    until_heard(tab, False)
    tab.mouse.click(*point(tab, 13))
    expect(tab.locator("#place")).to_have_text("Bar 7")


_RENDER = """async ([from, seconds]) => {
  const { session } = await import("/js/main.js");
  const { Mix } = await import("/js/sound/mix.js");
  const { SoundFont } = await import("/js/sound/soundfont.js");
  const font = new SoundFont(await (await fetch("/api/soundfont")).arrayBuffer());
  const context = new OfflineAudioContext(1, 48000 * seconds, 48000);
  const mix = new Mix(font, session.music.parts, () => true, context.destination);
  mix.schedule(from, from + seconds, 0, true);
  const frames = (await context.startRendering()).getChannelData(0);
  const bytes = new Uint8Array(frames.buffer);
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
}"""


def test_the_page_sounds_as_the_wav_file_does(tab):
    """A second each of a held organ, a bent flute, a quiet bass, a piano and a snare."""
    settings = [(0, 0xB0 | channel, 91, 0) for channel in (0, 1, 2, 3, 9)]  # no reverb
    settings += [(0, 0xC1, 19, 0), (0, 0xC2, 73, 0), (0, 0xC3, 33, 0)]
    settings += [(1900, 0xE2, 127, 127), (2900, 0xB3, 7, 60)]
    played = [(60, 0, 1700, 1), (72, 2000, 2700, 2), (40, 3000, 3700, 3), (64, 4000, 4600, 0)]
    notes = [event for each in [*played, (38, 5000, 5100, 9)] for event in note(*each)]
    open_song(tab, "five", data := midi_bytes(*settings, *notes))
    page = np.frombuffer(base64.b64decode(tab.evaluate(_RENDER, [1, 5])), "<f4")
    with wave.open(io.BytesIO(render(data))) as sound:
        file = np.frombuffer(sound.readframes(-1), "<i2").reshape(-1, 2).mean(axis=1)
    ours, theirs = (abs(np.fft.rfft(x.reshape(5, -1))) for x in (page, file[48_000 : 6 * 48_000]))
    levels = [np.linalg.norm(spectra, axis=1) for spectra in (ours, theirs)]
    assert ((ours * theirs).sum(axis=1) / (levels[0] * levels[1]) > 0.9).all()
    assert np.ptp(20 * np.log10(levels[0] / levels[1])) < 2  # decibels


def test_the_keyboard_alone_selects_composes_and_keeps(tab):
    open_song(tab)
    for key in ("Right", "Right", "Down", "Down", "Down"):
        tab.keyboard.press(f"Arrow{key}")
    tab.keyboard.press("Shift+ArrowRight")
    expect(tab.locator("#plan")).to_have_text("Rewrites Bass: bars 2–3.")
    tab.keyboard.press("s")
    expect(tab.get_by_label("Solo Bass")).to_have_attribute("aria-pressed", "true")
    tab.keyboard.press("Enter")
    composed(tab)
    for key in ("3", "k"):
        tab.keyboard.press(key)
    says(tab, "Kept: Rewrite bars 2–3 (variation 3")
    tab.keyboard.press("Control+z")
    says(tab, "Undone")
    tab.keyboard.press("Space")
    until_heard(tab)


_DROP_AND_COMPOSE = """([name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
  document.getElementById("compose").click();
}"""


def test_a_drop_and_a_job_go_on_while_sound_is_made_which_can_be_cancelled(tab, server):
    open_song(tab, "hour", band_song(1500))
    tab.locator("#scroller").evaluate("scroller => scroller.scrollTo(1e7, 0)")
    press(tab, "WAV")
    fill(tab, duration=1, variations=1)
    tab.evaluate(_DROP_AND_COMPOSE, ["short.mid", list(band_song(4))])
    says(tab, "composed by band")
    expect(tab.locator("#facts")).to_contain_text("5 bars")
    expect(tab.locator("#work")).to_contain_text("Making the WAV file")
    expect(tab.locator("#work")).to_be_in_viewport(ratio=1)
    press(tab, "Cancel")
    says(tab, "Cancelled")
    assert fetched(tab, "WAV")[1].startswith(b"RIFF")
    assert not [file for file in (server.home / "tmp").rglob("*") if file.is_file()]


def start_endless_job(tab):
    fill(tab, duration=3000, variations=8)
    press(tab, "Compose")
    expect(tab.locator("#work")).to_be_visible()


def test_tabs_keep_apart_and_their_jobs_can_be_cancelled_waiting_or_reloaded(tab):
    open_song(tab)
    other = studio.open_tab(tab.context, tab.url)
    says(other, "open in another tab, so this is a copy")
    assert other.url != tab.url
    start_endless_job(tab)
    start_endless_job(other)
    expect(other.locator("#work")).to_contain_text("waiting")
    press(other, "Cancel")
    says(other, "Cancelled")
    address = tab.url
    tab.reload()
    press(tab, "Cancel")
    says(tab, "Cancelled")
    compose(other, duration=1)
    keep(other)
    other.close()
    assert tab.url == address and rows(shown(tab)) == rows(read_midi(SONG))


def test_refusals_leave_the_song_and_names_stay_text(tab):
    name = "<img src=x onerror=alert(1)>"
    open_song(tab, name, MidiFile.from_bytes(band_bytes()).named(2, name.encode()).to_bytes())
    expect(lanes(tab).first).to_have_text(name)
    tab.evaluate(_DROP_AND_COMPOSE, ["page.mid", list((CASES / "refuse/html.mid").read_bytes())])
    says(tab, "page.mid: not MIDI")
    tab.evaluate(
        """async () => (await import("/js/main.js")).session
        .upload(new File([new Uint8Array(17 * 2 ** 20)], "huge.mid"))"""
    )
    says(tab, "huge.mid: too large: the limit is 16 MB")
    expect(tab.locator("#offer")).to_be_hidden()

    fill(tab, chords="Am Hx7")
    press(tab, "Compose")
    says(tab, "Hx7")
    compose(tab, chords="", duration=1)
    assert re.fullmatch(r"_img src_x onerror_alert\(1\)_-\w{6}\.mid", fetched(tab, "MIDI")[0])
    press(tab, "Songs")
    expect(tab.locator("#songs")).to_contain_text(name)
    assert tab.locator("img[src=x], i").count() == 0
    tab.once("dialog", lambda question: question.accept())
    press(tab, f"Delete {name}")
    expect(tab.locator("#songs")).not_to_contain_text(name)


def test_a_given_metre_and_tempo_hold_for_the_ruler_tasks_scores_and_reloads(tab):
    open_song(tab, "short", data := band_song(6))
    tab.locator("#facts").click()
    tab.locator("#given-metre").fill("3/5")
    press(tab, "Apply")
    expect(tab.locator("#bars-problem")).to_contain_text("cannot be '3/5'")
    tab.locator("#given-metre").fill("2/4")
    tab.locator("#given-tempo").fill("240")
    press(tab, "Apply")
    says(tab, "Bars as you gave them")
    tab.reload()
    expect(tab.locator("#facts")).to_contain_text("2/4 · 240 bpm · 24 bars")
    compose(tab, "Rewrite", **{"from": 17, "to": 20}, variations=1)
    assert outside(shown(tab), 8, 10, PARTS) == outside(read_midi(data), 8, 10, PARTS)
    assert b"<beats>2</beats>" in fetched(tab, "MusicXML")[1]

    tab.locator("#facts").click()
    for field in ("#given-metre", "#given-tempo"):
        tab.locator(field).fill("")
    press(tab, "Apply")
    expect(tab.locator("#facts")).to_contain_text("4/4 · 120 bpm · 6 bars")


# Web MIDI with one keyboard and one synthesizer. `breakIn` is called while an answer sounds.
_MIDI_DEVICES = """() => {
  const keyboard = { id: "in", name: "<i>Keys", state: "connected" };
  const sounding = new Set(), sent = [];
  const send = ([status, pitch, velocity]) => {
    sent.push([status, pitch, velocity]);
    status === 0x90 ? sounding.add(pitch) : sounding.delete(pitch);
    if (status === 0x90) midi.breakIn?.();
  };
  const synthesizer = { id: "out", name: "Synth", state: "connected", send };
  const access = { inputs: new Map([["in", keyboard]]), outputs: new Map([["out", synthesizer]]) };
  navigator.requestMIDIAccess = async () => access;
  window.midi = {
    sounding,
    sent,
    play: (...data) => keyboard.onmidimessage({ data, timeStamp: performance.now() }),
    unplug: () => ((keyboard.state = "disconnected"), access.onstatechange()),
  };
}"""

# Plays a key, and does something at the answer's first note. Gives how many sound before and after.
_INTERRUPT = """(action) => new Promise((resolve) => {
  midi.breakIn = () => {
    midi.breakIn = null;
    const before = midi.sounding.size;
    if (action === "play") midi.play(0x92, 67, 90);
    else if (action === "unplug") midi.unplug();
    else if (action === "leave") dispatchEvent(new Event("pagehide"));
    resolve([before, midi.sounding.size]);
  };
  midi.play(0x92, 67, 70);
  midi.play(0x92, 67, 0);
})"""


def test_a_midi_keyboard_is_answered_until_it_plays_again_and_nothing_hangs(tab):
    tab.evaluate(_MIDI_DEVICES)
    press(tab, "Live")
    tab.get_by_label("Answers sound on").select_option(label="Synth")
    tab.get_by_label("After a pause").select_option("0.3")
    tab.get_by_label("Sound my keys").uncheck()
    expect(tab.locator("#midi-input option:checked")).to_have_text("<i>Keys")
    for action in ("play", "leave"):
        before, after = tab.evaluate(_INTERRUPT, action)
        assert before > 0 and after == 0
    sent = tab.evaluate("midi.sent")
    tab.reload()
    says(tab, "Opened Exchange")
    expect(lanes(tab)).to_have_text(["Player", "Answer"])
    song = shown(tab)
    assert song.velocity[song.part == 0].tolist() == [70, 90, 70]
    heard = sorted(pitch for status, pitch, _ in sent if status == 0x90)
    assert sorted(song.pitch[song.part == 1]) == heard

    tab.evaluate(_MIDI_DEVICES)
    press(tab, "Live")
    tab.get_by_label("Answers sound on").select_option(label="Synth")
    tab.get_by_label("After a pause").select_option("0.3")
    before, after = tab.evaluate(_INTERRUPT, "unplug")
    assert before > 0 and after == 0
    press(tab, "Discard")
    assert tab.evaluate("midi.sounding.size") == 0 and rows(shown(tab)) == rows(song)


def test_the_computers_keys_record_a_primer_and_are_answered_without_web_midi(tab):
    tab.evaluate("navigator.requestMIDIAccess = undefined")
    tab.evaluate("import('/js/main.js').then(({loadFont}) => loadFont()).then(() => null)")
    fill(tab, seed=1)
    press(tab, "Record")
    expect(tab.locator("#midi-problem")).to_contain_text("no Web MIDI")
    tab.keyboard.down("a")
    until_heard(tab)
    for key in ("a", "x", "Space"):  # a key that repeats, an octave up, and the pedal
        tab.keyboard.down(key)
    tab.keyboard.up("a")
    tab.keyboard.press("w")
    tab.keyboard.up("Space")
    tab.locator("#board div", has_text="G").click()
    tab.keyboard.down("d")  # still down at the end
    tab.keyboard.press("Enter")
    says(tab, "Opened Recording")
    tab.keyboard.up("d")
    song = shown(tab)
    assert song.pitch.tolist() == [60, 73, 79, 76] and names(song) == ["Player"]
    assert song.start[0] == 0 and song.end[0] <= song.start[1] <= song.release[0]

    press(tab, "Live")
    tab.get_by_label("Sound my keys").uncheck()
    tab.get_by_label("After a pause").select_option("0.3")
    tab.keyboard.press("g")
    until_heard(tab)
    tab.keyboard.press("Escape")
    says(tab, "Opened Exchange")
    expect(lanes(tab)).to_have_text(["Player", "Answer"])
    until_heard(tab, False)


def call(server, path, body=None, **headers):
    """As a script would. Gives the status and the JSON, or else the bytes."""
    if isinstance(body, dict):
        body, headers = json.dumps(body).encode(), headers | {"Content-Type": "application/json"}
    try:
        answer = build_opener(ProxyHandler({})).open(Request(server.address + path, body, headers))
    except HTTPError as refusal:
        answer = refusal
    is_json = answer.headers["Content-Type"] == "application/json"
    return answer.status, json.load(answer) if is_json else answer.read()


def test_a_script_composes_and_is_told_what_is_wrong(server):
    path = "/api/songs/" + call(server, "/api/songs?file=song.mid", SONG)[1]["id"]
    task = {"task": "rewrite", "infill_bars": [9, 10], "track": ["Bass"], "variations": 1}
    [variation] = call(server, f"{path}/compose?wait=true", task)[1]["offer"]["variations"]
    result = read_midi(call(server, f"{path}/versions/{variation['id']}.mid")[1])
    assert variation["new_parts"] == [4]
    assert outside(result, 16, 20, ["Bass"]) == outside(read_midi(SONG), 16, 20, ["Bass"])

    for wrong, problem in [
        (task | {"infill_bars": [9, 999]}, "outside the song"),
        (task | {"track": ["Tuba"]}, "no track is 'Tuba'"),
        (task | {"bars": 4}, "takes no bars"),
        (task | {"novelty": "much"}, "novelty: "),
        (task | {"model": str(server.home / "runs" / "<i>mine")}, "no model is"),
        ({"task": "accompany"}, "choose the melody"),
        ({"task": "accompany", "track": [1], "model": "chorales"}, "cannot accompany"),
    ]:
        status, answer = call(server, f"{path}/compose?wait=true", wrong)
        assert status == 400 and problem in answer["error"] and " --" not in answer["error"]


def test_a_script_gets_the_answers_of_the_python_api(server):
    played = [[0, 60, 70], [0.5, 60, 0], [0.5, 67, 80], [1, 67, 0]]
    path = "/api/exchanges/" + call(server, "/api/exchanges", {"seed": 3})[1]["id"]
    assert call(server, path, {"notes": played, "until": 1.9}) == (200, {"notes": []})
    answer = call(server, path, {"until": 9})[1]["notes"]
    wanted = Composer.load("piano").live(seed=3).respond([*starmap(Note, played), Tick(9)])
    assert answer and list(starmap(Note, answer)) == list(wanted)

    for route, wrong, problem in [
        (path, {"notes": [[10, 128, 70]], "until": 11}, "the pitch must be"),
        (path, {"until": -1}, "until: "),
        ("/api/exchanges/0", {"until": 1}, "no longer has this exchange"),
        ("/api/exchanges", {"pause": 0}, "the pause must be"),
        ("/api/exchanges", {"model": str(server.home)}, "no model is"),
        ("/api/recordings", {"pedals": [[0, 127]]}, "no note was played"),
    ]:
        status, answer = call(server, route, wrong)
        assert status == 400 and problem in answer["error"]
    for route in (path, "/api/exchanges", "/api/recordings"):
        assert call(server, route, {}, Origin="http://elsewhere.test")[0] == 403


def test_it_serves_only_its_own_files_and_only_to_its_own_page(server):
    assert call(server, "/")[0] == call(server, "/api/songs", Origin=server.address)[0] == 200
    for path in ("/diary.txt", "/../server.py", "/%2e%2e/server.py", "/api/songs/..", "/docs"):
        assert call(server, path)[0] == 404
    assert call(server, "/", Host="elsewhere.test")[0] == 400
    assert call(server, "/api/songs", b"", Origin="http://elsewhere.test")[0] == 403
    assert call(server, "/api/songs", **{"Sec-Fetch-Site": "same-site"})[0] == 403


def test_a_song_and_its_history_outlive_the_server_and_the_page(tab, server):
    open_song(tab)
    compose(tab, duration=1)
    keep(tab)
    kept = fetched(tab, "MIDI")
    start_endless_job(tab)
    server.process.kill()
    server.process.communicate()
    says(tab, "does not answer")
    server.start()
    says(tab, "restarted before it finished")
    compose(tab, duration=1)
    tab.reload()
    expect(tab.get_by_role("button", name="Variation 2")).to_be_visible()
    assert fetched(tab, "MIDI") == kept
    press(tab, "Undo")
    assert rows(shown(tab)) == rows(read_midi(SONG))

    press(tab, "Record")
    tab.keyboard.press("a")
    server.stop()
    press(tab, "Finish")
    says(tab, "does not answer")
    server.start()
    says(tab, "Opened Recording")

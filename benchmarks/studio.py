"""How fast the studio draws, sounds and composes, in Chromium: `python -m benchmarks.studio`.

The tests of the studio drive it with the same functions.
"""

import os
import re
import shutil
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from playwright.sync_api import Browser, BrowserContext, Page, Playwright, expect, sync_playwright

from music_transformer.midi.events import MidiFile
from music_transformer.midi.instruments import parts_named
from music_transformer.midi.piece import Piece
from music_transformer.midi.writing import add_notes

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
_ROOT = Path(__file__).parents[1]
_TRIES = 5
_TEXT = 0x01  # a type of meta event
_PATIENCE_MS = 180_000
_TRIADS = [(57, 60, 64), (53, 57, 60), (55, 60, 64), (55, 59, 62)]  # Am F C G
_EXTRA_PARTS = "marimba,harp,flute,oboe,trumpet,organ,vibraphone,violin,cello,clarinet"

# `loudness()` is the peak of what the page has just sent to the speakers.
_LISTENER = """
const connect = AudioNode.prototype.connect;
let ear = null;
AudioNode.prototype.connect = function (target, ...rest) {
  if (target instanceof AudioDestinationNode && this.context instanceof AudioContext) {
    connect.call(this, (ear = new AnalyserNode(this.context, { fftSize: 4096 })));
  }
  return connect.call(this, target, ...rest);
};
window.loudness = () => {
  const frames = new Float32Array(4096);
  if (ear?.context.state === "running") ear.getFloatTimeDomainData(frames);
  return Math.max(...frames.map(Math.abs));
};
"""
_UNTIL_LOUDNESS = """async (isWanted) => {
  for (const end = Date.now() + 90000; Date.now() < end; ) {
    if (isWanted ? loudness() > 0.01 : loudness() < 0.001) return true;
    await new Promise((resume) => setTimeout(resume, 10));
  }
  return false;
}"""
_SCROLL = """async () => {
  const scroller = document.getElementById("scroller"), times = [];
  for (let frame = 0; frame <= 120; frame++) {
    times.push(await new Promise(requestAnimationFrame));
    scroller.scrollLeft += (scroller.scrollWidth - scroller.clientWidth) / 120;
  }
  return times.slice(1).map((time, frame) => time - times[frame]);
}"""


def band_song(bars: int = 150, is_dense: bool = False) -> bytes:
    """Five parts over four chords, at two seconds a bar. A dense one has ten more."""
    random = np.random.default_rng(0)
    names = "melody,piano,strings,bass,drums" + (f",{_EXTRA_PARTS}" if is_dense else "")
    parts, notes = parts_named(names), list[tuple[int, int, float, float]]()
    for bar in range(bars):
        triad = _TRIADS[bar % 4]
        cell: list[tuple[int, int, float, float]] = []  # part, pitch, beat and length
        cell += [(0, int(random.choice(triad)) + 12, beat, 0.9) for beat in (0, 1, 2, 3)]
        cell += [(1, pitch, beat, 0.9) for pitch in triad for beat in (0, 1.5, 2.5)]
        cell += [(2, pitch, 0, 4) for pitch in triad]
        cell += [(3, (45, 41, 36, 43)[bar % 4], step / 2, 0.45) for step in range(8)]
        cell += [(4, 42, step / 2, 0.1) for step in range(8)]
        cell += [(4, 36 + 2 * (beat % 2), beat, 0.1) for beat in range(4)]
        for part in range(5, len(parts)):
            cell += [(part, triad[step % 3] + 12, step / 8, 0.12) for step in range(30)]
        notes += [(part, pitch, 4 * bar + beat, length) for part, pitch, beat, length in cell]
    player, pitch, start, length = np.array(sorted(notes, key=lambda note: note[2])).T
    piece = Piece.of(pitch, start / 2, (start + length) / 2, part=player, parts=parts)
    return add_notes(MidiFile.blank(120, (4, 4)), piece).to_bytes()


class Server:
    """The studio command, with its songs and its temporary files in a folder."""

    def __init__(self, home: Path) -> None:
        self.home, self.address = home, ""
        (home / "tmp").mkdir(exist_ok=True)
        self.start()

    def start(self) -> None:
        """A second start is at the same address."""
        line = [sys.executable, "-c", "from music_transformer.cli.main import main; main()"]
        line += ["studio", "--no-browser", "--songs", "songs"]
        line += ["--port", self.address.rpartition(":")[2]] if self.address else []
        settings = os.environ | {"PYTHONPATH": str(_ROOT), "TMPDIR": str(self.home / "tmp")}
        self.process = subprocess.Popen(
            line, cwd=self.home, env=settings, stdout=subprocess.PIPE, text=True
        )
        assert self.process.stdout is not None
        self.address = re.findall(r"http://\S+", self.process.stdout.readline())[0]

    def stop(self) -> None:
        self.process.terminate()
        self.process.communicate()


def launch(driver: Playwright) -> Browser:
    return driver.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])


def open_tab(context: BrowserContext, address: str) -> Page:
    tab = context.new_page()
    tab.set_default_timeout(_PATIENCE_MS)
    tab.add_init_script(_LISTENER)
    tab.goto(address)
    return tab


def choose_file(tab: Page, name: str, data: bytes) -> None:
    tab.locator("#file").set_input_files({"name": name, "mimeType": "", "buffer": data})


def until_heard(tab: Page, is_wanted: bool = True) -> None:
    assert tab.evaluate(_UNTIL_LOUDNESS, is_wanted), "no sound" if is_wanted else "no silence"


def _seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def _until_text(tab: Page, element: str, text: str) -> None:
    """And until it is painted. Playwright's own `expect` looks too seldom to be timed."""
    tab.evaluate(
        """async ([id, text]) => {
          const frame = () => new Promise(requestAnimationFrame);
          while (!document.getElementById(id).textContent.includes(text)) {
            if (document.querySelector("#message.error")) throw new Error(message.textContent);
            await frame();
          }
          await frame();
        }""",
        [element, text],
    )


def _drawing(tab: Page, name: str, data: bytes) -> float:
    def draw() -> None:
        choose_file(tab, f"{name}.mid", data)
        _until_text(tab, "message", f"Opened {name}")

    return _seconds(draw)


def _select(tab: Page, first: int, last: int) -> None:
    tab.get_by_label("Rewrite").check()
    tab.locator("#clear").click()
    tab.locator("[name=from]").fill(str(first))
    tab.locator("[name=to]").fill(str(last))
    tab.locator("#scroller").focus()


def _play(tab: Page) -> None:
    tab.keyboard.press("Space")
    until_heard(tab)


def _stop(tab: Page) -> None:
    tab.keyboard.press("Space")
    until_heard(tab, False)


def _sounding(tab: Page, bar: int) -> float:
    _select(tab, bar, bar)
    seconds = _seconds(lambda: _play(tab))
    _stop(tab)
    return seconds


def _composing(tab: Page, bar: int, seed: int) -> float:
    def compose() -> None:
        tab.keyboard.press("Enter")
        _until_text(tab, "message", f"with seed {seed}")
        _play(tab)

    tab.locator("[name=seed]").fill(str(seed))
    _select(tab, bar, bar + 7)
    seconds = _seconds(compose)
    _stop(tab)
    return seconds


def _row(what: str, seconds: list[float]) -> None:
    print(f"| {what} | {1000 * median(seconds):,.0f} | {1000 * max(seconds):,.0f} |", flush=True)


def measure(tab: Page, song: bytes) -> None:
    _drawing(tab, "first", song)
    _composing(tab, 1, seed=100)  # the model is loaded, and on its first use compiled
    print("| Milliseconds | Median | Worst |\n|---|--:|--:|")
    # Each upload has another text event, or the server would know it from before.
    file = MidiFile.from_bytes(song)
    copies = [file.with_meta(0, 0, _TEXT, b"%d" % n).to_bytes() for n in range(_TRIES)]
    _row("From a drop until drawn", [_drawing(tab, f"{n}", copy) for n, copy in enumerate(copies)])
    count = int(re.findall(r"(\d+) bars", tab.locator("#facts").inner_text())[0])
    bars = np.linspace(5, count - 12, _TRIES).astype(int).tolist()
    tab.reload()  # so that the first Play starts the audio
    expect(tab.locator("#play")).to_be_enabled(timeout=_PATIENCE_MS)
    _row("From Play until sound, at five bars", [_sounding(tab, bar) for bar in bars])
    composing = [_composing(tab, bar, seed) for seed, bar in enumerate(bars)]
    _row("From Compose until sound: 4 variations of 8 bars of every part", composing)

    _row("From a drop until drawn: 50,400 notes", [_drawing(tab, "dense", band_song(150, True))])
    _row("A frame, scrolling through them", [each / 1000 for each in tab.evaluate(_SCROLL)])


if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m benchmarks.studio", description=__doc__)
    parser.add_argument("song", type=Path, nargs="?", help="in place of the five-minute band song")
    path = parser.parse_args().song
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        server = Server(Path(folder))
        try:
            laptop = launch(playwright).new_context(viewport={"width": 1280, "height": 720})
            measure(open_tab(laptop, server.address), path.read_bytes() if path else band_song())
        finally:
            server.stop()

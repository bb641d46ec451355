"""Time every feature through each interface, on a minute of real music and on ten minutes."""

import json
import shutil
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import Request, urlopen

from benchmarks.measure import seconds
from benchmarks.studio import Server
from music_transformer import Composer, Composition, MusicTransformerError, Piece, read_midi
from music_transformer.midi.gap import Gap
from music_transformer.midi.parts import melody_part
from music_transformer.midi.splice import Primer
from music_transformer.render.plot import png_of
from music_transformer.theory.bars import file_bars

SCALES = 1, 10
_FILES_TO_LEARN = 40  # at scale 1

Job = Callable[[], object]


@dataclass(frozen=True)
class Task:
    """A job of generating. `options` are named as the studio names them."""

    name: str
    song: str
    kind: str = "continue"
    options: dict[str, Any] = field(default_factory=dict)
    model: str = "band"


def tasks(scale: int) -> Iterator[Task]:
    bars = {"bars": 16 * scale}
    yield Task("Continuing", "band", options=bars)
    yield Task("From nothing", "", options=bars | {"instruments": ["piano", "bass", "drums"]})
    yield Task("An ending", "band", options=bars | {"ending": True})
    yield Task("A loop", "band", options=bars | {"loop": True})
    yield Task("Given chords", "band", options=bars | {"chords": "Am | F | C | G"})
    yield Task("Redoing bars", "band", "rewrite", {"infill_bars": (9, 8 + 4 * scale)})
    yield Task("Adding parts", "band", "add", {"instruments": ["bass", "strings"]})
    yield Task("Accompanying", "tune", "accompany")
    yield Task("Piano: continuing", "piano", options={"seconds": 30 * scale}, model="piano")
    span = {"infill": (20, 20 + 8 * scale)}
    yield Task("Piano: rewriting", "piano", "rewrite", span, model="partner")
    yield Task("Piano: accompanying", "tune", "accompany", model="partner")


class Command:
    """A new process for each job, as from a shell."""

    def __init__(self, home: Path) -> None:
        self.home, self.numbers = home, count()

    def run(self, *arguments: object) -> None:
        line = [sys.executable, "-c", "from music_transformer.cli.main import main; exit(main())"]
        subprocess.run([*line, *map(str, arguments)], check=True, capture_output=True)

    def generate(self, *arguments: object, suffix: str = "mid") -> Job:
        out = self.home / f"out.{suffix}"
        return partial(self.run, "generate", "--seed=0", "--out", out, *arguments)

    def compose(self, task: Task, song: Path | None) -> Job:
        flags = [f"--checkpoint={task.model}"]
        if song:
            flags += [f"--{'melody' if task.kind == 'accompany' else 'primer'}={song}"]
        for name, value in task.options.items():
            flag = "--add" if task.kind == "add" else "--" + name.replace("_", "-")
            if isinstance(value, list | tuple):
                value = ("," if isinstance(value, list) else ":").join(map(str, value))
            flags += [flag if value is True else f"{flag}={value}"]
        return self.generate(*flags)

    def show(self, what: str, song: Path) -> Job:
        """Only `generate` renders, so it also writes one bar."""
        if what == "inspect":
            return partial(self.run, "inspect", song)
        flags = {"audio": ["--audio"], "roll": ["--plot"], "notation": []}[what]
        suffix = "musicxml" if what == "notation" else "mid"
        return self.generate("--primer", song, "--bars=1", *flags, suffix=suffix)

    def train(self, folder: Path, steps: int) -> Job:
        out = self.home / f"run{next(self.numbers)}"
        options = "--from=band", "--data", folder, "--out", out, f"training.steps={steps}"
        return partial(self.run, "train", *options)


class Api:
    """With the model loaded."""

    def __init__(self) -> None:
        self.composers = {name: Composer.load(name) for name in ("band", "piano", "partner")}

    def compose(self, task: Task, song: Any) -> Job:
        composer = self.composers[task.model]
        options: dict[str, Any] = task.options | {"seed": 0}
        if "infill" in options:
            return partial(composer.infill, song, *options.pop("infill"), **options)
        if "infill_bars" in options:
            return partial(composer.infill_bars, song, *options.pop("infill_bars"), **options)
        method = {"continue": "continue_"}.get(task.kind, task.kind)
        return partial(getattr(composer, method), song, **options)

    def show(self, what: str, song: Path) -> Job | None:
        result = Composition(song.read_bytes(), 0, 0, "", read_midi(song))
        jobs: dict[str, Job] = {
            "roll": lambda: png_of(result.plot()),
            "audio": result.audio,
            "notation": result.musicxml,
        }
        return jobs.get(what)


class Studio:
    """Through its JSON routes, for one variation. `benchmarks.studio` times the page."""

    def __init__(self, server: Server) -> None:
        self.address = server.address.rstrip("/") + "/api/songs"

    def ask(self, route: str, body: bytes | None = None) -> bytes:
        headers = {"Content-Type": "application/json"}
        with urlopen(Request(self.address + route, body, headers)) as response:
            return response.read()

    def open(self, song: Path | None) -> dict[str, Any]:
        upload = self.ask("?file=song.mid", song.read_bytes()) if song else self.ask("", b"")
        return json.loads(upload)

    def compose(self, task: Task, song: Path | None) -> Job:
        body = task.options | {"task": task.kind, "model": task.model, "variations": 1, "seed": 0}
        route = f"/{self.open(song)['id']}/compose?wait=true"
        return partial(self.ask, route, json.dumps(body).encode())

    def show(self, what: str, song: Path) -> Job | None:
        def route(suffix: str) -> str:
            state = self.open(song)
            return f"/{state['id']}/versions/{state['version']['id']}.{suffix}"

        if what == "inspect":
            return lambda: self.ask(route("json"))
        suffix = {"audio": "wav", "notation": "musicxml"}.get(what)
        return partial(self.ask, route(suffix)) if suffix else None


def long_song(folder: Path, is_band: bool) -> Path:
    """The first by name that lasts ten minutes."""
    for path in sorted(folder.rglob("*.mid*")):
        try:
            piece = read_midi(path)
        except MusicTransformerError:
            continue
        is_long = piece.start[0] < 10 and piece.start[-1] > 60 * SCALES[-1]
        if is_long and (not is_band or _suits_a_band(piece)):
            return path
    sys.exit(f"{folder} has no such song of ten minutes")


def _suits_a_band(piece: Piece) -> bool:
    """It has bar lines, and in its first minute drums and a melody."""
    opening = piece.before(50)
    has_melody = (opening.part == melody_part(piece)).any()
    return bool(opening.is_drum.any() and has_melody and file_bars(piece))


def write_songs(band: Path, piano: Path, scale: int, home: Path) -> dict[str, Path]:
    """The first minutes of each, and of the band's melody alone."""
    files = {name: home / f"{name}{scale}.mid" for name in ("band", "piano", "tune")}
    for name, source in (("band", band), ("piano", piano)):
        files[name].write_bytes(Primer.open(source, 60 * scale).file.to_bytes())
    whole = Gap.open(band, 0, read_midi(band).duration)
    others = tuple(set(range(len(whole.piece.parts))) - {melody_part(whole.piece)})
    tune = whole.only(others).with_notes(whole.piece[:0]).to_bytes()
    files["tune"].write_bytes(Primer.open(tune, 60 * scale).file.to_bytes())
    return files


def row(name: str, jobs: list[list[Job | None]], warm: bool = True) -> str:
    """`jobs` are by interface and scale. Each interface first does its small one, untimed."""
    cells = []
    for small, large in jobs:
        if small is None or large is None:
            cells.append("")
            continue
        if warm:
            small()
        cells.append(f"{seconds(small):.2f}; {seconds(large):.2f}")
    return f"| {name} | {' | '.join(cells)} |"


def training_rows(command: Command, songs: Path) -> Iterator[str]:
    """The second run finds each folder prepared."""
    files = sorted(songs.rglob("*.mid"))
    folders = [command.home / f"folder{scale}" for scale in SCALES]
    for scale, folder in zip(SCALES, folders, strict=True):
        folder.mkdir()
        for number, file in enumerate(files[:: len(files) // _FILES_TO_LEARN // scale or 1]):
            if number < _FILES_TO_LEARN * scale:
                shutil.copy(file, folder / f"{number}.mid")
    for name, steps in (("Preparing, and one step", [1, 1]), ("Fine-tuning", [3, 30])):
        jobs = [command.train(*each) for each in zip(folders, steps, strict=True)]
        yield row(name, [[*jobs], [None, None], [None, None]], warm=False)


def table(lakh: Path, maestro: Path, home: Path, server: Server) -> Iterator[str]:
    band, piano = long_song(lakh, is_band=True), long_song(maestro, is_band=False)
    songs = [write_songs(band, piano, scale, home) for scale in SCALES]
    notes = [len(read_midi(each[name])) for name in ("band", "piano", "tune") for each in songs]
    yield f"{band.name} and {piano.name}. Notes of band, piano and tune: {notes}\n"
    yield "| Seconds: small; large | Command | API | Studio |\n|---|--:|--:|--:|"
    command = Command(home)
    interfaces: list[Command | Api | Studio] = [command, Api(), Studio(server)]
    for pair in zip(*map(tasks, SCALES), strict=True):
        sized = [(task, files.get(task.song)) for task, files in zip(pair, songs, strict=True)]
        yield row(pair[0].name, [[way.compose(*each) for each in sized] for way in interfaces])
    for what in ("inspect", "roll", "audio", "notation"):
        jobs = [[way.show(what, files["band"]) for files in songs] for way in interfaces]
        yield row(what.capitalize(), jobs)
    yield from training_rows(command, lakh)


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.features", description=__doc__)
    parser.add_argument("lakh", type=Path, help="a folder of 400 or more songs for a band")
    parser.add_argument("maestro", type=Path, help="a folder of piano performances")
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        server = Server(Path(folder))
        try:
            for line in table(args.lakh, args.maestro, Path(folder), server):
                print(line, flush=True)
        finally:
            server.stop()


if __name__ == "__main__":
    main()

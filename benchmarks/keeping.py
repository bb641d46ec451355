"""Check that `generate` loses no event of a user's file, in any mode, with mido as the reader.

    python -m benchmarks.keeping FOLDER [FOLDER ...] [--files 30] [--seed 0]

The files are drawn from the folders in turn. The exit status is 1 if any run lost an event, moved
a note in time, wrote no note or crashed. Refusals are listed with their messages.
"""

import argparse
import io
import random
import sys
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import mido
import numpy as np

from music_transformer import MusicTransformerError, Piece
from music_transformer.cli.main import run
from music_transformer.midi import musicxml
from music_transformer.midi.parts import playing_parts
from music_transformer.midi.reading import open_midi

SUFFIXES = (".mid", ".midi", ".kar", *musicxml.SUFFIXES)
NEW_SECONDS, MELODY_SECONDS = 3, 20
TOLERANCE = 1e-6  # seconds


class Event(NamedTuple):
    track: int
    tick: int
    data: tuple[int, ...]

    @property
    def is_note(self) -> bool:
        return self.data[0] >> 4 in (0x8, 0x9)

    @property
    def is_note_on(self) -> bool:
        return self.data[0] >> 4 == 0x9 and self.data[2] > 0

    @property
    def is_pedal_or_bend(self) -> bool:
        return self.data[0] >> 4 == 0xE or (self.data[0] >> 4, self.data[1]) == (0xB, 64)

    @property
    def key(self) -> tuple[int, int, int]:
        return self.track, self.data[0] & 0xF, self.data[1]


class Song:
    """A file as mido reads it."""

    def __init__(self, data: bytes) -> None:
        self.file = mido.MidiFile(file=io.BytesIO(data), clip=True)
        self.events: Counter[Event] = Counter()
        tempos = {0: 500_000}
        for number, track in enumerate(self.file.tracks):
            tick = 0
            for message in track:
                tick += message.time
                if message.type == "set_tempo" and message.tempo:
                    tempos[tick] = message.tempo
                if message.type != "end_of_track":
                    self.events[Event(number, tick, (*message.bytes(), 0))] += 1
        self.ticks = [*sorted(tempos), 2**40]
        rates = [tempos[tick] / 1e6 / self.file.ticks_per_beat for tick in self.ticks[:-1]]
        self.times = np.append(0, np.cumsum(np.diff(self.ticks) * rates))

    def second(self, event: Event) -> float:
        return float(np.interp(event.tick, self.ticks, self.times))

    def until(self, second: float) -> bytes:
        """The file without the notes that start later, and with all of its other events."""
        last_tick = np.interp(second, self.times, self.ticks)
        short = mido.MidiFile(type=1, ticks_per_beat=self.file.ticks_per_beat)
        for track in self.file.tracks:
            kept, tick, written = short.add_track(), 0, 0
            for message in track:
                tick += message.time
                if tick <= last_tick or message.type != "note_on" or not message.velocity:
                    kept.append(message.copy(time=tick - written))
                    written = tick
        short.save(file=(buffer := io.BytesIO()))
        return buffer.getvalue()


@dataclass(frozen=True)
class Trial:
    """One run of the command, and what it is asked to remove."""

    mode: str
    song: Song
    arguments: list[object]
    cut: float = np.inf
    span: tuple[float, float] = (0, 0)


def trials(path: Path, folder: Path) -> Iterator[Trial]:
    """A score's events are those of the MIDI that it is read as."""
    file, piece = open_midi(path)
    song = Song(file.to_bytes() if path.suffix in musicxml.SUFFIXES else path.read_bytes())
    go_on = ["--primer", path, "--seconds", NEW_SECONDS]
    yield Trial("continue", song, go_on)

    middle = round(float(piece.start[len(piece) // 2]) + 0.01, 3)
    if middle < piece.duration:
        yield Trial("cut", song, [*go_on, "--primer-seconds", middle], cut=middle)
    start = max(round(middle - 0.5, 3), 0)
    stop = round(min(start + NEW_SECONDS, piece.duration + 0.5), 3)
    yield Trial(
        "infill", song, ["--primer", path, "--infill", f"{start}:{stop}"], span=(start, stop)
    )

    if len(piece.pitched()):
        yield melody_trial(path, song, piece, folder)


def melody_trial(path: Path, song: Song, piece: Piece, folder: Path) -> Trial:
    """An accompaniment is as long as its melody, so the briefest part is chosen, or cut short."""
    pitched = piece.pitched()
    starts = {index: pitched.start[pitched.part == index] for index in playing_parts(pitched)}
    briefest = min(starts, key=lambda index: np.ptp(starts[index]))
    if np.ptp(starts[briefest]) <= MELODY_SECONDS:
        return Trial("melody", song, ["--melody", path, "--track", briefest + 1])
    data = song.until(pitched.start[0] + MELODY_SECONDS)
    (short := folder / "melody.mid").write_bytes(data)
    return Trial("melody", Song(data), ["--melody", short, "--track", 1])


def faults(trial: Trial, result: Song) -> list[str]:
    song, (start, stop) = trial.song, trial.span
    lost, may_lose_note_off = [], Counter[tuple[int, int, int]]()
    missing = (song.events - result.events).elements()
    for event in sorted(missing, key=lambda event: not event.is_note_on):
        second = song.second(event)
        in_span = start - TOLERANCE <= second < stop + TOLERANCE and stop > start
        if second >= trial.cut - TOLERANCE or (in_span and event.is_pedal_or_bend):
            continue
        if in_span and event.is_note_on:
            may_lose_note_off[event.key] += 1
        elif event.is_note and not event.is_note_on and may_lose_note_off[event.key]:
            may_lose_note_off[event.key] -= 1
        else:
            lost.append(event)

    found = [f"lost {len(lost)} events, such as {lost[0]}"] if lost else []
    kept_notes = [event for event in song.events & result.events if event.is_note_on]
    last = max((e for e in kept_notes if song.second(e) < trial.cut), key=song.second, default=None)
    if last is not None and abs(song.second(last) - result.second(last)) > TOLERANCE:
        found.append("the song's notes have moved in time")
    if not any(event.is_note_on for event in result.events - song.events):
        found.append("no new note")
    return found


def outcome(trial: Trial, out: Path) -> tuple[str, str]:
    """One of "kept", "refused" and "FAILED", and the reason."""
    out.unlink(missing_ok=True)
    printed = io.StringIO()
    arguments = [str(argument) for argument in (*trial.arguments, "--seed", 0, "--out", out)]
    try:
        with redirect_stdout(printed), redirect_stderr(printed):
            status = run("generate", arguments)
        if status:
            return "refused", printed.getvalue().strip().splitlines()[-1]
        found = faults(trial, Song(out.read_bytes()))
    except Exception:
        found = [traceback.format_exc()]
    return ("FAILED", "; ".join(found)) if found else ("kept", "")


def chosen_files(folders: list[Path], count: int, seed: int) -> list[Path]:
    shuffled = []
    for folder in folders:
        paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)
        shuffled.append(random.Random(seed).sample(paths, len(paths)))
    return [path for path in chain(*zip_longest(*shuffled)) if path is not None][:count]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--files", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    paths, counts = chosen_files(args.folders, args.files, args.seed), Counter[str]()
    with TemporaryDirectory() as folder:
        for path in paths:
            try:
                planned = list(trials(path, Path(folder)))
            except (MusicTransformerError, OSError, ValueError, EOFError) as error:
                reader = "the product" if isinstance(error, MusicTransformerError) else "mido"
                print(f"not read by {reader}: {path}: {error}", flush=True)
                counts[f"files not read by {reader}"] += 1
                continue
            for trial in planned:
                verdict, reason = outcome(trial, Path(folder, "out.mid"))
                counts[f"{trial.mode} {verdict}"] += 1
                if reason:
                    print(f"{verdict}: {trial.mode}: {path}: {reason}", flush=True)
    print(f"{len(paths)} files:", ", ".join(f"{n} {name}" for name, n in sorted(counts.items())))
    return int(not paths or any("FAILED" in name for name in counts))


if __name__ == "__main__":
    sys.exit(main())

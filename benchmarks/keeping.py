"""Check that `generate` loses no event of a user's file, in any mode, with mido as the reader.

    python -m benchmarks.keeping FOLDER [FOLDER ...] [--files 30] [--seed 0] [--modes loop,add]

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
from functools import cache
from itertools import chain, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from benchmarks.mido_song import Event, Song
from music_transformer import Composer, MusicTransformerError, Piece
from music_transformer.cli.main import run
from music_transformer.midi import musicxml
from music_transformer.midi.reading import open_midi
from music_transformer.theory.bars import forced_bars

SUFFIXES = (".mid", ".midi", ".kar", *musicxml.SUFFIXES)
NEW_SECONDS, NEW_BARS, MELODY_SECONDS = 3, 2, 8
TOLERANCE = 1e-6  # seconds
EARLY = 0.12  # quarter notes by which a note may come before the line of the bar that it is in


@dataclass(frozen=True)
class Trial:
    """One run of the command, and what it is asked to remove.

    That is all events from the second `cut` on, and the notes that start in `span`: on any track,
    or on the one `track`.
    """

    mode: str
    song: Song
    arguments: list[object]
    cut: float = np.inf
    span: tuple[float, float] = (-1, -1)
    track: int | None = None


def trials(path: Path, folder: Path) -> list[Trial]:
    """A score's events are those of the MIDI that it is read as."""
    file, piece = open_midi(path)
    song = Song(file.to_bytes() if path.suffix in musicxml.SUFFIXES else path.read_bytes())
    return [
        *trials_in_seconds(path, song, piece),
        *trials_in_bars(path, song, piece),
        *trials_of_a_melody(folder / "melody.mid", song, piece),
    ]


def trials_in_seconds(path: Path, song: Song, piece: Piece) -> Iterator[Trial]:
    go_on = ["--primer", path, "--seconds", NEW_SECONDS]
    yield Trial("continue", song, go_on)

    moment = round(float(piece.start[len(piece) // 4]) + 0.01, 3)
    if moment < piece.duration:
        yield Trial("primer-seconds", song, [*go_on, "--primer-seconds", moment], cut=moment)
    start = max(round(moment - 0.5, 3), 0)
    stop = round(min(start + NEW_SECONDS, piece.duration + 0.5), 3)
    infill = ["--primer", path, "--infill", f"{start}:{stop}"]
    yield Trial("infill", song, infill, span=(start, stop))


def trials_in_bars(path: Path, song: Song, piece: Piece) -> Iterator[Trial]:
    go_on = ["--primer", path, "--bars", NEW_BARS]
    yield Trial("ending", song, [*go_on, "--ending"])
    yield Trial("loop", song, [*go_on, "--loop"])

    bars, note = forced_bars(piece), len(piece) // 4
    lines = bars.seconds
    early_lines = bars.clock.seconds((bars.starts - EARLY) * bars.clock.ticks_per_quarter)
    first = int(np.clip(early_lines.searchsorted(piece.start[note]), 1, len(bars)))
    last = min(first + NEW_BARS - 1, len(bars))
    if last < len(bars):
        yield Trial("primer-bars", song, [*go_on, "--primer-bars", last], cut=early_lines[last])

    in_bars = ["--primer", path, "--infill-bars", f"{first}-{last}"]
    span, part = (early_lines[first - 1], lines[last]), int(piece.part[note])
    yield Trial("infill-bars", song, in_bars, span=span)
    track = piece.parts[part].track
    yield Trial("track", song, [*in_bars, "--track", part + 1], span=span, track=track)
    yield Trial("add", song, [*in_bars, "--add", new_parts("bass", piece)])


def trials_of_a_melody(short: Path, song: Song, piece: Piece) -> Iterator[Trial]:
    """An accompaniment is as long as its song, so later notes are left out of a copy, `short`."""
    if pitched := piece.pitched():
        short.write_bytes(song.with_notes_until(pitched.start[0] + MELODY_SECONDS))
        opening, accompany = Song(short.read_bytes()), ["--melody", short, "--track", 1]
        yield Trial("melody", opening, accompany)
        yield Trial(
            "instruments", opening, [*accompany, "--instruments", new_parts("cello", piece)]
        )


def new_parts(instrument: str, piece: Piece) -> str:
    """With drums, if the song has none yet."""
    return instrument if piece.is_drum.any() else f"{instrument},drums"


def lost_in_a_loop(song: Song, result: Song) -> list[Event]:
    """A loop is cut to its music, so events from the silence around that move to its two ends.

    A pickup that is left over gets a time signature of its own, in place of the opening one.
    """
    middle = len(song.note_ons) // 2
    silence = song.note_ons[middle].tick - result.note_ons[middle].tick
    end = max(event.tick for event in result.events)

    def moved(event: Event, by: int) -> Event:
        return event._replace(tick=min(max(event.tick - by, 1), end))  # ticks 0 and 1 set it up

    expected = Counter(moved(event, silence) for event in song.events.elements())
    missing = expected - Counter(moved(event, 0) for event in result.events.elements())
    return [e for e in missing.elements() if not (silence and e.is_metre and e.tick == 1)]


def lost_events(trial: Trial, result: Song) -> list[Event]:
    """Those that the result lacks, less what the trial was asked to remove."""
    song, (start, stop) = trial.song, trial.span
    first_tick, stop_tick, cut_tick = (song.tick(t - TOLERANCE) for t in (start, stop, trial.cut))

    def is_in_span(event: Event) -> bool:
        return first_tick < event.tick < stop_tick

    def is_replaced(event: Event) -> bool:
        return is_in_span(event) and event.is_note_on and trial.track in (None, event.track)

    lost = []
    spare_note_offs = Counter(event.key for event in song.note_ons if is_replaced(event))
    for event in (song.events - result.events).elements():
        goes_with_the_notes = is_in_span(event) and event.is_pedal_or_bend
        if event.tick > cut_tick or is_replaced(event) or goes_with_the_notes:
            continue
        if event.is_note_off and event.tick > first_tick and spare_note_offs[event.key]:
            spare_note_offs[event.key] -= 1
        else:
            lost.append(event)
    return lost


def faults(trial: Trial, result: Song) -> Iterator[str]:
    song = trial.song
    is_loop = trial.mode == "loop"
    if lost := lost_in_a_loop(song, result) if is_loop else lost_events(trial, result):
        yield f"lost {len(lost)} events, such as {lost[0]}"
    if is_loop:  # its first notes may have been played before the bar line that it starts on
        later_half = slice(len(song.note_ons) // 2, len(song.note_ons))
        old_notes, new_notes = song.note_ons[later_half], result.note_ons[later_half]
        lateness = song.length_of(old_notes) - result.length_of(new_notes)
    else:
        kept = [e for e in song.note_ons if e in result.events and e.tick < song.tick(trial.cut)]
        lateness = song.second(kept[-1]) - result.second(kept[-1]) if kept else 0
    if abs(lateness) > TOLERANCE:
        yield "the song's notes have moved in time"

    # A rewritten bar may come out as it was, so it is enough that notes stand where old ones went.
    start, stop, cut = (result.tick(second) for second in (*trial.span, trial.cut))
    stand_in = any(start <= e.tick < stop or e.tick >= cut for e in result.note_ons)
    if not stand_in and len(result.note_ons) <= len(song.note_ons):
        yield "no new note"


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
        found = list(faults(trial, Song(out.read_bytes())))
    except Exception:
        found = [traceback.format_exc()]
    return ("FAILED", "; ".join(found)) if found else ("kept", "")


def chosen_files(folders: list[Path], seed: int) -> list[Path]:
    shuffled = []
    for folder in folders:
        paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)
        shuffled.append(random.Random(seed).sample(paths, len(paths)))
    return [path for path in chain(*zip_longest(*shuffled)) if path is not None]


def check(paths: list[Path], files: int, modes: list[str], folder: Path) -> Counter[str]:
    """Counts the outcomes for so many `files` that can be read, and prints all but "kept"."""
    counts = Counter[str]()
    for path in paths:
        if counts["files"] == files:
            break
        try:
            planned = trials(path, folder)
        except (MusicTransformerError, OSError, ValueError, EOFError) as error:
            reader = "the product" if isinstance(error, MusicTransformerError) else "mido"
            print(f"not read by {reader}: {path}: {error}", flush=True)
            counts[f"files not read by {reader}"] += 1
            continue
        counts["files"] += 1
        if counts["files"] % 25 == 0:
            print(f"file {counts['files']} of {files}", file=sys.stderr, flush=True)
        for trial in planned:
            if trial.mode in modes or not modes:
                verdict, reason = outcome(trial, folder / "out.mid")
                counts[f"{verdict}: {trial.mode}"] += 1
                if reason:
                    options = " ".join(map(str, trial.arguments[2:]))
                    print(f"{verdict}: {trial.mode}: {path} {options}: {reason}", flush=True)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--files", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--modes", type=lambda text: text.split(","), default=[])
    args = parser.parse_args()

    paths = chosen_files(args.folders, args.seed)
    load_once = staticmethod(cache(Composer.load))
    with TemporaryDirectory() as folder, patch.object(Composer, "load", load_once):
        counts = check(paths, args.files, args.modes, Path(folder))
    for name, count in sorted(counts.items()):
        print(f"{count:5} {name}")
    has_run = any(name.startswith("kept") for name in counts)
    return int(not has_run or any("FAILED" in name for name in counts))


if __name__ == "__main__":
    sys.exit(main())

"""Build the folder that the `band` model learns from: Lakh, POP909, the Lieder and game music."""

import argparse
import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from music_transformer.datasets.sources import list_pieces
from music_transformer.errors import MusicTransformerError
from music_transformer.midi.events import META, METRE, TEMPO, MidiFile, make_events, metre_payload
from music_transformer.midi.tempo import TempoMap

TICKS_PER_BEAT = 480


def on_its_beats(data: bytes, annotation: bytes) -> bytes:
    """A song of POP909, whose own bar lines mean nothing, with those of its beat_midi.txt."""
    file = MidiFile.from_bytes(data)
    seconds, _, is_downbeat = np.loadtxt(io.BytesIO(annotation)).T
    beat_length = np.median(np.diff(seconds))
    downbeats = np.flatnonzero(is_downbeat)

    # Beats are counted from the bar line before the first, and go on steadily past both ends.
    lead_in = 4 + -downbeats[0] % 4
    beats = np.arange(len(seconds)) + lead_in
    beats = np.concatenate([[0], beats, [beats[-1] + 1000]])
    edges = seconds[0] - lead_in * beat_length, seconds[-1] + 1000 * beat_length
    seconds = np.concatenate([edges[:1], seconds, edges[1:]])

    is_clock = (file.events["status"] == META) & np.isin(file.events["a"], (TEMPO, METRE))
    events = file.events[~is_clock]
    at = TempoMap.of(file).seconds(events["tick"])
    events["tick"] = np.rint(np.interp(at, seconds, beats) * TICKS_PER_BEAT)

    lengths = np.diff(downbeats)
    changes = np.flatnonzero(np.diff(lengths, prepend=4))
    ticks = [0, *((downbeats[changes] + lead_in) * TICKS_PER_BEAT)]
    payloads = [round(beat_length * 1e6).to_bytes(3)]
    payloads += [metre_payload(length, 4) for length in lengths[changes]]
    clock = make_events(ticks, 0, META, [TEMPO] + [METRE] * len(changes), 0)
    clock["payload"] = len(file.payloads) + np.arange(len(payloads))
    events = np.concatenate([clock, events])
    return MidiFile(1, TICKS_PER_BEAT, events, (*file.payloads, *payloads)).to_bytes()


def songs(args: argparse.Namespace) -> Iterator[tuple[Path, bytes]]:
    """The name and content of each song. Validation and test splits are left out."""
    sets = [("lakh", args.lakh), ("pop909", args.pop909), *(("folder", p) for p in args.others)]
    for number, (name, path) in enumerate(sets):
        for entry in list_pieces(name, path):
            if entry.split not in ("train", None) or entry.file is None:
                continue
            data = entry.file.read()
            if name == "pop909":
                annotation = args.beats / Path(entry.name).stem / "beat_midi.txt"
                data = on_its_beats(data, annotation.read_bytes())
            yield Path(f"{number}-{name}", entry.name), data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="a new folder, for train.py's --data")
    add("others", type=Path, nargs="*", help="folders of further songs, such as the Lieder")
    add("--lakh", type=Path, metavar="PATH", help="your copy of Lakh's Clean MIDI")
    add("--pop909", type=Path, metavar="PATH", help="your copy of POP909")
    add("--beats", type=Path, metavar="DIR", required=True, help="with 001/beat_midi.txt and so on")
    args = parser.parse_intermixed_args()
    try:
        args.folder.mkdir(parents=True)
        for name, data in songs(args):
            if ".." not in name.parts:
                (args.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (args.folder / name).write_bytes(data)
    except (MusicTransformerError, OSError) as error:
        raise SystemExit(f"error: {error}") from error
    print(f"Wrote {args.folder}")


if __name__ == "__main__":
    main()

"""The inspect command: what the program makes of a file."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from music_transformer.cli.main import say
from music_transformer.midi.instruments import instrument_name
from music_transformer.midi.piece import Piece
from music_transformer.midi.reading import read_midi
from music_transformer.theory.bars import SLACK, Bars, Metre, find_bars, usual_tempo
from music_transformer.theory.chords import chord_names_by_bar
from music_transformer.theory.key import estimate_key

BARS_A_LINE = 4
MOST_CHANGES = 8  # of metre, in the text
SOURCES = {
    "file": "the file's own",
    "notes": "found from the notes, which do not fit the file's",
    "given": "placed by the metre or tempo that you gave",
}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, help="a MIDI or MusicXML file")
    add("--json", action="store_true", help="print JSON, with the second at which each bar begins")
    add("--metre", metavar="3/4", help="overrule the metre")
    add("--tempo", type=float, metavar="N", help="overrule the tempo, in quarter notes a minute")


def main(args: Namespace) -> None:
    piece = read_midi(args.file)
    facts = describe(piece, find_bars(piece, args.metre, args.tempo))
    for line in [json.dumps(facts)] if args.json else as_text(facts):
        say(line)


def describe(piece: Piece, bars: Bars | None) -> dict[str, Any]:
    """The facts that both forms of output show. Parts and bars count from 1."""
    notes = np.bincount(piece.part, minlength=len(piece.parts))
    parts = [
        {
            "number": index + 1,
            "name": part.name,
            "instrument": instrument_name(part.instrument),
            "drums": bool(part.is_drum),
            "notes": int(notes[index]),
        }
        for index, part in enumerate(piece.parts)
    ]
    facts = {
        "seconds": round(piece.duration, 3),
        "parts": parts,
        "key": None if piece.is_drum.all() else estimate_key(piece).name,
    }
    if bars is None:
        unknown = dict.fromkeys(("metre", "tempo", "bars_from"))
        return facts | unknown | {"pickup": False, "bars": [], "metres": [], "chords": []}

    metres = [Metre(*metre) for metre in bars.metres.tolist()]
    distinct, counts = np.unique(bars.metres, axis=0, return_counts=True)
    return facts | {
        "metre": str(Metre(*distinct[counts.argmax()])),
        "tempo": round(usual_tempo(piece, bars.clock), 1),
        "bars_from": bars.source,
        "pickup": bool(bars.starts[1] < metres[0].quarters - SLACK),
        "bars": bars.seconds[:-1].round(4).tolist(),
        "metres": [str(metre) for metre in metres],
        "chords": chord_names_by_bar(piece, bars),
    }


def as_text(facts: dict[str, Any]) -> Iterator[str]:
    yield "Parts"
    for part in facts["parts"]:
        instrument = "" if part["instrument"] == part["name"] else f" ({part['instrument']})"
        plural = "" if part["notes"] == 1 else "s"
        yield f"{part['number']:>5}  {part['name']}{instrument}, {part['notes']:,} note{plural}"
    yield f"Length {facts['seconds']:.1f} s"
    yield f"Key    {facts['key'] or 'none: it has only drums'}"
    if not facts["bars"]:
        yield "Bars   none: it has no steady pulse. If it should, give --tempo or --metre"
        return

    yield f"Metre  {_metre_changes(facts['metres'])}"
    yield f"Tempo  {facts['tempo']:g} quarter notes a minute"
    pickup = ", the first a pickup" if facts["pickup"] else ""
    yield f"Bars   {len(facts['bars'])}{pickup}; the bar lines are {SOURCES[facts['bars_from']]}"
    yield "Chords"
    for first in range(0, len(facts["bars"]), BARS_A_LINE):
        chords = [" ".join(names) for names in facts["chords"][first : first + BARS_A_LINE]]
        yield f"{first + 1:>5}  {facts['bars'][first]:6.1f} s  {' | '.join(chords)}"


def _metre_changes(metres: list[str]) -> str:
    """Such as "4/4, 3/4 from bar 5"."""
    changes = [
        f"{metre} from bar {bar}"
        for bar, (before, metre) in enumerate(zip(metres, metres[1:], strict=False), 2)
        if metre != before
    ]
    more = ["..."] if len(changes) > MOST_CHANGES else []
    return ", ".join([metres[0], *changes[:MOST_CHANGES], *more])

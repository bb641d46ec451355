"""The inspect command: what the program makes of a file."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from music_transformer.cli.main import say
from music_transformer.midi.musicxml import chord_symbols
from music_transformer.midi.reading import read_source
from music_transformer.theory.bars import find_bars
from music_transformer.theory.facts import describe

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
    reading = read_source(args.file)
    piece, symbols = reading.piece(), chord_symbols(reading.file)
    facts = describe(piece, find_bars(piece, args.metre, args.tempo), symbols)
    for line in [json.dumps(facts)] if args.json else as_text(facts):
        say(line)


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

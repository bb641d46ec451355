"""MusicXML, read as it sounds. A score becomes a MIDI file in these steps:

document     bytes to XML: the zip of an .mxl, encodings and limits
measures     XML to each part's notes and marks, as `score` defines them
             (with `directions`, `instruments` and `chords`)
bars         what the parts share: each bar's length, metre and repeat signs
repeats      the order in which the bars are played
dynamics     each note's velocity
playing      a part's notes in that order, with tremolos, grace notes and ties
tracks       MIDI events
"""

from music_transformer.errors import MusicTransformerError
from music_transformer.midi.events import MidiFile
from music_transformer.midi.musicxml.bars import bars_of
from music_transformer.midi.musicxml.chords import TEXT, ChordSymbol, chord_symbols
from music_transformer.midi.musicxml.document import parse_document
from music_transformer.midi.musicxml.dynamics import set_velocities
from music_transformer.midi.musicxml.measures import read_parts
from music_transformer.midi.musicxml.playing import (
    check_size,
    drop_doubling_tablature,
    drop_grace_notes,
)
from music_transformer.midi.musicxml.repeats import playing_order
from music_transformer.midi.musicxml.tracks import SCORE_MARK, midi_file

__all__ = ["SUFFIXES", "ChordSymbol", "chord_symbols", "is_score", "read_musicxml"]

SUFFIXES = (".musicxml", ".mxl", ".xml")


def read_musicxml(data: bytes, plain: bool = False) -> MidiFile:
    """The performance of a score, compressed or not.

    A `plain` one has each bar once, and no grace notes.
    """
    try:
        parts = read_parts(parse_document(data))
    except (ValueError, ArithmeticError) as error:  # text where a number belongs, and the like
        cause = str(error)[:200]
        raise MusicTransformerError(f"not MusicXML that can be played: {cause}") from error
    bars = bars_of(parts)
    order = list(range(len(bars))) if plain else playing_order(bars)
    check_size(parts, bars, order)
    drop_doubling_tablature(parts)
    if plain:
        drop_grace_notes(parts)
    for part in parts:
        set_velocities(part, bars)
    return midi_file(parts, bars, order)


def is_score(file: MidiFile) -> bool:
    """Whether a file was read from a score, or grew from one that was."""
    return (0, SCORE_MARK) in file.metas(TEXT)

"""A piece as a MusicXML score, in these steps:

beats      the written bars and beats
keys       each bar's key signature, and its names for the pitches
staves     which notes go on which staff (with `hands` and `clefs`)
onsets     where each note is written to start
lengths    where it is written to end
voices     chords and voices
values     note values, rests, ties and tuplets
marks      tempo, dynamics, pedal and chord symbols
document   the XML (with `part_list`, `notes` and `drums`)
"""

import io
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from music_transformer.config import require
from music_transformer.midi.events import MidiFile
from music_transformer.midi.musicxml import chord_symbols
from music_transformer.midi.piece import Piece
from music_transformer.render.notation.beats import Layout
from music_transformer.render.notation.document import score_document
from music_transformer.render.notation.keys import spellings_of
from music_transformer.render.notation.staves import players_of
from music_transformer.theory.bars import Bars, forced_bars

MAX_NOTES = MAX_MEASURES = 100_000
_CONTAINER = """<?xml version="1.0" encoding="UTF-8"?>
<container><rootfiles><rootfile full-path="score.musicxml"/></rootfiles></container>
"""


def to_musicxml(piece: Piece, bars: Bars | None = None, file: MidiFile | None = None) -> bytes:
    """A score at concert pitch. Without `bars`, they are the piece's own, or else the best guess.

    The `file` that the piece was read from gives key signatures and chord symbols.
    """
    file = file or MidiFile.blank()
    require(len(piece), "no notes to write as a score")
    require(len(piece) <= MAX_NOTES, f"too large for a score: the limit is {MAX_NOTES:,} notes")
    bars = forced_bars(piece) if bars is None else bars
    measures = len(bars) * len(piece.parts)
    require(measures <= MAX_MEASURES, f"too long for a score: over {MAX_MEASURES:,} bars of parts")
    layout = Layout.of(bars)
    spellings = spellings_of(file, piece, layout)
    return score_document(players_of(piece, layout), layout, spellings, chord_symbols(file))


def zipped(score: bytes) -> bytes:
    """An .mxl file."""
    with ZipFile(mxl := io.BytesIO(), "w") as archive:
        # A plain ZipInfo has a fixed date, so that the same music gives the same bytes.
        archive.writestr(ZipInfo("mimetype"), "application/vnd.recordare.musicxml")
        archive.writestr(ZipInfo("META-INF/container.xml"), _CONTAINER, ZIP_DEFLATED)
        archive.writestr(ZipInfo("score.musicxml"), score, ZIP_DEFLATED)
    return mxl.getvalue()

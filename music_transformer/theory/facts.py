"""What the program makes of a piece, as plain values that JSON can hold."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from music_transformer.midi.instruments import instrument_name
from music_transformer.midi.musicxml import ChordSymbol
from music_transformer.midi.piece import Piece
from music_transformer.theory.bars import SLACK, Bars, Metre, usual_tempo
from music_transformer.theory.chord_symbols import nearest_chord
from music_transformer.theory.chords import chords_of
from music_transformer.theory.key import estimate_key
from music_transformer.theory.spelling import Signature


def describe(
    piece: Piece, bars: Bars | None, symbols: Sequence[ChordSymbol] = ()
) -> dict[str, Any]:
    """Parts count from 1. A score's chord `symbols` take the place of recognised chords."""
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
        "chords": chord_names_by_bar(piece, bars, symbols),
    }


def chord_names_by_bar(
    piece: Piece, bars: Bars, symbols: Sequence[ChordSymbol] = ()
) -> list[list[str]]:
    """The names of each bar's chords, spelt in the piece's key."""
    signature = Signature.of(estimate_key(piece))
    if symbols:
        return _written_names(symbols, bars, signature)
    chords = chords_of(piece, bars)
    names: list[list[str]] = [[] for _ in range(len(bars))]
    for bar, chord, bass in zip(chords.bar, chords.chord, chords.bass, strict=True):
        names[bar].append(signature.chord_name(int(chord), int(bass)))
    return names


def _written_names(
    symbols: Sequence[ChordSymbol], bars: Bars, signature: Signature
) -> list[list[str]]:
    """As the nearest chords that the models know. Each bar states the chord that it opens in."""
    names = []
    for symbol in symbols:
        chord = nearest_chord(symbol.root, symbol.pitch_classes)
        bass = (symbol.bass - symbol.root) % 12
        names.append(signature.chord_name(chord, bass) if symbol.intervals else "N.C.")
    quarters = bars.clock.quarters(np.array([symbol.second for symbol in symbols]))
    firsts = (quarters.searchsorted(bars.starts[:-1] + SLACK) - 1).clip(min=0)
    stops = quarters.searchsorted(bars.starts[1:] - SLACK)
    return [names[first:stop] for first, stop in zip(firsts, stops, strict=True)]

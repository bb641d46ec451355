"""What the program makes of a piece, as plain values that JSON can hold."""

from typing import Any

import numpy as np

from music_transformer.midi.instruments import instrument_name
from music_transformer.midi.piece import Piece
from music_transformer.theory.bars import SLACK, Bars, Metre, usual_tempo
from music_transformer.theory.chords import chord_names_by_bar
from music_transformer.theory.key import estimate_key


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

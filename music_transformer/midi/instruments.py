"""General MIDI's instruments by name. An instrument is a program number, or DRUMS."""

import re
from difflib import get_close_matches

from music_transformer.errors import MusicTransformerError
from music_transformer.midi.piece import DRUMS

# Everyday words that several General MIDI names contain, or none does.
_SHORT = {"drums": DRUMS, "drum kit": DRUMS, "percussion": DRUMS, "piano": 0, "organ": 16}
_SHORT |= {"guitar": 25, "bass": 33, "strings": 48, "choir": 52, "sax": 65, "saxophone": 65}
_SHORT |= {"drum": DRUMS, "synth": 81, "electric piano": 4, "bass guitar": 33, "double bass": 43}


def instrument_name(instrument: int) -> str:
    from pretty_midi import INSTRUMENT_MAP

    return "Drums" if instrument == DRUMS else INSTRUMENT_MAP[instrument]


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))


def instrument_named(name: str) -> int:
    """By a whole name in any case, or else by the first name that has all of these words."""
    known = {_words(instrument_name(program)): program for program in range(128)}
    known, wanted = known | _SHORT, _words(name)
    partly = [each for each in known if wanted and set(wanted.split()) <= set(each.split())]
    if partly:
        return known[wanted if wanted in known else partly[0]]
    near = get_close_matches(wanted, known, cutoff=0.5) or ["flute", "bass", "drums"]
    raise MusicTransformerError(
        f"no General MIDI instrument is called {name!r}: try {', '.join(near)}"
    )

"""The colour of an instrument, wherever it is drawn."""

from music_transformer.midi.piece import DRUMS

# One for each of General MIDI's families of eight programs. They read on white and on black.
_FAMILIES = (
    *("#2f6fd0", "#0e8a9c", "#a85c3a", "#1d8a3a", "#d42a30", "#9d4bcb", "#735ad8", "#c26a00"),
    *("#878400", "#00897b", "#d01c8b", "#4a7cb0", "#b05a86", "#b0621f", "#66852f", "#8a7a66"),
)
_DRUMS = "#6b7280"


def instrument_colour(instrument: int) -> str:
    """Such as "#d42a30", for a program or DRUMS."""
    return _DRUMS if instrument == DRUMS else _FAMILIES[instrument // 8]

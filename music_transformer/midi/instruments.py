"""General MIDI's instruments by name. An instrument is a program number, or DRUMS."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from music_transformer.errors import MusicTransformerError
from music_transformer.midi.piece import DRUMS, Part

# By program number. Every file that is read needs them, and importing pretty_midi takes longer.
GENERAL_MIDI = (
    "Acoustic Grand Piano", "Bright Acoustic Piano", "Electric Grand Piano", "Honky-tonk Piano",
    "Electric Piano 1", "Electric Piano 2", "Harpsichord", "Clavinet", "Celesta", "Glockenspiel",
    "Music Box", "Vibraphone", "Marimba", "Xylophone", "Tubular Bells", "Dulcimer", "Drawbar Organ",
    "Percussive Organ", "Rock Organ", "Church Organ", "Reed Organ", "Accordion", "Harmonica",
    "Tango Accordion", "Acoustic Guitar (nylon)", "Acoustic Guitar (steel)",
    "Electric Guitar (jazz)", "Electric Guitar (clean)", "Electric Guitar (muted)",
    "Overdriven Guitar", "Distortion Guitar", "Guitar Harmonics", "Acoustic Bass",
    "Electric Bass (finger)", "Electric Bass (pick)", "Fretless Bass", "Slap Bass 1", "Slap Bass 2",
    "Synth Bass 1", "Synth Bass 2", "Violin", "Viola", "Cello", "Contrabass", "Tremolo Strings",
    "Pizzicato Strings", "Orchestral Harp", "Timpani", "String Ensemble 1", "String Ensemble 2",
    "Synth Strings 1", "Synth Strings 2", "Choir Aahs", "Voice Oohs", "Synth Choir",
    "Orchestra Hit", "Trumpet", "Trombone", "Tuba", "Muted Trumpet", "French Horn", "Brass Section",
    "Synth Brass 1", "Synth Brass 2", "Soprano Sax", "Alto Sax", "Tenor Sax", "Baritone Sax",
    "Oboe", "English Horn", "Bassoon", "Clarinet", "Piccolo", "Flute", "Recorder", "Pan Flute",
    "Blown bottle", "Shakuhachi", "Whistle", "Ocarina", "Lead 1 (square)", "Lead 2 (sawtooth)",
    "Lead 3 (calliope)", "Lead 4 chiff", "Lead 5 (charang)", "Lead 6 (voice)", "Lead 7 (fifths)",
    "Lead 8 (bass + lead)", "Pad 1 (new age)", "Pad 2 (warm)", "Pad 3 (polysynth)", "Pad 4 (choir)",
    "Pad 5 (bowed)", "Pad 6 (metallic)", "Pad 7 (halo)", "Pad 8 (sweep)", "FX 1 (rain)",
    "FX 2 (soundtrack)", "FX 3 (crystal)", "FX 4 (atmosphere)", "FX 5 (brightness)",
    "FX 6 (goblins)", "FX 7 (echoes)", "FX 8 (sci-fi)", "Sitar", "Banjo", "Shamisen", "Koto",
    "Kalimba", "Bagpipe", "Fiddle", "Shanai", "Tinkle Bell", "Agogo", "Steel Drums", "Woodblock",
    "Taiko Drum", "Melodic Tom", "Synth Drum", "Reverse Cymbal", "Guitar Fret Noise",
    "Breath Noise", "Seashore", "Bird Tweet", "Telephone Ring", "Helicopter", "Applause", "Gunshot",
)  # fmt: skip

MELODY = "melody"  # as an instrument's name: a flute that has the tune

# Everyday words that several General MIDI names contain, or none does.
_EVERYDAY_WORDS = {
    "drums": DRUMS, "drum": DRUMS, "drum kit": DRUMS, "percussion": DRUMS, "piano": 0,
    "electric piano": 4, "organ": 16, "guitar": 25, "bass": 33, "bass guitar": 33,
    "double bass": 43, "strings": 48, "choir": 52, "sax": 65, "saxophone": 65, "synth": 81,
    MELODY: 73,
}  # fmt: skip

_FAMILIES = {
    "Piano": range(0, 3),
    "Electric Piano": range(4, 6),
    "Organ": range(16, 20),
    "Guitar": range(24, 31),
    "Bass": range(32, 40),
    "Strings": range(48, 52),
    "Choir": range(52, 55),
    "Pad": range(88, 96),
}


def instrument_name(instrument: int) -> str:
    return "Drums" if instrument == DRUMS else GENERAL_MIDI[instrument]


def short_name(instrument: int) -> str:
    """What a musician would call it: "Bass" for "Electric Bass (finger)"."""
    for family, programs in _FAMILIES.items():
        if instrument in programs:
            return family
    return instrument_name(instrument)


def plain_words(name: str) -> str:
    """A name without its case and punctuation."""
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))


def has_words(name: str, words: str) -> bool:
    """Whether a name has all of some words, in any order."""
    wanted = set(plain_words(words).split())
    return bool(wanted) and wanted <= set(plain_words(name).split())


def instrument_named(name: str) -> int:
    """By a whole name in any case, or else by the first name that has all of these words."""
    known = {plain_words(each): program for program, each in enumerate(GENERAL_MIDI)}
    known |= _EVERYDAY_WORDS
    wanted = plain_words(name)
    if wanted in known:
        return known[wanted]
    for each, instrument in known.items():
        if has_words(each, wanted):
            return instrument
    near = get_close_matches(wanted, known, cutoff=0.5) or ["flute", "bass", "drums"]
    raise MusicTransformerError(
        f"no General MIDI instrument is called {name!r}: try {', '.join(near)}"
    )


def parts_named(names: str | Iterable[str]) -> list[Part]:
    """New parts, each called as it was asked for. A string lists names with commas between."""
    parts = []
    for name in names.split(",") if isinstance(names, str) else names:
        instrument = instrument_named(name)
        title = plain_words(name).title()
        parts.append(Part(title, max(instrument, 0), is_drum=instrument == DRUMS))
    return parts

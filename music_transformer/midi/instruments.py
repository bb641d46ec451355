"""General MIDI's instruments by name. An instrument is a program number, or DRUMS."""

import re
from difflib import get_close_matches

from music_transformer.errors import MusicTransformerError
from music_transformer.midi.piece import DRUMS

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

# Everyday words that several General MIDI names contain, or none does.
_SHORT = {"drums": DRUMS, "drum kit": DRUMS, "percussion": DRUMS, "piano": 0, "organ": 16}
_SHORT |= {"guitar": 25, "bass": 33, "strings": 48, "choir": 52, "sax": 65, "saxophone": 65}
_SHORT |= {"drum": DRUMS, "synth": 81, "electric piano": 4, "bass guitar": 33, "double bass": 43}


def instrument_name(instrument: int) -> str:
    return "Drums" if instrument == DRUMS else GENERAL_MIDI[instrument]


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

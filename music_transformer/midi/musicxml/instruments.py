"""The part list: what each part is called, and which program or drum each of its notes plays."""

import re
from contextlib import suppress
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from music_transformer.errors import MusicTransformerError
from music_transformer.midi.events import DRUM_CHANNEL, PAN, VOLUME
from music_transformer.midi.instruments import instrument_named

_PIANO, _CHOIR, _SNARE = 0, 52, 38
_HIGH_VOICES = re.compile(r"(mezzo.?)?soprano?|(contr)?alto?|tenore?", re.IGNORECASE)
_LOW_VOICES = re.compile(r"bass[eo]?|bariton[eo]?", re.IGNORECASE)
_KEY_OR_NUMBER = re.compile(r"\s+in\s+\w.*|\(.*|\b(\d+|[IV]+|[A-G][b♭])(?!\w)\.?")
_OTHER_NAMES = {"violoncello": "cello", "horn": "french horn", "pianoforte": "piano"}
_OTHER_NAMES |= {"harp": "orchestral harp", "bass clarinet": "clarinet", "vocals": "voice"}

# For a file that names no drum's key. The first of these words in the instrument's name decides.
_DRUMS_BY_NAME = {
    "bass drum": 36, "kick": 36, "snare": 38, "side stick": 37, "clap": 39, "open hi": 46,
    "pedal hi": 44, "hat": 42, "floor tom": 43, "tom": 47, "ride": 51, "crash": 49, "cymbal": 49,
    "tambourine": 54, "cowbell": 56, "bongo": 60, "conga": 63, "maraca": 70, "shaker": 70,
    "clave": 75, "wood": 76, "triangle": 81,
}  # fmt: skip
# Failing that, the place on the staff does, as drum kits are usually written.
_DRUMS_BY_PLACE = {
    "D4": 44, "E4": 35, "F4": 36, "G4": 41, "A4": 43, "B4": 45, "C5": 38, "D5": 47, "E5": 48,
    "F5": 51, "G5": 42, "A5": 49, "B5": 57,
}  # fmt: skip


@dataclass(frozen=True)
class Instrument:
    program: int
    drum_key: int | None
    on_drum_channel: bool

    def key_for(self, place: str) -> int:
        """The drum that a note plays at a place on the staff, such as "C5"."""
        return self.drum_key or _DRUMS_BY_PLACE.get(place, _SNARE)


def part_name(entry: Element) -> str:
    name = entry.findtext("part-name", "").strip()
    return " ".join((name or entry.findtext("score-instrument/instrument-name", "")).split())


def has_singers(entries: list[Element]) -> bool:
    """Beside a soprano, an alto or a tenor, a part named Bass is sung too."""
    return any(_HIGH_VOICES.fullmatch(_plain(part_name(entry))) for entry in entries)


def instruments_of(entry: Element, with_singers: bool) -> dict[str, Instrument]:
    """A <score-part>'s instruments by their ids. There is at least one."""
    names = {
        each.get("id", ""): each.findtext("instrument-name", "")
        for each in entry.iterfind("score-instrument")
    }
    settings = {each.get("id", ""): each for each in entry.iterfind("midi-instrument")}
    instruments = {}
    for key in list(names | settings) or [""]:
        midi = settings.get(key, Element("midi-instrument"))
        own_names = names.get(key, ""), part_name(entry)
        program = midi_number(midi, "midi-program")
        if program is None:
            program = _program_named(own_names, with_singers)
        drum_key = midi_number(midi, "midi-unpitched") or _drum_named(own_names)
        on_drum_channel = midi_number(midi, "midi-channel") == DRUM_CHANNEL
        instruments[key] = Instrument(program, drum_key, on_drum_channel)
    return instruments


def controllers_of(entry: Element) -> dict[int, int]:
    """MusicXML gives the volume in per cent, and the pan in degrees."""
    values = {}
    if volume := entry.findtext("midi-instrument/volume", "").strip():
        values[VOLUME] = float(volume) * 1.27
    if pan := entry.findtext("midi-instrument/pan", "").strip():
        values[PAN] = 64 + float(pan) * 64 / 90
    return {number: min(max(round(value), 0), 127) for number, value in values.items()}


def midi_number(element: Element, path: str) -> int | None:
    """MusicXML counts programs, channels and keys from 1, and MIDI from 0."""
    text = element.findtext(path, "").strip()
    return int(text) - 1 if text.isdecimal() and 1 <= int(text) <= 128 else None


def _plain(name: str) -> str:
    """Without a key or a number: "Clarinet in Bb" and "Clarinet II" are a clarinet."""
    return _KEY_OR_NUMBER.sub("", name[:100]).strip().casefold()


def _program_named(names: tuple[str, str], with_singers: bool) -> int:
    for name in filter(None, map(_plain, names)):
        if _HIGH_VOICES.fullmatch(name) or with_singers and _LOW_VOICES.fullmatch(name):
            return _CHOIR
        if len(name) > 2:
            with suppress(MusicTransformerError):
                return max(instrument_named(_OTHER_NAMES.get(name, name)), _PIANO)
    return _PIANO


def _drum_named(names: tuple[str, str]) -> int | None:
    for name in names:
        for word, key in _DRUMS_BY_NAME.items():
            if re.search(rf"\b{word}", name, re.IGNORECASE):
                return key
    return None

"""Useful names for a file's parts."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from music_transformer.midi import events as midi
from music_transformer.midi.events import MidiFile
from music_transformer.midi.instruments import short_name
from music_transformer.midi.piece import Part

_LONGEST_NAME = 60
_KANA = re.compile("[\u3041-\u30ff]")
# What programs call a track that nobody has named.
_SAYS_NOTHING = re.compile(
    r"[\W_]*(untitled|unnamed|new|midi|inst|instrument)?[\W_]*"
    r"(track|trk|tk|channel|chan|ch|staff|spur|piste|pista|traccia)?[\W\d_]*",
    re.IGNORECASE,
)


def track_names(file: MidiFile) -> dict[int, str]:
    """Each track's name, or else the name of its instrument, if it has either."""
    payloads = file.track_metas(midi.INSTRUMENT_NAME) | file.track_metas(midi.TRACK_NAME)
    return {track: _printable(_decoded(payload)) for track, payload in payloads.items()}


def _decoded(text: bytes) -> str:
    """MIDI does not say how its text is encoded."""
    with suppress(UnicodeDecodeError):
        return text.decode()
    with suppress(UnicodeDecodeError):
        if _KANA.search(japanese := text.decode("cp932")):
            return japanese
    return text.decode("cp1252", errors="replace")


def _printable(text: str) -> str:
    """One short line, with nothing that a terminal would obey."""
    characters = (each if each.isprintable() else " " for each in text.strip()[:_LONGEST_NAME])
    return " ".join("".join(characters).split())


def named(parts: Sequence[Part], file: MidiFile) -> tuple[Part, ...]:
    """The parts, each with a name of its own: its track's, or else its instrument's."""
    parts_on_track = Counter(part.track for part in parts)
    names = []
    for part in parts:
        is_title = file.format == 0 or parts_on_track[part.track] > 1
        useless = is_title or _SAYS_NOTHING.fullmatch(part.track_name)
        names.append(short_name(part.instrument) if useless else part.track_name)
    return tuple(replace(part, name=name) for part, name in zip(parts, _unique(names), strict=True))


def _unique(names: list[str]) -> list[str]:
    """Names that occur more than once are numbered."""
    counts = Counter(name.casefold() for name in names)
    numbers: Counter[str] = Counter()
    unique = []
    for name in names:
        folded, numbered = name.casefold(), name
        while counts[folded] > 1 and numbered.casefold() in counts:
            numbers[folded] += 1
            numbered = f"{name} {numbers[folded]}"
        unique.append(numbered)
    return unique

"""Chord symbols. They are not played, but kept in the MIDI file as text events.

An event gives the root, MusicXML's kind, the bass and the semitones above the root:
"Chord A minor-seventh over G: 0 3 7 10".
"""

import re
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from music_transformer.midi.events import MidiFile
from music_transformer.midi.tempo import TempoMap

TEXT = 0x01  # the type of the meta event
STEPS = {"C": 0, "D": 2, "E": 4, "F": 5, "G": 7, "A": 9, "B": 11}
_NAMES = ["C", "C#", "D", "Eb", "E", "F", "F#", "G", "Ab", "A", "Bb", "B"]
_NAME = "|".join(_NAMES)
_EVENT = re.compile(rf"Chord ({_NAME}) ([\w-]+) over ({_NAME}):((?: \d\d?)*)")

# Each degree's semitones above the root, in a dominant chord.
_DEGREES = {1: 0, 2: 2, 3: 4, 4: 5, 5: 7, 6: 9, 7: 10, 9: 2, 11: 5, 13: 9}
# Each kind's degrees: "b" lowers one by a semitone, and "#" raises it.
_KINDS = {
    "major": "1 3 5",
    "minor": "1 b3 5",
    "augmented": "1 3 #5",
    "diminished": "1 b3 b5",
    "dominant": "1 3 5 7",
    "major-seventh": "1 3 5 #7",
    "minor-seventh": "1 b3 5 7",
    "diminished-seventh": "1 b3 b5 b7",
    "augmented-seventh": "1 3 #5 7",
    "half-diminished": "1 b3 b5 7",
    "major-minor": "1 b3 5 #7",
    "major-sixth": "1 3 5 6",
    "minor-sixth": "1 b3 5 6",
    "dominant-ninth": "1 3 5 7 9",
    "major-ninth": "1 3 5 #7 9",
    "minor-ninth": "1 b3 5 7 9",
    "dominant-11th": "1 3 5 7 9 11",
    "major-11th": "1 3 5 #7 9 11",
    "minor-11th": "1 b3 5 7 9 11",
    "dominant-13th": "1 3 5 7 9 11 13",
    "major-13th": "1 3 5 #7 9 11 13",
    "minor-13th": "1 b3 5 7 9 11 13",
    "suspended-second": "1 2 5",
    "suspended-fourth": "1 4 5",
    "Neapolitan": "1 3 5",
    "Italian": "1 3 #6",
    "French": "1 3 #4 #6",
    "German": "1 3 5 #6",
    "Tristan": "1 #4 #6 #9",
    "power": "1 5",
    "pedal": "1",
    "other": "1",
    "none": "",
}


@dataclass(frozen=True)
class ChordSymbol:
    """A chord that holds from `second` until the next one. Pitch classes count from C, at 0.

    `kind` is MusicXML's word, such as "major" or "minor-seventh". "N.C." has the kind "none" and
    no intervals.
    """

    second: float
    root: int
    kind: str
    bass: int
    intervals: tuple[int, ...]  # semitones above the root, from 0 to 11

    @property
    def pitch_classes(self) -> frozenset[int]:
        return frozenset((self.root + interval) % 12 for interval in self.intervals)


def chord_symbols(file: MidiFile) -> list[ChordSymbol]:
    """The chord symbols of a file that was read from a score, in playing order."""
    tempo = TempoMap.of(file)
    symbols = []
    for tick, payload in file.metas(TEXT):
        if match := _EVENT.fullmatch(payload.decode("ascii", "replace")):
            root, kind, bass, intervals = match.groups()
            symbol = ChordSymbol(
                second=float(tempo.seconds(tick)),
                root=_NAMES.index(root),
                kind=kind,
                bass=_NAMES.index(bass),
                intervals=tuple(map(int, intervals.split())),
            )
            symbols.append(symbol)
    return symbols


def chord_text(harmony: Element, transposition: int) -> str | None:
    """The event for a <harmony>, at sounding pitch. A Roman numeral has no root, and gives None."""
    root = _note_name(harmony, "root", transposition)
    if root is None:
        return None
    bass = _note_name(harmony, "bass", transposition) or root
    kind = harmony.findtext("kind", "").strip() or "major"
    if kind not in _KINDS:
        kind = "other"
    intervals = "".join(f" {interval}" for interval in intervals_of(harmony, kind))
    return f"Chord {root} {kind} over {bass}:{intervals}"


def _note_name(harmony: Element, tag: str, transposition: int) -> str | None:
    step = harmony.findtext(f"{tag}/{tag}-step", "").strip()
    if step not in STEPS:
        return None
    alter = round(float(harmony.findtext(f"{tag}/{tag}-alter") or 0))
    return _NAMES[(STEPS[step] + alter + transposition) % 12]


def intervals_of(harmony: Element, kind: str) -> list[int]:
    alterations = {
        int(degree.lstrip("b#")): degree.count("#") - degree.count("b")
        for degree in _KINDS[kind].split()
    }
    added = set()
    for change in harmony.iterfind("degree"):
        degree = int(change.findtext("degree-value") or 0)
        alter = round(float(change.findtext("degree-alter") or 0))
        action = change.findtext("degree-type", "").strip()
        if action == "subtract":
            alterations.pop(degree, None)
        elif action == "alter" and degree in alterations:
            alterations[degree] += alter
        elif degree in _DEGREES:
            added.add((_DEGREES[degree] + alter) % 12)
    own = {(_DEGREES[degree] + alter) % 12 for degree, alter in alterations.items()}
    return sorted(own | added)

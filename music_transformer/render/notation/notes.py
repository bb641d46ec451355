"""The <note> elements of one staff in one bar."""

from dataclasses import dataclass
from typing import Self
from xml.etree.ElementTree import Element

from music_transformer.render.notation.drums import drum_symbol
from music_transformer.render.notation.elements import add
from music_transformer.render.notation.part_list import instrument_id
from music_transformer.render.notation.values import VALUES, Symbol
from music_transformer.theory.spelling import Name, Signature

_ACCIDENTALS = {-2: "flat-flat", -1: "flat", 0: "natural", 1: "sharp", 2: "double-sharp"}
_FLAGS = {"eighth": 1, "16th": 2, "32nd": 3}


@dataclass(frozen=True)
class Accidentals:
    """The notes of a staff's bar that need one: their start, name, and whether they are graces."""

    needed: set[tuple[int, Name, bool]]

    @classmethod
    def of(cls, symbols: list[Symbol], signature: Signature) -> Self:
        """For the symbols of all its voices."""
        in_force: dict[tuple[str, int], int | None] = {}
        needed = set()
        for symbol in sorted(symbols, key=lambda symbol: symbol.start):
            if (chord := symbol.chord) is None:
                continue
            is_tied = chord.start < symbol.start
            for pitch, is_grace in chord.in_order(with_graces=not is_tied):
                step, alter, octave = name = chord.names[pitch]
                if in_force.get((step, octave), signature.alter(step)) != alter:
                    # A tied note shows none, so whatever comes next on its line needs one.
                    in_force[step, octave] = None if is_tied else alter
                    if not is_tied:
                        needed.add((symbol.start, name, is_grace))
        return cls(needed)

    def sign(self, start: int, name: Name, is_grace: bool) -> str | None:
        return _ACCIDENTALS[name.alter] if (start, name, is_grace) in self.needed else None


@dataclass(frozen=True)
class VoiceWriter:
    """Adds a voice's notes to a <measure>. MusicXML fixes the order of a note's children."""

    measure: Element
    staff: int
    voice: int
    stem: str | None
    shows_rests: bool
    accidentals: Accidentals
    drum_part: str | None  # on a drum staff, the id of its part

    def write(self, symbols: list[Symbol]) -> None:
        neighbours = [None, *symbols, None]
        for before, symbol, after in zip(neighbours, symbols, neighbours[2:], strict=False):
            if symbol.chord is None:
                note = self._rest(symbol)
            else:
                note = self._chord(symbol, _beams(before, symbol, after))
            if symbol.tuplet and symbol.start == symbol.tuplet.start:
                add(_notations(note), "tuplet", type="start")
            if symbol.tuplet and symbol.end == symbol.tuplet.end:
                add(_notations(note), "tuplet", type="stop")

    def write_bar_rest(self, length: int) -> None:
        note = add(self.measure, "note")
        add(note, "rest", measure="yes")
        add(note, "duration", length)
        add(note, "voice", self.voice)
        add(note, "staff", self.staff)

    def _rest(self, symbol: Symbol) -> Element:
        note = add(self.measure, "note")
        if not (self.shows_rests or symbol.tuplet):
            note.set("print-object", "no")
        add(note, "rest")
        add(note, "duration", symbol.end - symbol.start)
        self._add_value(note, symbol, accidental=None)
        add(note, "staff", self.staff)
        return note

    def _chord(self, symbol: Symbol, beams: list[str]) -> Element:
        """Returns its first note."""
        chord = symbol.chord
        assert chord is not None
        ties = ["stop"] * (chord.start < symbol.start) + ["start"] * (symbol.end < chord.end)
        notes: list[Element] = []
        for pitch, is_grace in chord.in_order(with_graces=chord.start == symbol.start):
            note = add(self.measure, "note")
            if is_grace:
                add(note, "grace", slash="yes")
            elif notes:
                add(note, "chord")
            accidental = None
            if self.drum_part:
                _add_drum_place(note, pitch)
            else:
                _add_pitch(note, chord.names[pitch])
                accidental = self.accidentals.sign(symbol.start, chord.names[pitch], is_grace)
            if is_grace:
                self._finish_grace(note, accidental)
            else:
                self._finish_note(note, pitch, symbol, accidental, ties, [] if notes else beams)
                notes.append(note)
        return notes[0]

    def _finish_grace(self, note: Element, accidental: str | None) -> None:
        add(note, "voice", self.voice)
        add(note, "type", "eighth")
        if accidental:
            add(note, "accidental", accidental)
        add(note, "staff", self.staff)

    def _finish_note(
        self,
        note: Element,
        pitch: int,
        symbol: Symbol,
        accidental: str | None,
        ties: list[str],
        beams: list[str],
    ) -> None:
        add(note, "duration", symbol.end - symbol.start)
        for tie in ties:
            add(note, "tie", type=tie)
        if self.drum_part:
            add(note, "instrument", id=instrument_id(self.drum_part, pitch))
        self._add_value(note, symbol, accidental)
        if self.stem:
            add(note, "stem", self.stem)
        if self.drum_part:
            add(note, "notehead", drum_symbol(pitch)[1])
        add(note, "staff", self.staff)
        for number, beam in enumerate(beams, 1):
            add(note, "beam", beam, number=str(number))
        for tie in ties:
            add(_notations(note), "tied", type=tie)

    def _add_value(self, note: Element, symbol: Symbol, accidental: str | None) -> None:
        name, dots = VALUES[symbol.written]
        add(note, "voice", self.voice)
        add(note, "type", name)
        if dots:
            add(note, "dot")
        if accidental:
            add(note, "accidental", accidental)
        if tuplet := symbol.tuplet:
            ratio, normal_notes = add(note, "time-modification"), tuplet.notes * 2 // 3
            add(ratio, "actual-notes", tuplet.notes)
            add(ratio, "normal-notes", normal_notes)
            add(ratio, "normal-type", VALUES[(tuplet.end - tuplet.start) // normal_notes][0])


def _notations(note: Element) -> Element:
    return note[-1] if note[-1].tag == "notations" else add(note, "notations")


def _add_pitch(note: Element, name: Name) -> None:
    pitch = add(note, "pitch")
    add(pitch, "step", name.step)
    if name.alter:
        add(pitch, "alter", name.alter)
    add(pitch, "octave", name.octave)


def _add_drum_place(note: Element, key: int) -> None:
    place, unpitched = drum_symbol(key)[0], add(note, "unpitched")
    add(unpitched, "display-step", place[0])
    add(unpitched, "display-octave", place[1])


def _beams(before: Symbol | None, symbol: Symbol, after: Symbol | None) -> list[str]:
    """What each of a note's beams does. Neighbours within a beat are joined."""

    def flags(other: Symbol | None) -> int:
        if other is None or other.chord is None or other.beat != symbol.beat:
            return 0
        return _FLAGS.get(VALUES[other.written][0], 0)

    left, right = flags(before), flags(after)
    if not (left or right):
        return []
    beams = []
    for level in range(1, flags(symbol) + 1):
        if left >= level:
            beams.append("continue" if right >= level else "end")
        elif right >= level:
            beams.append("begin")
        else:
            beams.append("backward hook" if left else "forward hook")
    return beams

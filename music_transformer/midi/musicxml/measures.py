"""From XML to each part's measures: where every note and mark lies, and which key a note is."""

import math
from dataclasses import replace
from xml.etree.ElementTree import Element

from music_transformer.midi.musicxml import directions, instruments
from music_transformer.midi.musicxml.chords import STEPS, chord_text
from music_transformer.midi.musicxml.instruments import Instrument
from music_transformer.midi.musicxml.score import QUARTER, Measure, Metre, Note, Part, metre_length
from music_transformer.midi.piece import DRUMS

_ALL_STAVES = 0
_SILENT_STAVES = ("ossia", "cue", "alternate")
_FLAGS = {"eighth": 1, "16th": 2, "32nd": 3, "64th": 4, "128th": 5}
_NOTHING = Element("nothing")


def read_parts(root: Element) -> list[Part]:
    entries = root.findall("part-list/score-part")
    by_id = {entry.get("id"): entry for entry in entries}
    with_singers = instruments.has_singers(entries)
    parts = []
    for element in root.iterfind("part"):
        entry = by_id.get(element.get("id"), _NOTHING)
        part = Part(instruments.part_name(entry), instruments.controllers_of(entry))
        reader = _PartReader(part, instruments.instruments_of(entry, with_singers))
        part.measures = [reader.read_measure(each) for each in element.iterfind("measure")]
        parts.append(part)
    return parts


class _PartReader:
    """Reads measures in turn, and keeps the attributes that hold from one to the next."""

    def __init__(self, part: Part, own_instruments: dict[str, Instrument]) -> None:
        self.part = part
        self.instruments = own_instruments
        self.instrument = next(iter(own_instruments.values()))
        self.divisions = 1.0  # to a quarter note
        self.metre: Metre | None = None
        self.transpositions = {_ALL_STAVES: [0]}  # a second one doubles the part
        self.clefs: dict[int, str] = {}
        self.silent_staves: set[int] = set()
        self.pedal_lines: dict[str, str] = {}

        self.measure = Measure()
        self.position = 0.0  # in ticks, not rounded
        self.chord_start = 0.0
        self.chord_tremolo: Element | None = None  # on any one note, it is the whole chord's
        self.chord_notes: list[Note] = []  # those that have no tremolo yet

    def read_measure(self, element: Element) -> Measure:
        self.measure = measure = Measure()
        self.position = self.chord_start = 0.0
        notes_end = furthest = 0.0
        for child in element:
            if child.tag == "note":
                self._read_note(child)
                notes_end = max(notes_end, self.position)
            elif child.tag == "backup":
                self.position = max(self.position - self._ticks(child, "duration"), 0)
            elif child.tag == "forward":
                self.position += max(self._ticks(child, "duration"), 0)
            else:
                self._read_mark(child)
            furthest = max(furthest, self.position)
        if self.metre is not None:
            # Only music makes a bar longer than its metre. A whole-bar rest or a gap does not.
            furthest = min(furthest, metre_length(self.metre))
            has_music = element.find("note/pitch") is not None or measure.notes
            furthest = max(furthest, notes_end if has_music else 0)
        measure.length, measure.metre = round(furthest), self.metre
        return measure

    def _ticks(self, element: Element, path: str) -> float:
        return float(element.findtext(path) or 0) * QUARTER / self.divisions

    def _read_mark(self, element: Element) -> None:
        if element.tag == "attributes":
            self._read_attributes(element)
        elif element.tag == "direction":
            self._read_direction(element, next(element.iterfind("sound"), _NOTHING))
        elif element.tag == "sound":
            self._read_direction(_NOTHING, element)
        elif element.tag == "barline":
            directions.read_barline(element, round(self.position), self.measure)
        elif element.tag == "harmony":
            tick = round(self.position + self._ticks(element, "offset"))
            if text := chord_text(element, self.transpositions[_ALL_STAVES][0]):
                self.measure.mark("chord", tick, text)

    def _read_direction(self, direction: Element, sound: Element) -> None:
        offset = self._ticks(sound, "offset") or self._ticks(direction, "offset[@sound='yes']")
        tick = round(self.position + offset)
        directions.read_direction(direction, sound, tick, self.measure)
        directions.read_pedals(direction, sound, tick, self.measure, self.pedal_lines)
        for change in sound.iterfind("midi-instrument"):
            program = instruments.midi_number(change, "midi-program")
            if program is not None:
                self.instrument = replace(self.instrument, program=program)
                self.instruments[change.get("id", "")] = self.instrument

    def _read_attributes(self, attributes: Element) -> None:
        if divisions := attributes.findtext("divisions"):
            self.divisions = float(divisions)
            if not self.divisions > 0:
                raise ValueError(f"a quarter note cannot have {divisions} divisions")
        if (time := attributes.find("time")) is not None:
            self.metre = _metre(time)
        for transpose in attributes.iterfind("transpose"):
            staff = int(transpose.get("number", _ALL_STAVES))
            if staff == _ALL_STAVES:
                self.transpositions.clear()
            self.transpositions[staff] = _transpositions(transpose)
        for clef in attributes.iterfind("clef"):
            staff = int(clef.get("number", 1))
            self.clefs[staff] = clef.findtext("sign", "").strip()
            if self.clefs[staff] == "TAB":
                self.part.tablature_staves.add(staff)
        for details in attributes.iterfind("staff-details[staff-type]"):
            staff = int(details.get("number", 1))
            self.silent_staves.discard(staff)
            # An alternate staff shows the music of the staff above it, so the first is not one.
            if details.findtext("staff-type", "").strip() in _SILENT_STAVES and staff > 1:
                self.silent_staves.add(staff)
        if fifths := attributes.findtext("key/fifths"):
            self._read_key(int(fifths), attributes.findtext("key/mode") == "minor")

    def _read_key(self, fifths: int, is_minor: bool) -> None:
        fifths += 7 * (self.transpositions[_ALL_STAVES][0] % 12)  # a semitone is seven fifths
        if abs(fifths) > 7:
            fifths = (fifths + 6) % 12 - 6
        self.measure.mark("key", round(self.position), (fifths, is_minor))

    def _read_note(self, element: Element) -> None:
        in_chord = element.find("chord") is not None
        is_grace = element.find("grace") is not None
        length = 0 if is_grace else max(self._ticks(element, "duration"), 0)
        if not in_chord:
            self.chord_start = self.position
            self.chord_tremolo = None
            self.chord_notes.clear()
            self.position += length

        staff = int(element.findtext("staff") or 1)
        if staff in self.silent_staves or _is_silent(element) or not (length or is_grace):
            return
        start, end = round(self.chord_start), round(self.chord_start + length)
        voice = element.findtext("voice", "1")
        velocity = directions.velocity_of(element)
        for pitch, program in self._keys(element, staff):
            note = Note(start, end, pitch, program, staff, voice, velocity, in_chord, is_grace)
            self._read_notations(element, note)
            if 0 <= pitch < 128:
                self.measure.notes.append(note)

    def _keys(self, element: Element, staff: int) -> list[tuple[int, int]]:
        """The pitch and program of what a <note> sounds: usually one key."""
        named = [self.instruments.get(each.get("id", "")) for each in element.findall("instrument")]
        playing = [each for each in named if each is not None] or [self.instrument]
        pitch = element.find("pitch")
        if pitch is None:
            place = element.findtext("unpitched/display-step", "")
            place += element.findtext("unpitched/display-octave", "")
            return [(each.key_for(place), DRUMS) for each in playing]

        step, octave = pitch.findtext("step", "").strip().upper(), int(pitch.findtext("octave", ""))
        if playing[0].on_drum_channel and self.clefs.get(staff) == "percussion":
            return [(each.key_for(f"{step}{octave}"), DRUMS) for each in playing]
        if step not in STEPS:
            raise ValueError(f"no note is called {step!r}")
        alter = math.floor(float(pitch.findtext("alter") or 0) + 0.5)  # the nearest key
        written = 12 * (octave + 1) + STEPS[step] + alter
        shifts = self.transpositions.get(staff) or self.transpositions[_ALL_STAVES]
        return [(written + shift, playing[0].program) for shift in shifts]

    def _read_notations(self, element: Element, note: Note) -> None:
        ties = [tie.get("type") for tie in element.findall("tie")]
        for notations in element.findall("notations"):
            for sign in notations.iter():
                if sign.tag == "tied":
                    ties.append(sign.get("type"))
                elif sign.tag in ("accent", "strong-accent"):
                    self.measure.mark("accent", note.start, note.voice)
                elif sign.tag == "dynamics":
                    directions.read_dynamics(list(sign), None, note.start, self.measure)
                elif sign.tag == "tremolo":
                    self.chord_tremolo = sign
        note.starts_tie = "start" in ties or "continue" in ties
        note.stops_tie = "stop" in ties or "continue" in ties
        self.chord_notes.append(note)
        while self.chord_tremolo is not None and self.chord_notes and not note.is_grace:
            _set_tremolo(self.chord_notes.pop(), element, self.chord_tremolo)


def _is_silent(note: Element) -> bool:
    """A rest, a cue note, or a slash that only marks a beat."""
    if note.find("pitch") is None and note.find("unpitched") is None:
        return True
    is_beat_slash = note.findtext("notehead") == "slash" and note.findtext("stem") == "none"
    return is_beat_slash or note.find("cue") is not None


def _set_tremolo(note: Note, element: Element, tremolo: Element) -> None:
    """Two notes that alternate each take every other stroke, over the time of both."""
    slashes = int(tremolo.text or 0)
    if not 0 < slashes <= 8:  # an unmeasured tremolo is held
        return
    flags = _FLAGS.get(element.findtext("type", ""), 0)
    actual = float(element.findtext("time-modification/actual-notes") or 1)
    normal = float(element.findtext("time-modification/normal-notes") or 1)
    stroke = QUARTER / 2 ** (slashes + flags) * normal / actual
    kind, length = tremolo.get("type", "single"), note.end - note.start
    if kind != "single" and actual >= 2 * normal:  # each of the two is written at twice its length
        stroke *= 2
    stroke = min(max(stroke, QUARTER / 32), max(length, 1))
    note.tremolo = (stroke if kind == "single" else 2 * stroke, stroke)
    if kind == "start":
        note.end += length
    elif kind == "stop":
        note.start = max(note.start - length, 0) + round(stroke)


def _metre(time: Element) -> Metre | None:
    """A compound signature, such as 3+2/8 or 3/8+2/4, is summed. Free time gives None."""
    numerators = [each.text or "0" for each in time.iterfind("beats")]
    units = [int(each.text or 0) for each in time.iterfind("beat-type")]
    if not units or not all(0 < unit <= 1024 for unit in units):
        return None
    common = math.lcm(*units)
    beats = sum(
        sum(map(float, numerator.split("+"))) * common / unit
        for numerator, unit in zip(numerators, units, strict=False)
    )
    return (round(beats), common) if beats >= 1 and beats % 1 == 0 else None


def _transpositions(transpose: Element) -> list[int]:
    """Semitones from written to sounding pitch."""
    shift = round(float(transpose.findtext("chromatic") or 0))
    shift += 12 * int(transpose.findtext("octave-change") or 0)
    double = transpose.find("double")
    if double is None:
        return [shift]
    return [shift, shift + (12 if double.get("above") == "yes" else -12)]

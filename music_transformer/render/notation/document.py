"""The score's XML: each part's measures, with their signatures, marks and voices."""

from collections import defaultdict
from xml.etree.ElementTree import Element, tostring

import numpy as np

from music_transformer.midi.musicxml import ChordSymbol
from music_transformer.render.notation import marks
from music_transformer.render.notation.beats import QUARTER, Layout, Measure
from music_transformer.render.notation.clefs import Clef
from music_transformer.render.notation.elements import add
from music_transformer.render.notation.keys import Spelling
from music_transformer.render.notation.notes import Accidentals, VoiceWriter
from music_transformer.render.notation.part_list import list_part
from music_transformer.render.notation.staves import Player, Staff
from music_transformer.render.notation.values import symbols_of
from music_transformer.render.notation.voices import UPPER, Chord, chords_of, voices_of
from music_transformer.theory.spelling import Signature

type Voices = dict[int, list[Chord]]  # the chords that sound in a bar, by voice

_HEADER = """<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE score-partwise PUBLIC "-//Recordare//DTD MusicXML 4.0 Partwise//EN" \
"http://www.musicxml.org/dtds/partwise.dtd">
"""
_VOICES_A_STAFF = 4  # score editors number the second staff's voices from 5


def score_document(
    players: list[Player], layout: Layout, spellings: list[Spelling], chords: list[ChordSymbol]
) -> bytes:
    """The top part has the tempo and the chord symbols."""
    music = [
        [_bars_of(staff, player.part.is_drum, layout, spellings) for staff in player.staves]
        for player in players
    ]
    last = max(index for staves in music for bars in staves for index in bars)
    measures = layout.measures[: last + 1]
    signatures = [spelling.signature for spelling in spellings]

    root = Element("score-partwise", version="4.0")
    add(add(add(root, "identification"), "encoding"), "software", "Music Transformer")
    part_list = add(root, "part-list")
    shared_marks = marks.tempo_marks(layout) + marks.chord_marks(chords, layout, spellings)
    for number, (player, staves) in enumerate(zip(players, music, strict=True), 1):
        part_id = f"P{number}"
        list_part(part_list, part_id, player)
        elements = _measures(add(root, "part", id=part_id), player, measures, signatures)
        own_marks = marks.dynamic_marks(player, layout) + marks.pedal_marks(player, layout)
        _add_marks(elements, own_marks + (shared_marks if number == 1 else []), layout)
        drum_part = part_id if player.part.is_drum else None
        for index, (element, measure) in enumerate(zip(elements, measures, strict=True)):
            for staff, bars in enumerate(staves, 1):
                _add_staff(element, measure, staff, bars[index], signatures[index], drum_part)
            element.remove(element[-1])  # the last voice needs no backup
        add(add(elements[-1], "barline", location="right"), "bar-style", "light-heavy")
    return (_HEADER + tostring(root, "unicode") + "\n").encode()


def _bars_of(
    staff: Staff, is_drum: bool, layout: Layout, spellings: list[Spelling]
) -> defaultdict[int, Voices]:
    """The voices of each bar that a staff plays in. A tied note keeps its first bar's name."""
    bars: defaultdict[int, Voices] = defaultdict(dict)
    if not len(staff.notes):
        return bars
    for number, voice in enumerate(voices_of(chords_of(staff.notes, layout, is_drum), layout)):
        spans = layout.measure_of(np.array([(chord.start, chord.end - 1) for chord in voice]))
        for chord, (first, last) in zip(voice, spans.tolist(), strict=True):
            pitches = (*chord.pitches, *chord.graces)
            chord.names = {pitch: spellings[first].name(pitch) for pitch in pitches}
            for index in range(first, last + 1):
                bars[index].setdefault(number, []).append(chord)
    return bars


def _measures(
    part: Element, player: Player, measures: list[Measure], signatures: list[Signature]
) -> list[Element]:
    """A <measure> for each bar, with the signatures and clefs that change. A pickup is bar 0."""
    elements = []
    for index, measure in enumerate(measures):
        element = add(part, "measure", number=str(index + 1 - measures[0].is_pickup))
        element.tail = "\n"
        if measure.is_pickup:
            element.set("implicit", "yes")
        attributes, is_first = Element("attributes"), index == 0
        if is_first:
            add(attributes, "divisions", QUARTER)
        if not player.part.is_drum and (is_first or signatures[index] != signatures[index - 1]):
            key = add(attributes, "key")
            add(key, "fifths", signatures[index].fifths)
            add(key, "mode", "minor" if signatures[index].is_minor else "major")
        if is_first or measure.metre != measures[index - 1].metre:
            time = add(attributes, "time")
            add(time, "beats", measure.metre.numerator)
            add(time, "beat-type", measure.metre.denominator)
        if is_first:
            add(attributes, "staves", len(player.staves))
        for number, staff in enumerate(player.staves, 1):
            if is_first or staff.clefs[index] != staff.clefs[index - 1]:
                _add_clef(attributes, number, staff.clefs[index])
        if len(attributes):
            element.append(attributes)
        elements.append(element)
    return elements


def _add_clef(attributes: Element, staff: int, clef: Clef) -> None:
    element = add(attributes, "clef", number=str(staff))
    add(element, "sign", clef.sign)
    if clef.line:
        add(element, "line", clef.line)
    if clef.octave:
        add(element, "clef-octave-change", clef.octave)


def _add_marks(elements: list[Element], own_marks: marks.Marks, layout: Layout) -> None:
    """Marks come before a measure's notes, and an offset says where in it each belongs."""
    end = int(layout.lines[len(elements)])
    for tick, mark in own_marks:
        is_lift = mark.find("direction-type/pedal[@type='stop']") is not None
        if tick >= end and not is_lift:
            continue
        index = min(int(layout.measure_of(np.array(tick))), len(elements) - 1)
        if ticks := min(tick, end) - layout.measures[index].start:
            offset = Element("offset", sound="yes")
            offset.text = str(ticks)
            mark.insert(1 if mark.tag == "direction" else len(mark), offset)
        elements[index].append(mark)


def _add_staff(
    element: Element,
    measure: Measure,
    staff: int,
    voices: Voices,
    signature: Signature,
    drum_part: str | None,
) -> None:
    """Each voice is followed by a backup to the bar line. Only the first one's rests are shown."""
    symbols = {number: symbols_of(chords, measure) for number, chords in voices.items()}
    accidentals = Accidentals.of([each for own in symbols.values() for each in own], signature)
    for rank, number in enumerate(sorted(symbols) or [UPPER]):
        stem = None
        if drum_part or len(voices) > 1:
            stem = "up" if number == UPPER else "down"
        voice = _VOICES_A_STAFF * (staff - 1) + number + 1
        writer = VoiceWriter(element, staff, voice, stem, rank == 0, accidentals, drum_part)
        if symbols or measure.is_pickup:
            writer.write(symbols.get(number) or symbols_of([], measure))
        else:
            writer.write_bar_rest(measure.stop - measure.start)
        add(add(element, "backup"), "duration", measure.stop - measure.start)

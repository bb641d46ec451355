"""A measure's marks: tempo, dynamics, pedals, repeat signs and jumps.

A <sound> says how to play a mark. Where a file has none, the printed mark itself is read.
"""

import re
from xml.etree.ElementTree import Element

from music_transformer.midi.musicxml.score import Measure

_FORTE = 90  # MusicXML gives dynamics in per cent of this velocity
VELOCITIES = {
    "pppppp": 4, "ppppp": 7, "pppp": 10, "ppp": 20, "pp": 33, "p": 49, "mp": 64, "mf": 80,
    "f": 96, "ff": 112, "fff": 126, "ffff": 127, "fffff": 127, "ffffff": 127,
}  # fmt: skip
# Marks that stress one chord, and the level that follows it, if that changes.
_SFORZANDOS = dict.fromkeys(["sf", "sfz", "sffz", "fz", "rf", "rfz"], "")
_SFORZANDOS |= {"fp": "p", "sfp": "p", "sfzp": "p", "sfpp": "pp"}
_HAIRPINS = {"crescendo": 1, "diminuendo": -1, "stop": 0}
_PEDALS = {"damper-pedal": "sustain", "sostenuto-pedal": "sostenuto", "soft-pedal": "soft"}
_QUARTERS = {"breve": 8, "whole": 4, "half": 2, "quarter": 1, "eighth": 0.5, "16th": 0.25}
_NUMBER = re.compile(r"\d+(\.\d+)?")
_JUMPS = ("segno", "coda", "dacapo", "dalsegno", "tocoda", "fine")
_JUMP_WORDS = {
    "dacapo": re.compile(r"(d\. ?c\b|da capo\b)", re.IGNORECASE),
    "dalsegno": re.compile(r"(d\. ?s\b|dal segno\b)", re.IGNORECASE),
    "tocoda": re.compile(r"(to|al) coda\b", re.IGNORECASE),
    "fine": re.compile(r"fine\.?$", re.IGNORECASE),
    "coda": re.compile(r"coda\.?$", re.IGNORECASE),
}


def velocity_of(element: Element) -> int | None:
    """What the `dynamics` attribute of a <sound> or a <note> asks for."""
    percent = float(element.get("dynamics") or 0)
    return min(max(round(_FORTE * percent / 100), 1), 127) if percent > 0 else None


def read_direction(direction: Element, sound: Element, tick: int, measure: Measure) -> None:
    _read_tempo(direction, sound, tick, measure)
    read_dynamics(direction.findall("direction-type/dynamics/*"), velocity_of(sound), tick, measure)
    for wedge in direction.iterfind("direction-type/wedge"):
        if wedge.get("type") in _HAIRPINS:
            measure.mark("hairpin", tick, _HAIRPINS[wedge.attrib["type"]])
    _read_jumps(direction, sound, tick, measure)


def read_dynamics(marks: list[Element], velocity: int | None, tick: int, measure: Measure) -> None:
    for mark in marks:
        if mark.tag in _SFORZANDOS:
            measure.mark("sforzando", tick)
            velocity = VELOCITIES.get(_SFORZANDOS[mark.tag])
        elif velocity is None:
            velocity = VELOCITIES.get(mark.tag)
    if velocity is not None:
        measure.mark("dynamic", tick, velocity)


def read_barline(barline: Element, tick: int, measure: Measure) -> None:
    for repeat in barline.iterfind("repeat"):
        if repeat.get("direction") == "forward":
            measure.mark("forward", tick)
        else:
            measure.mark("backward", tick, int(repeat.get("times") or 2))
            if repeat.get("after-jump") == "yes":
                measure.mark("after-jump", tick)
    for ending in barline.iterfind("ending"):
        if ending.get("type") == "start":
            measure.mark("ending", tick, _passes(ending.get("number") or ending.text or ""))
        else:
            measure.mark("ending-stop", tick)
    for sign in ("segno", "coda"):
        if sign in barline.attrib or barline.find(sign) is not None:
            measure.mark(sign, tick, barline.get(sign, ""))


def _passes(text: str) -> frozenset[int]:
    """The passes on which an ending is played, from "1, 2" or "1.-3."."""
    passes: set[int] = set()
    for first, last in re.findall(r"(\d{1,2})\.?(?:\s*[-–]\s*(\d{1,2}))?", text):
        passes.update(range(int(first), int(last or first) + 1))
    return frozenset(passes)


def _read_tempo(direction: Element, sound: Element, tick: int, measure: Measure) -> None:
    tempo = float(sound.get("tempo") or 0)
    metronome = direction.find("direction-type/metronome")
    if not tempo and metronome is not None:
        per_minute = _NUMBER.search(metronome.findtext("per-minute", ""))
        beat = _QUARTERS.get(metronome.findtext("beat-unit", "").strip(), 0)
        dots = len(metronome.findall("beat-unit-dot"))
        tempo = float(per_minute[0]) * beat * (2 - 0.5**dots) if per_minute else 0
    if tempo > 0:
        measure.mark("tempo", tick, tempo)


def read_pedals(
    direction: Element, sound: Element, tick: int, measure: Measure, pedal_lines: dict[str, str]
) -> None:
    """The marks' values are those of MIDI's controllers.

    A line's end does not say which pedal it lifts, so `pedal_lines` keeps the open sostenuto lines.
    """
    printed = direction.findall("direction-type/pedal")
    for pedal in printed:
        action, line = pedal.get("type"), pedal.get("number", "1")
        if action in ("start", "change", "resume"):  # a new "Ped." also clears the last one
            measure.mark("sustain", tick, 0)
            measure.mark("sustain", tick, 127)
        elif action == "sostenuto":
            measure.mark("sostenuto", tick, 127)
            pedal_lines[line] = "sostenuto"
        elif action == "stop":
            measure.mark(pedal_lines.pop(line, "sustain"), tick, 0)
    for attribute, kind in _PEDALS.items():
        depth = sound.get(attribute)
        if depth and not printed:
            percent = float({"yes": "100", "no": "0"}.get(depth, depth))
            measure.mark(kind, tick, min(max(round(percent * 1.27), 0), 127))


def _read_jumps(direction: Element, sound: Element, tick: int, measure: Measure) -> None:
    if sound.get("forward-repeat") == "yes":
        measure.mark("forward", tick)
    stated = [sign for sign in _JUMPS if sign in sound.attrib]
    for sign in stated:
        if sound.get(sign) != "no":
            measure.mark(sign, tick, sound.get(sign))
    if stated:
        return
    words = " ".join(each.text or "" for each in direction.iterfind("direction-type/words")).strip()
    printed = [sign for sign, pattern in _JUMP_WORDS.items() if pattern.match(words)]
    symbols = [each.tag for each in direction.iterfind("direction-type/*") if each.tag in _JUMPS]
    for sign in printed or symbols:  # the symbol in "To Coda" or "D.S." marks no place
        measure.mark(sign, tick, "")

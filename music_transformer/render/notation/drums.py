"""Where General MIDI's drums are written on a staff."""

# A place, as in the treble clef, and a notehead.
_KIT = {
    35: ("F4", "normal"), 36: ("F4", "normal"), 37: ("C5", "x"), 38: ("C5", "normal"),
    39: ("C5", "diamond"), 40: ("C5", "normal"), 41: ("G4", "normal"), 42: ("G5", "x"),
    43: ("A4", "normal"), 44: ("D4", "x"), 45: ("B4", "normal"), 46: ("G5", "circle-x"),
    47: ("D5", "normal"), 48: ("E5", "normal"), 49: ("A5", "x"), 50: ("F5", "normal"),
    51: ("F5", "x"), 52: ("C6", "x"), 53: ("F5", "diamond"), 55: ("C6", "diamond"),
    57: ("B5", "x"), 59: ("E5", "x"),
}  # fmt: skip
_OTHER_PLACES = ("G4", "A4", "B4", "D5", "E5")


def drum_symbol(key: int) -> tuple[str, str]:
    """A drum's place, such as "C5", and its notehead. Those outside the kit are triangles."""
    return _KIT.get(key, (_OTHER_PLACES[key % len(_OTHER_PLACES)], "triangle"))

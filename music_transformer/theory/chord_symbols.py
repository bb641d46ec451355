"""Reading chords and keys as musicians type them. pychord knows what each symbol means."""

import re
from collections.abc import Collection

import numpy as np
from pychord import Chord
from pychord.utils import note_to_val

from music_transformer.config import require
from music_transformer.errors import MusicTransformerError
from music_transformer.theory.chords import QUALITIES, TONES
from music_transformer.theory.key import Key

# A chord's number, and its bass in semitones above the root. None is "no chord".
type Symbol = tuple[int, int] | None

_NO_CHORD, _HELD = ("n.c.", "n.c", "nc"), ("%", "/", ".", "-")
_ACCIDENTALS = str.maketrans({"♭": "b", "♯": "#", "–": "-", "−": "-"})
_SYMBOL = re.compile(r"([A-Ga-g][b#]?)(.*?)(?:/([A-Ga-g][b#]?))?")
_KEY = re.compile(r"([a-g])[ -]?(b|#|flat|sharp)?\s*(major|maj|minor|min|m)?", re.IGNORECASE)
# Other ways to write a quality, and pychord's. They are tried in this order.
_SPELLINGS = [
    (r"[(),]", ""),
    (r"6/9|6add9", "69"),
    (r"[øØ]7?", "m7b5"),
    (r"^[°ºo](?!mit)|(?i:dim)", "dim"),
    (r"[Δ∆△^](?!\d)", "maj7"),
    (r"[Δ∆△^]|(?i:major|maj|ma(?=\d))|^M$", "maj"),
    (r"^((?i:minor|min|mi)|-)", "m"),
    (r"^(\+|aug)7$|^7(\+|aug)$", "7#5"),
    (r"^(\+|(?i:aug))$", "aug"),
    (r"(?i:sus)(?!\d)", "sus4"),
    (r"7alt$", "7#9#5"),
    (r"add2$", "add9"),
    (r"no3$", "5"),
]
# What a chord of ours loses by each tone that the symbol lacks, and by each that it leaves out.
_WRONG_TONE, _MISSING_TONE = 2.5, 1.0


def read_progression(text: str) -> list[list[Symbol]]:
    """Each bar's chords, from a text such as "Am F | C | G7/B".

    Without any bar line, each chord has a bar. "%" or "/" holds the chord before it.
    """
    require(isinstance(text, str), f'give the chords as a text, such as "Am F | C", not {text!r}')
    words = re.findall(r"\||(?:\([^()]*\)|[^\s|,:()])+|[()]", text.translate(_ACCIDENTALS))
    if "|" not in words:  # as in "Am - F - C", where the dashes only keep chords apart
        words = [each for word in words if word != "-" for each in (word, "|")]
    bars: list[list[Symbol]] = [[]]
    for word in words:
        if word == "|":
            bars += [[]] if bars[-1] else []
        elif word == "%" and len(bars) > 1 and not bars[-1]:
            bars[-1] += bars[-2]
        elif word in _HELD:
            require(bars[0], f"the chords cannot begin with {word!r}: no chord comes before it")
            bars[-1].append((bars[-1] or bars[-2])[-1])
        else:
            bars[-1].append(read_chord(word))
    bars = [bar for bar in bars if bar]
    require(any(map(any, bars)), f'there is no chord in {text!r}: write them like "Am F | C"')
    return bars


def read_chord(text: str) -> Symbol:
    """The nearest of our chords to a symbol."""
    if text.casefold() in _NO_CHORD:
        return None
    problem = f"cannot read the chord {text!r}: write it like C, Am, F#m7, Bbmaj7, Gsus4 or D7/F#"
    match = _SYMBOL.fullmatch(text)
    if match is None:
        raise MusicTransformerError(problem)
    root_name, quality, bass_name = match.groups()
    for spelling, usual in _SPELLINGS:
        quality = re.sub(spelling, usual, quality)
    require("/" not in quality, problem)  # pychord would read "C/7" as an inversion
    try:
        intervals = Chord(f"C{quality}").components(visible=False)
    except ValueError:
        raise MusicTransformerError(problem) from None
    root, bass = (_pitch_class(name) for name in (root_name, bass_name or root_name))
    return nearest_chord(root, {(root + step) % 12 for step in intervals}), (bass - root) % 12


def nearest_chord(root: int, pitch_classes: Collection[int]) -> int:
    """The chord of ours on this root that is most like a set of pitch classes."""
    wanted = np.isin(np.arange(12), list(pitch_classes))
    chords = root + 12 * np.arange(len(QUALITIES))
    wrong, missing = (TONES[chords] & ~wanted).sum(axis=1), (~TONES[chords] & wanted).sum(axis=1)
    return int(chords[np.argmin(_WRONG_TONE * wrong + _MISSING_TONE * missing)])


def read_key(text: str) -> Key:
    """From a text such as "D minor", "F#m" or "Bb"."""
    match = isinstance(text, str) and _KEY.fullmatch(text.translate(_ACCIDENTALS).strip())
    if not match:
        raise MusicTransformerError(f'cannot read the key {text!r}: write it like "D minor" or Bb')
    letter, accidental, mode = match.groups("")
    accidental = {"flat": "b", "sharp": "#"}.get(accidental.lower(), accidental.lower())
    is_minor = mode == "m" or mode.lower().startswith("min")
    return Key(_pitch_class(letter + accidental), "minor" if is_minor else "major")


def _pitch_class(name: str) -> int:
    return (note_to_val(name[0].upper()) + name[1:].count("#") - name[1:].count("b")) % 12

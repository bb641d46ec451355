"""Keyswitches: low keys that tell a sampled instrument how to play the notes that follow."""

import re

import numpy as np

from music_transformer.midi.piece import Part

CLEARANCE = 12  # keys above the highest switch that have no notes
_OCTAVE, _PIANOS_LOWEST, _HIGHEST_SWITCH = 12, 21, 35
_HIGH_PROGRAMS = (40, 41, 56, 59, 64, 65, 68, 69, 71, 72, 73, 74)  # violin, trumpet, flute, ...
_HIGH_NAME = re.compile(r"violin|viola|vln|cello|trumpet|flute|oboe|clarinet|sax", re.IGNORECASE)
_STRINGS_AND_WINDS = range(40, 80)
_BRIEF_SECONDS = 0.13
_LATEST, _EARLIEST = 0.03, 1.0  # seconds by which a switch follows or precedes its note


def keys_far_below(key_counts: np.ndarray) -> np.ndarray:
    """Of a part's 128 counts: very low keys, within an octave, and over one below all the rest.

    There are none if they have more notes than the rest.
    """
    keys = np.flatnonzero(key_counts)
    if keys[0] > _HIGHEST_SWITCH:
        return keys[:0]
    below_a_gap = (np.diff(keys) > CLEARANCE) & (keys[1:] >= _PIANOS_LOWEST)
    below_a_gap &= keys[:-1] <= min(keys[0] + _OCTAVE, _HIGHEST_SWITCH)
    low = keys[: np.flatnonzero(below_a_gap).max(initial=-1) + 1]
    return low if 2 * key_counts[low].sum() <= key_counts.sum() else keys[:0]


def are_switches(
    low_keys: np.ndarray, part: Part, key: np.ndarray, start: np.ndarray, end: np.ndarray
) -> bool:
    """Whether some keys far below a part's others are switches, from its notes in order of start.

    Most must come just before a note, and they must open the part or be brief. Keys that a piano
    has may still be a real bass, unless the instrument cannot play so low, or is of the strings or
    winds and they are brief.
    """
    is_low = key <= low_keys[-1]
    onsets = np.append(start[~is_low], np.inf)
    following = onsets.searchsorted(start[is_low] - _LATEST)
    announces = (following == 0) | (onsets[following] - start[is_low] <= _EARLIEST)
    if not is_low.any() or announces.mean() < 0.75:
        return False
    is_too_low = part.program in _HIGH_PROGRAMS or _HIGH_NAME.search(part.track_name)
    is_brief = np.median((end - start)[is_low]) <= _BRIEF_SECONDS
    if following[0] > 0 and not is_brief:
        return False
    is_orchestral = part.program in _STRINGS_AND_WINDS
    return bool(low_keys[-1] < _PIANOS_LOWEST or is_too_low or (is_brief and is_orchestral))

"""How freely each part is sampled, and which parts are held to the chords."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from music_transformer.datasets.cells import labels
from music_transformer.generation.cells import players
from music_transformer.generation.cells.plan import (
    CHORDS,
    DRUMS,
    FITTING_DRUMS,
    FITTING_IN,
    FOLLOWING,
    GOING_ON,
    NEW_MELODY,
    Manner,
    Plan,
)
from music_transformer.midi.piece import Part
from music_transformer.tokens.cells.features import (
    BASS_ROLE,
    CHORDS_ROLE,
    MELODY_ROLE,
)
from music_transformer.tokens.cells.song import (
    CHORD_PART,
    DRUM_KIT,
    CellSong,
)

_RECENT_BARS = 8  # a part that has been silent for longer does not carry the bass line


def manners_of(song: CellSong, roles: np.ndarray, fits_in: bool, is_told: bool) -> list[Manner]:
    """Of each part. `roles` are those of the new parts. `is_told` is of chords or density."""
    pitched = FITTING_IN if fits_in else FOLLOWING if is_told else GOING_ON
    manners = [FITTING_IN if fits_in else CHORDS]
    for instrument, role in zip(song.parts["instrument"][1:], roles[1:], strict=True):
        if instrument == DRUM_KIT:
            manners.append(FITTING_DRUMS if fits_in else DRUMS)
        else:
            manners.append(NEW_MELODY if role == MELODY_ROLE else pitched)
    return manners


def keeping_to_chords(plan: Plan, chosen: np.ndarray, parts: Sequence[Part]) -> Plan:
    """With the rules for some parts under chords that are not their own.

    The model has only seen parts that belong where they are. So one that has gone astray would
    take its own bars as the song's style, and stay there.
    """
    task = plan.task
    lately = task.song.between(max(task.first - _RECENT_BARS, 0), task.stop)
    is_new = ~task.song.counts().any(axis=0)
    roles = np.where(is_new, [0, *map(players.role_of, parts)], labels.roles(task.song))
    roles[CHORD_PART] = 0
    followers = [part for part in task.order.tolist() if chosen[part] and roles[part]]

    # The bass line is a bass's, or else that of the lowest part with chords.
    is_playing = is_new | (lately.counts().sum(axis=0) > 0)
    order = task.song.writing_order()
    order = order[is_playing[order]]
    lowest = [*order[roles[order] == BASS_ROLE], *order[roles[order] == CHORDS_ROLE]]
    bass = int(lowest[0]) if lowest and lowest[0] in followers else None
    return replace(plan, followers=followers, bass=bass)

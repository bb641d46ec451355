"""Other versions of a song, as a musician could have saved it."""

from dataclasses import replace

import numpy as np

from music_transformer.config import DataConfig
from music_transformer.theory.chords import FIRST_UNPITCHED_PROGRAM
from music_transformer.theory.instruments import related_programs
from music_transformer.tokens.cells.song import (
    CHORD_PART,
    DRUM_KIT,
    LENGTH,
    MAX_SLOTS,
    ON_TIME,
    SLOTS_PER_QUARTER,
    TEMPO_CLASSES,
    TIMING,
    TOUCH_CLASSES,
    VELOCITY,
    CellSong,
    touch_classes,
)

# How often each is done.
_FEWER_PARTS, _FOR_PIANO, _HANDS_MERGED, _OTHER_PROGRAMS = 0.25, 0.25, 0.25, 0.3
_QUANTISED, _ONE_VELOCITY = 0.15, 0.08
_MOST_IN_A_SKETCH, _KEYBOARDS = 4, 8
_THIN_STEPS = np.array([6, 12, 24, MAX_SLOTS])  # in slots: from an eighth note to a bar


def augmented(song: CellSong, data: DataConfig, random: np.random.Generator) -> CellSong:
    """For a song without chords, since these have to be recognised from what is left."""
    song = replace(song, notes=song.notes.copy(), parts=song.parts.copy(), bars=song.bars.copy())
    if len(song.parts) > 2 and random.random() < _FEWER_PARTS:
        song = _sketched(song, random)
    if random.random() < _HANDS_MERGED:
        song = _hands_merged(song)
    if random.random() < _OTHER_PROGRAMS:
        instruments = song.parts["instrument"]
        for part in np.flatnonzero(instruments < DRUM_KIT):
            instruments[part] = random.choice(related_programs(instruments[part]))
    _vary_playing(song, data, random)
    return _transposed(song, int(random.integers(-data.transpose, data.transpose + 1)))


def thinned(song: CellSong, chosen: np.ndarray) -> CellSong:
    """With about half of the `chosen` notes of each part: those on its stronger beats, held longer.

    A part that has only downbeats stays as it is.
    """
    notes, stays = song.notes.copy(), np.ones(len(song.notes), bool)
    for part in np.unique(notes["part"][chosen]):
        rows = np.flatnonzero(chosen & (notes["part"] == part))
        on_step = notes["slot"][rows] % _THIN_STEPS[:, None] == 0
        level = abs(on_step.mean(axis=1) - 0.5).argmin()
        if on_step[level].any() and not on_step[level].all():
            stays[rows] = on_step[level]
            length, step = notes["exact"][rows, LENGTH], _THIN_STEPS[level] / SLOTS_PER_QUARTER
            notes["exact"][rows, LENGTH] = np.maximum(length, np.minimum(2 * length, step))
            notes["touch"][rows, LENGTH] = touch_classes(notes["exact"][rows])[:, LENGTH]
    return replace(song, notes=notes.compress(stays))


def _sketched(song: CellSong, random: np.random.Generator) -> CellSong:
    """Only a few parts, the busier the likelier. Sometimes they are all played on a piano."""
    bars_played = np.count_nonzero(song.counts(), axis=0).astype(float)
    most = min(_MOST_IN_A_SKETCH, int(np.count_nonzero(bars_played)) - 1)
    if most < 1:
        return song
    shares = bars_played**2 / (bars_played**2).sum()
    chosen = random.choice(len(shares), random.integers(1, most + 1), replace=False, p=shares)
    song = song.with_parts(np.isin(np.arange(len(shares)), [CHORD_PART, *chosen]))
    if random.random() < _FOR_PIANO:
        song.parts["instrument"][song.parts["instrument"] < FIRST_UNPITCHED_PROGRAM] = 0
    return song


def _hands_merged(song: CellSong) -> CellSong:
    """Two or three keyboard parts as one, as a piano's two staves are often saved."""
    hands = np.flatnonzero(song.parts["instrument"] < _KEYBOARDS)
    if len(hands) not in (2, 3) or len(song.parts) > 1 + _MOST_IN_A_SKETCH:
        return song
    song.notes["part"][np.isin(song.notes["part"], hands)] = hands[0]
    return song.with_notes(song.notes).with_parts(~np.isin(np.arange(len(song.parts)), hands[1:]))


def _vary_playing(song: CellSong, data: DataConfig, random: np.random.Generator) -> None:
    """Louder or softer, faster or slower, and sometimes as flat as a score editor plays."""
    velocity = song.notes["touch"][:, VELOCITY]
    if random.random() < _ONE_VELOCITY:
        velocity[:] = random.integers(16, 28)
    else:
        velocity[:] = (velocity + random.integers(-3, 2)).clip(0, TOUCH_CLASSES[VELOCITY] - 1)
    if random.random() < _QUANTISED:
        song.notes["touch"][:, TIMING] = ON_TIME
    faster = round(5 * np.log2(1 + data.stretch) * random.uniform(-1, 1))
    song.bars["tempo"] = (song.bars["tempo"] + faster).clip(0, TEMPO_CLASSES - 1)


def _transposed(song: CellSong, semitones: int) -> CellSong:
    """The song stays in its key if any note would leave MIDI's range."""
    is_pitched = song.parts["instrument"] < FIRST_UNPITCHED_PROGRAM
    pitch = song.notes["pitch"] + semitones * is_pitched[song.notes["part"]]
    if pitch.min() >= 0 and pitch.max() < 128:
        song.notes["pitch"] = pitch
    return song

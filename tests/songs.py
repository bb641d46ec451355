"""Songs with parts and bar lines, for tests of the band model."""

import numpy as np

from music_transformer.midi.piece import Part, Piece
from music_transformer.midi.splice import Primer

PARTS = Part("Bass", 33), Part("Keys", 0), Part("Tune", 73), Part("Drums", is_drum=True)
BASS, KEYS, TUNE, DRUMS = range(4)
TRIADS = (0, 4, 7), (9, 12, 16), (5, 9, 12), (7, 11, 14)  # C, Am, F and G


def song_bytes(notes, metre=(4, 4), tempo=120):
    """From (part, quarter note, length in quarter notes, pitch)."""
    part, start, length, pitch = np.array(sorted(notes, key=lambda note: note[1])).T
    start, end = start * 60 / tempo, (start + length) * 60 / tempo
    piece = Piece.of(pitch, start, end, 90, part=part.astype(int), parts=PARTS)
    return Primer.blank(tempo, metre).with_notes(piece, end.max()).to_bytes()


def pop_notes(bars=16, parts=range(4), beats=4, first_bar=0, seed=0, moved=0):
    """Four chords that go round, under a tune of chord tones that never repeats."""
    random, notes = np.random.default_rng(seed), []
    for bar in range(bars):
        line, triad = (first_bar + bar) * beats, np.add(TRIADS[bar % 4], moved)
        notes += [(KEYS, line, beats, 55 + 5 + step) for step in triad]
        for beat in range(beats):
            notes += [(DRUMS, line + beat, 0.25, 38 if beat % 2 else 36)]
            notes += [(DRUMS, line + beat + half, 0.25, 42) for half in (0, 0.5)]
            notes += [(BASS, line + beat, 0.75, 36 + triad[0])]
            notes += [(TUNE, line + beat, 1, 72 + random.choice(triad))]
    return [note for note in notes if note[0] in parts]


def pop_bytes(bars=16, parts=range(4), beats=4, **options):
    return song_bytes(pop_notes(bars, parts, beats, **options), (beats, 4))


def played(piece, name, start=0, stop=np.inf):
    """The notes of the part with a name that start between two seconds."""
    is_own = np.array([part.name == name for part in piece.parts])[piece.part]
    return piece[is_own & (piece.start >= start - 1e-6) & (piece.start < stop - 1e-6)]

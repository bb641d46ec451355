"""Each bar's key signature, and its names for the twelve pitch classes."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from music_transformer.midi.events import KEY_SIGNATURE, MidiFile
from music_transformer.midi.piece import Piece
from music_transformer.render.notation.beats import Layout
from music_transformer.render.notation.steady import steady_choices, sums_by
from music_transformer.theory.chords import FIRST_UNPITCHED_PROGRAM
from music_transformer.theory.key import MAJOR_SCALE, best_key
from music_transformer.theory.spelling import Name, Signature, place_from

# A bar's misfit is the share of its notes that a signature leaves to accidentals.
_KEY_CHANGE = 3.5  # bars of misfit that a new signature must save
_TONIC_MARGIN = 0.1  # the misfit that is allowed for having the right tonic
_STATED_MARGIN, _DEFAULT_MARGIN = 0.15, 0.02  # for following the file; sequencers state C unasked
_NEIGHBOUR_WEIGHT, _KEY_WEIGHT = 0.25, 0.4  # in naming a pitch, where its own bar has 1
_ROUNDS = 2
_F_FLAT, _B_SHARP = -8, 12  # names beyond these have double accidentals
_PITCH_CLASSES = np.arange(12)


@dataclass(frozen=True)
class Spelling:
    """Of one bar, in all parts."""

    signature: Signature
    places: list[int]  # of each pitch class, on the line of fifths

    def name(self, pitch: int) -> Name:
        """MusicXML has no octave under 0, so MIDI's lowest is written as that."""
        if pitch <= 12:
            return Name.of(12 + pitch % 12, place_from(-1, pitch))
        return Name.of(pitch, self.places[pitch % 12])


def spellings_of(file: MidiFile, piece: Piece, layout: Layout) -> list[Spelling]:
    """The signatures are the file's if the notes fit them, and otherwise found from the notes."""
    notes = piece[~piece.is_drum & (piece.program < FIRST_UNPITCHED_PROGRAM)]
    weight = np.sqrt((notes.end - notes.start).clip(0.1, 2))
    by_class = weight[:, None] * (notes.pitch[:, None] % 12 == _PITCH_CLASSES)
    sounded = sums_by(layout.measure_at(notes.start), by_class, len(layout.measures))
    shares = sounded / sounded.sum(axis=1, keepdims=True).clip(min=1)  # (bars, 12)

    fifths = _found_fifths(shares)
    stated = _stated_fifths(file, piece, layout)
    if stated is not None:
        margin = _STATED_MARGIN if stated.any() else _DEFAULT_MARGIN
        if piece.is_score or _misfit(shares, stated) <= _misfit(shares, fifths) + margin:
            fifths = stated

    spellings = []
    for run in _runs(fifths):
        signature = _with_mode(int(fifths[run.start]), shares[run].sum(axis=0))
        spellings += [Spelling(signature, each) for each in _places(signature, shares[run])]
    return spellings


def _runs(values: np.ndarray) -> list[slice]:
    edges = [0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)]
    return [slice(start, stop) for start, stop in pairwise(edges)]


def _misfit(shares: np.ndarray, fifths: np.ndarray | int) -> float:
    """The share of all these bars' notes that lie outside their signatures."""
    inside = MAJOR_SCALE.fits(shares)[np.arange(len(shares)), 7 * fifths % 12]
    return 1 - inside.sum() / max(shares.sum(), 1e-9)


def _stated_fifths(file: MidiFile, piece: Piece, layout: Layout) -> np.ndarray | None:
    """Each bar's sharps or flats, if the file has a key signature."""
    fifths = None
    for tick, payload in file.metas(KEY_SIGNATURE):
        stated = int.from_bytes(payload[:1], signed=True)
        if abs(stated) <= 7:
            fifths = np.full(len(layout.measures), stated) if fifths is None else fifths
            fifths[layout.measure_at(piece.tempo.seconds(tick)) :] = stated
    return fifths


def _found_fifths(shares: np.ndarray) -> np.ndarray:
    """Stretches that keep to one scale, each with the signature of its key."""
    scales = steady_choices(-MAJOR_SCALE.fits(shares), _KEY_CHANGE)
    fifths = np.zeros(len(shares), int)
    for run in _runs(scales):
        of_scale = place_from(-5, scales[run.start])
        of_key = Signature.of(best_key(shares[run].sum(axis=0))).fifths
        fits = _misfit(shares[run], of_key) <= _misfit(shares[run], of_scale) + _TONIC_MARGIN
        fifths[run] = of_key if fits else of_scale
    return fifths


def _with_mode(fifths: int, histogram: np.ndarray) -> Signature:
    """C major and A minor differ in G against A and its leading note."""
    degrees = np.roll(histogram, -7 * fifths)
    return Signature(fifths, is_minor=bool(degrees[9] + degrees[8] > degrees[7]))


def _places(signature: Signature, shares: np.ndarray) -> list[list[int]]:
    """Each pitch class gets the name that is nearest to those around it, on the line of fifths.

    So one key is G sharp beside E and B, and A flat beside F and C. Only a minor key's leading
    note has a double accidental.
    """
    usual = np.array([signature.place(pitch_class) for pitch_class in range(12)])
    in_scale = abs(usual - signature.fifths - 2) <= 3
    places = np.tile(usual, (len(shares), 1))
    weight = _of_other_classes(shares) + _KEY_WEIGHT
    for _ in range(_ROUNDS):
        centre = (_of_other_classes(shares * places) + _KEY_WEIGHT * usual.mean()) / weight
        nearest = usual + 12 * np.rint((centre - usual) / 12).astype(int)
        places = np.where(in_scale, usual, nearest)
    is_leading_note = signature.is_minor & (places == signature.fifths + 8)
    plain = places + 12 * (places < _F_FLAT) - 12 * (places > _B_SHARP)
    return np.where(is_leading_note, places, plain).tolist()


def _of_other_classes(values: np.ndarray) -> np.ndarray:
    """For each of (bars, 12), the sum over the other pitch classes in and around its bar."""
    padded = np.pad(values, ((1, 1), (0, 0)))
    nearby = values + _NEIGHBOUR_WEIGHT * (padded[:-2] + padded[2:])
    return nearby.sum(axis=1, keepdims=True) - nearby

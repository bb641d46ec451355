"""Random changes that make a piece another one, of the same kind."""

import numpy as np

from music_transformer.config import DataConfig
from music_transformer.datasets.flatten import flattened
from music_transformer.midi.piece import Piece
from music_transformer.theory.instruments import RELATED_PROGRAMS
from music_transformer.tokens.miditok.events import TEMPOS, Events, Kind

_WIDEST_VELOCITY_CHANGE = 3  # levels
_SWAPPING_SHARE = 0.5  # of the pieces get related instruments


def transposed(piece: Piece, data: DataConfig, random: np.random.Generator) -> Piece:
    return piece.transposed(int(random.integers(-data.transpose, data.transpose + 1)))


def augmented_performance(piece: Piece, data: DataConfig, random: np.random.Generator) -> Piece:
    """In another key and tempo, and at times as a score editor would play it."""
    piece = transposed(piece, data, random)
    if random.random() < data.flatten:
        piece = flattened(piece, random)
    return piece.retimed(1 + data.stretch * random.uniform(-1, 1))


def augmented_events(
    events: Events, ids: np.ndarray, data: DataConfig, random: np.random.Generator
) -> np.ndarray:
    """MidiTok's events in another key and tempo, louder or softer, and at times on related
    instruments. The drums keep their keys."""
    used = np.unique(ids)
    new_id = np.arange(len(events))

    def random_offset(kind: int, widest: int) -> int:
        """One that keeps all the piece's events of this kind within the kind."""
        own = used[events.kind[used] == kind]
        if not len(own):
            return 0
        lowest = max(events[kind].start - own[0], -widest)
        highest = min(events[kind].stop - 1 - own[-1], widest)
        return int(random.integers(lowest, highest + 1))

    semitones = random_offset(Kind.PITCH, data.transpose)
    new_id[events[Kind.PITCH]] += semitones
    new_id[events[Kind.OFF]] += semitones
    tempo_steps = round(np.log1p(data.stretch) / np.log(TEMPOS[1] / TEMPOS[0]))
    new_id[events[Kind.TEMPO]] += random_offset(Kind.TEMPO, tempo_steps)
    new_id[events[Kind.VELOCITY]] += random_offset(Kind.VELOCITY, _WIDEST_VELOCITY_CHANGE)
    if random.random() < _SWAPPING_SHARE:
        program_ids = used[events.kind[used] == Kind.PROGRAM]
        programs = events.value[program_ids].tolist()
        new_id[program_ids] += np.subtract(_related(programs, random), programs, dtype=int)
    return new_id[ids]


def _related(programs: list[int], random: np.random.Generator) -> list[int]:
    """A related program for each. They stay distinct and in order, as one moment's tokens are."""
    swaps: dict[int, int] = {}
    for group in RELATED_PROGRAMS.values():
        own = [program for program in programs if program in group]
        if own:
            chosen = sorted(random.permutation(group)[: len(own)].tolist())
            swaps.update(zip(own, chosen, strict=True))
    return [swaps.get(program, program) for program in programs]

"""The tokenizers for bands: MidiTok's REMI, TSD and MIDI-Like, in one stream with instruments."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.config import DataConfig, require_choice
from music_transformer.midi.piece import Piece
from music_transformer.tokens.band_encoding import encode
from music_transformer.tokens.band_events import KINDS, METRES, SCHEMES, TEMPOS, Kind, events_of
from music_transformer.tokens.band_state import BandState, layout_of
from music_transformer.tokens.band_take import BandTake
from music_transformer.tokens.base import Lesson, State, Take, Tokenizer

_FAMILY = 8  # General MIDI's programs come in families of this many
_LOUDER = 3  # levels of velocity, either way


class BandTokenizer(Tokenizer):
    """It keeps programs, drums, tempo and metre, and applies the pedal. Parts that share a program
    become one. MidiTok is too slow to run for every batch, so a corpus stores the tokens.
    """

    voices, columns = None, ("id0", "id1")
    temperature = 0.9  # at 1, slips soon break a pattern; at 0.8, it never changes

    def __init__(self, scheme: str = "remi", echo: bool = False) -> None:
        require_choice("the scheme", scheme, SCHEMES)
        self.scheme, self.echo, self.events = scheme, echo, events_of(scheme)
        self.layout = layout_of(self.events)

    @property
    def names(self) -> list[str]:
        def name(kind: int, value: int) -> str:
            if kind == Kind.METRE:
                return "metre: {}/{}".format(*METRES[value])
            word = KINDS[kind].lower().replace("_", " ")
            shown = round(TEMPOS[value]) if kind == Kind.TEMPO else value
            return word if kind in (Kind.BAR, Kind.START, Kind.END) else f"{word}: {shown}"

        return list(map(name, self.events.kind.tolist(), self.events.value.tolist()))

    def encode(self, piece: Piece) -> np.ndarray:
        return encode(self.scheme, piece)

    def decode(self, ids: ArrayLike) -> Piece:
        return self.events.decode(self.checked(ids))

    def pack(self, piece: Piece) -> np.ndarray:
        return self.encode(piece).astype("<u2")[:, None].view(np.uint8).T

    def unpack(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack(columns, axis=1).view("<u2")[:, 0].astype(np.int64)

    def varied(
        self, columns: Sequence[np.ndarray], data: DataConfig, random: np.random.Generator
    ) -> Lesson:
        """In another key and tempo, louder or softer, and at times on related instruments."""
        ids, events = self.unpack(columns), self.events
        used, table = np.unique(ids), np.arange(len(events))

        def move(widest: int, *kinds: int) -> None:
            own, whole = used[events.kind[used] == kinds[0]], events[kinds[0]]
            if len(own):
                low, high = (
                    max(whole.start - own[0], -widest),
                    min(whole.stop - 1 - own[-1], widest),
                )
                table[np.isin(events.kind, kinds)] += random.integers(low, high + 1)

        move(data.transpose, Kind.PITCH, Kind.OFF)
        move(round(np.log1p(data.stretch) / np.log(TEMPOS[1] / TEMPOS[0])), Kind.TEMPO)
        move(_LOUDER, Kind.VELOCITY)
        first = events[Kind.PROGRAM].start + 1
        programs = used[(used >= first) & (used < events[Kind.PROGRAM].stop)]
        for family in np.unique((programs - first) // _FAMILY) if random.random() < 0.5 else ():
            own = programs[(programs - first) // _FAMILY == family]
            # Sorted, because at one moment instruments come in the order of their programs.
            table[own] = first + family * _FAMILY + np.sort(random.permutation(_FAMILY)[: len(own)])
        return Lesson(table[ids], self.state())

    def state(self) -> State:
        return BandState(self.events, self.echo)

    def opening(self, sample: Callable[[int], np.ndarray]) -> tuple[float, tuple[int, int] | None]:
        ids = self.plain(sample(4))
        kind, value = self.events.kind[ids], self.events.value[ids]
        tempo = np.append(TEMPOS[value[kind == Kind.TEMPO]], 120)[0]
        return float(tempo), METRES[value[kind == Kind.METRE][0]]

    def plain(self, ids: np.ndarray) -> np.ndarray:
        """As single events."""
        return ids

    def take(
        self, primer: Piece, join: float, seconds: float, instruments: Sequence[int] = ()
    ) -> Take:
        return BandTake(self.scheme, primer, join, seconds, instruments)

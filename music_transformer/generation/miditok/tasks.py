"""Continuing in MidiTok's schemes: on the primer's grid, at its tempo and with its instruments."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from music_transformer.generation.held_keys import HeldKeys
from music_transformer.generation.miditok import constraints as limits
from music_transformer.generation.miditok.guidance import USUAL_REST, RecallRestingParts
from music_transformer.generation.task import Constraint, Span, Task
from music_transformer.midi.bars import bar_start
from music_transformer.midi.parts import last_parts
from music_transformer.midi.piece import Piece
from music_transformer.tokens import BandTokenizer
from music_transformer.tokens.miditok.decoding import decode
from music_transformer.tokens.miditok.encoding import encode, metre_changes
from music_transformer.tokens.miditok.ensemble import Ensemble
from music_transformer.tokens.miditok.events import (
    INSTRUMENTS,
    METRES,
    TEMPOS,
    TICKS,
    Events,
    Kind,
    is_onset,
)
from music_transformer.tokens.miditok.timeline import timeline_of
from music_transformer.tokens.repeats import KEPT

OPENING_TOKENS = 4  # which hold a piece's first metre and tempo
_NOTES_HEARD = KEPT // 4  # a note takes four tokens, so no echo reaches further back


def tempo_and_metre(tokenizer: BandTokenizer, opening: np.ndarray) -> tuple[float, tuple[int, int]]:
    """Those that a piece's first OPENING_TOKENS state."""
    ids = tokenizer.to_events(opening)
    kind, value = tokenizer.events.kind[ids], tokenizer.events.value[ids]
    tempos = TEMPOS[value[kind == Kind.TEMPO]]
    return float(tempos[0]) if len(tempos) else 120.0, METRES[value[kind == Kind.METRE][0]]


def continuation(
    tokenizer: BandTokenizer,
    primer: Piece,
    join: float,
    seconds: float,
    instruments: Sequence[int] = (),
) -> Task[Ensemble]:
    """Each of `instruments` has to be heard. Without them, two of the primer's have to be."""
    stretch = _Stretch(tokenizer.events, primer, join, seconds)
    span = stretch.span
    chosen = list(instruments) or list(last_parts(primer))
    ranges = limits.key_ranges(primer)
    constraints: list[Constraint[Ensemble]] = [
        limits.KeepTempoAndMetre(stretch.metres),
        limits.WaitForJoin(span),
        limits.OnlyInstruments(span, chosen),
        limits.ForceEntries(span, needed=len(instruments) or min(2, len(chosen))),
        limits.LimitDensity(span, len(stretch.prompt)),
        limits.OnlyFreeKeysInRange(ranges),
        limits.AscendingOrder(span, ranges),
        limits.KeepTime(span),
    ]
    if tokenizer.config.merges:
        constraints = [limits.OnMergedTokens(constraints, tokenizer.first)]

    playing = list(instruments) or np.intersect1d(chosen, stretch.instruments_at_join())
    return Task(
        prompt=tokenizer.to_tokens(stretch.prompt),
        state=tokenizer.state(),
        span=span,
        constraints=constraints,
        guidance=[RecallRestingParts(span, np.isin(INSTRUMENTS, playing))],
        notes=lambda ids: stretch.notes(tokenizer.to_events(ids)),
    )


class _Stretch:
    """`seconds` of new music from the second `join`, on the model's clock and in single events.

    That clock counts ticks from `origin`, the quarter note of a bar line late in the primer.
    """

    def __init__(self, events: Events, primer: Piece, join: float, seconds: float) -> None:
        self.events, self.primer, self.join = events, primer, join
        first_heard = primer.start[-_NOTES_HEARD:].min(initial=join)
        self.origin = bar_start(primer, float(primer.tempo.quarters(first_heard)))
        heard = primer[primer.tempo.quarters(primer.start) >= self.origin - 1e-6]
        ids = encode(events.scheme, heard, self.origin)
        timeline = timeline_of(events, ids)

        join_tick, stop_tick = self._to_ticks(np.array([join, join + seconds])).tolist()
        last_onset = int(timeline.clock[is_onset(timeline.kind)].max(initial=-1))
        begin = max(int(np.ceil(join_tick - 1e-3)), last_onset + 1)
        self.span = Span(begin, max(round(stop_tick) - begin, 2 * int(timeline.last.step_ticks)))
        self.metres = metre_changes(primer, self.origin, self.origin + stop_tick / TICKS)

        # A blank primer too has its tokens up to the first tempo.
        opening = int((timeline.kind == Kind.TEMPO).argmax()) + 1
        self.prompt = ids[: max(int(np.searchsorted(timeline.clock, begin)), opening)]

    def _to_ticks(self, seconds: np.ndarray | float) -> np.ndarray:
        return (self.primer.tempo.quarters(seconds) - self.origin) * TICKS

    def _to_seconds(self, ticks: np.ndarray) -> np.ndarray:
        tempo = self.primer.tempo
        return tempo.seconds((self.origin + ticks / TICKS) * tempo.ticks_per_quarter)

    def instruments_at_join(self) -> np.ndarray:
        """Those that have sounded lately."""
        lately = self._to_ticks(self.primer.release) > self._to_ticks(self.join) - USUAL_REST
        return self.primer.instrument[lately]

    def notes(self, ids: np.ndarray) -> Piece:
        notes = decode(self.events, np.concatenate([self.prompt, ids]))
        start, end = np.rint(notes.tempo.ticks(notes.start)), np.rint(notes.tempo.ticks(notes.end))
        is_new = (start >= self.span.begin) & (start < self.span.end)
        end = self._to_seconds(end.clip(max=np.minimum(start + limits.LONGEST_NOTE, self.span.end)))
        notes = replace(notes, start=self._to_seconds(start), end=end, release=end)
        return notes[is_new & HeldKeys(self.primer).are_free(notes)]

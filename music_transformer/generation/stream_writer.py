"""The writer for the schemes that are streams of ids."""

from collections.abc import Callable, Sequence

import numpy as np

from music_transformer.config import Sampling, require
from music_transformer.errors import MusicTransformerError
from music_transformer.generation import plans
from music_transformer.generation.engine import Engine
from music_transformer.generation.lengths import bars_of, end_of, with_room
from music_transformer.generation.miditok.tasks import OPENING_TOKENS, tempo_and_metre
from music_transformer.generation.performance import tasks as performance
from music_transformer.generation.performance.ending import Ending
from music_transformer.generation.performance.pedalling import with_pedal
from music_transformer.generation.session import Session
from music_transformer.generation.task import Task
from music_transformer.generation.writer import (
    Length,
    Request,
    Writer,
    Written,
    require_within_limit,
)
from music_transformer.midi.events import MidiFile
from music_transformer.midi.gap import Gap
from music_transformer.midi.musicxml import chord_symbols
from music_transformer.midi.parts import last_parts
from music_transformer.midi.piece import Part, Piece
from music_transformer.midi.splice import Primer
from music_transformer.midi.tune import Tune
from music_transformer.tokens import BandTokenizer, ChoraleTokenizer, PerformanceTokenizer
from music_transformer.tokens.chorale.codec import VOICES
from music_transformer.tokens.stream import StreamTokenizer

_FOR_BANDS = Sampling(temperature=0.9)  # at 1, slips soon break a pattern; at 0.8, it never changes
_FOR_PIANO = Sampling(top_p=0.9)  # with more of the unlikely pitches, it grows chromatic
_ONLY_CONTINUATIONS_END = "this model ends a piece only when it continues it: use the model band"


class StreamWriter(Writer):
    def __init__(self, tokenizer: StreamTokenizer, new_engine: Callable[[], Engine]) -> None:
        self.tokenizer = tokenizer
        self.new_engine = new_engine
        self.has_instruments = isinstance(tokenizer, BandTokenizer)
        self._is_piano = isinstance(tokenizer, PerformanceTokenizer)
        self.has_anchor = self._is_piano
        self.follows = frozenset({"ending"} if self._is_piano else ())
        self.sampling = _FOR_PIANO if self._is_piano else Sampling()
        if self.has_instruments:
            self.sampling = _FOR_BANDS

    @property
    def _voices(self) -> int | None:
        """How many parts the model writes; None if it writes by instrument."""
        if self.has_instruments:
            return None
        return VOICES if isinstance(self.tokenizer, ChoraleTokenizer) else 1

    def session(self, sampling: Sampling, seed: int | None) -> Session:
        return Session(self.new_engine(), self.tokenizer, sampling, seed)

    def blank_primer(self, request: Request) -> Primer:
        if not isinstance(self.tokenizer, BandTokenizer):
            return Primer.blank()
        session = self.session(self.sampling, request.seed)
        opening = session.sample(OPENING_TOKENS)
        return Primer.blank(*tempo_and_metre(self.tokenizer, opening))

    def continue_(
        self, primer: Primer, length: Length, band: Sequence[Part], request: Request
    ) -> Written:
        tokenizer, piece, join = self.tokenizer, primer.piece, primer.join
        seconds = length.seconds
        if seconds is None:
            bars = with_room(bars_of(primer, request.directions), join, length)
            seconds = end_of(bars, join, length, on_a_line=True) - join
        require_within_limit(join + seconds)
        if request.directions.ending and isinstance(tokenizer, PerformanceTokenizer):
            pieces = self._write_ending(Ending(tokenizer, piece, join, seconds), request)
        else:
            instruments = sorted({part.instrument for part in band})
            task = plans.continuation(tokenizer, piece, join, seconds, instruments)
            pieces = self._write(task, request)
        files = [primer.continued(new, join + seconds, self._voices) for new in pieces]
        return self._written(files, piece, join)

    def accompany(self, tune: Tune, band: Sequence[Part], request: Request) -> Written:
        tokenizer = self.tokenizer
        if not (isinstance(tokenizer, PerformanceTokenizer) and tokenizer.config.given):
            raise MusicTransformerError("this model cannot accompany: train one --from partner")
        require(not request.directions.ending, _ONLY_CONTINUATIONS_END)
        melody = tune.melody.pitched()
        task = performance.accompaniment(tokenizer, melody, chord_symbols(tune.file))
        files = [tune.accompanied(new) for new in self._write(task, request)]
        return self._written(files, tune.song, performance.accompaniment_start(melody))

    def infill(self, gap: Gap, added: Sequence[Part], request: Request) -> Written:
        """A model that cannot be given what lies beyond the gap goes on from its start."""
        require(not request.directions.ending, _ONLY_CONTINUATIONS_END)
        tokenizer = self.tokenizer
        task: Task
        if isinstance(tokenizer, PerformanceTokenizer) and tokenizer.config.given:
            task = performance.infill(tokenizer, gap.before, gap.start, gap.stop, gap.after)
        else:
            playing = gap.instruments or list(last_parts(gap.before or gap.piece))
            seconds = gap.stop - gap.start
            task = plans.continuation(tokenizer, gap.before, gap.start, seconds, playing)
        files = [gap.filled(new, self._voices) for new in self._write(task, request)]
        return self._written(files, gap.kept(not self.has_instruments), gap.start)

    def _write(self, task: Task, request: Request) -> list[Piece]:
        session = self.session(request.sampling, request.seed)
        return [task.notes(ids) for ids in session.write(task, request.count, request.progress)]

    def _write_ending(self, ending: Ending, request: Request) -> list[Piece]:
        """The bodies are written in one batch. Each may find another key, so each closes alone."""
        report = request.progress or (lambda _: None)
        bodies, done = [np.empty(0, np.int64)] * request.count, 0.0
        if body := ending.body():
            done = body.span.length / ending.endless.span.length
            session = self.session(request.sampling, request.seed)
            bodies = session.write(body, request.count, lambda share: report(done * share))

        pieces = []
        seeds = np.random.default_rng(request.seed).integers(2**63, size=request.count).tolist()
        for ids, seed in zip(bodies, seeds, strict=True):
            close = ending.close(ids)
            (closing_ids,) = self.session(request.sampling, seed).write(close, 1)
            pieces.append(close.notes(closing_ids))
            report(1 - (1 - done) * (1 - len(pieces) / request.count))
        return pieces

    def _written(self, files: list[MidiFile], given: Piece, join: float) -> Written:
        if self._is_piano:
            files = [with_pedal(file, given) for file in files]
        return Written(files, given, join)

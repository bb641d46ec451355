"""The front door of the Python API."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.checkpoint import Checkpoint
from music_transformer.composition import Composition
from music_transformer.config import Sampling, require
from music_transformer.generation.calibration import random_chords
from music_transformer.generation.runtime import ENGINES as ENGINES
from music_transformer.generation.runtime import Runtime
from music_transformer.generation.session import Session
from music_transformer.generation.stream_writer import StreamWriter
from music_transformer.generation.writer import Request, Writer, Written
from music_transformer.midi.bars import seconds_of_bars
from music_transformer.midi.gap import Gap
from music_transformer.midi.instruments import instrument_named
from music_transformer.midi.piece import Piece
from music_transformer.midi.reading import MAX_SECONDS, MidiSource
from music_transformer.midi.splice import Primer
from music_transformer.midi.tune import Tune
from music_transformer.tokens import stream_tokenizer

if TYPE_CHECKING:
    from music_transformer.nn import MusicTransformer

Song: TypeAlias = "MidiSource | Composition"

MAX_VARIATIONS = 64
DEFAULT_SECONDS = 30


def model_for(piece: Piece | None) -> str:
    """The bundled model that suits a primer."""
    return "band" if piece is not None and piece.is_band else "piano"


def _source(song: Song) -> MidiSource:
    return song.data if isinstance(song, Composition) else song


def _check_seed(seed: int | None) -> None:
    require(seed is None or seed >= 0, f"the seed must be 0 or more, not {seed}")


class Composer:
    """A trained model with its tokenizer. `Runtime` explains `device` and `engine`.

    The methods that compose all take `seed`, `progress`, and the fields of `Sampling`.
    """

    def __init__(
        self, checkpoint: Checkpoint, device: str = "cpu", engine: str = "auto", name: str = ""
    ) -> None:
        self.checkpoint = checkpoint
        self.config = checkpoint.config
        self.device = device
        self.engine = engine
        self.name = name
        # Nothing that a composer holds may refer back to it. A cycle would keep a dropped one's
        # ONNX Runtime session alive, and a forked child that collects such a session hangs.
        self.runtime = Runtime(checkpoint, device, engine, partial(random_chords, self.config))
        self.tokenizer = stream_tokenizer(self.config.tokenizer)
        self.writer: Writer = StreamWriter(self.tokenizer, self.runtime.new_engine)
        self._partner: Composer | None = None

    @classmethod
    def load(cls, name: str | Path = "piano", device: str = "cpu", engine: str = "auto") -> Self:
        """`name` is a bundled model or a run's folder."""
        shown = f"./{name}" if isinstance(name, Path) and str(name) == "piano" else str(name)
        return cls(Checkpoint.load(name), device, engine, shown)

    @property
    def model(self) -> "MusicTransformer":
        return self.runtime.model

    def continue_(
        self, primer: "Song | None" = None, seconds: float | None = None, **options: Any
    ) -> Composition:
        """The primer, going on for `seconds`. With None, new music alone. See `variations`."""
        return self.variations(primer, 1, seconds, **options)[0]

    def variations(
        self,
        primer: "Song | Primer | None",
        count: int,
        seconds: float | None = None,
        *,
        bars: int | None = None,
        instruments: Sequence[str] = (),
        primer_seconds: float | None = None,
        **options: Any,
    ) -> list[Composition]:
        """Several continuations in one batch, of `seconds` or `bars`, or else of 30 seconds."""
        require(seconds is None or bars is None, "give the length in seconds or in bars, not both")
        require(bars is None or 1 <= bars <= 10**6, f"bars must be from 1 to a million, not {bars}")
        request = self._request(count, **options)
        if primer is None:
            require(primer_seconds is None, "there is no primer to cut")
            primer = self.writer.blank_primer(request.seed)
        elif not isinstance(primer, Primer):
            primer = Primer.open(_source(primer), primer_seconds)
        self._check_drums(primer.piece)

        if bars is not None:
            seconds = seconds_of_bars(primer.piece, primer.join, bars)
        elif seconds is None:
            seconds = DEFAULT_SECONDS
        require(seconds > 0, f"seconds must be more than 0, not {seconds:g}")
        too_long = f"too long: the limit is {MAX_SECONDS // 3600} hours in all"
        require(primer.join + seconds <= MAX_SECONDS, too_long)

        written = self.writer.continue_(primer, seconds, self._instruments(instruments), request)
        return self._compositions(written, request)

    def accompany(self, melody: Song, **options: Any) -> Composition:
        """The melody, with a piano accompaniment on a new track. See `accompaniments`."""
        return self.accompaniments(melody, 1, **options)[0]

    def accompaniments(
        self, melody: "Song | Tune", count: int, *, track: int | str | None = None, **options: Any
    ) -> list[Composition]:
        """`track` picks the melody from a file of several, by name or by number from 1."""
        tune = melody if isinstance(melody, Tune) else Tune.open(_source(melody), track)
        composer = self.for_given()
        request = composer._request(count, **options)
        return composer._compositions(composer.writer.accompany(tune, request), request)

    def infill(self, song: Song, start: float, stop: float, **options: Any) -> Composition:
        """The song, with the notes from the second `start` until `stop` written anew."""
        return self.infills(song, start, stop, 1, **options)[0]

    def infills(
        self, song: "Song | Gap", start: float, stop: float, count: int, **options: Any
    ) -> list[Composition]:
        """A model without an encoder cannot see past the span, and goes on from its start.

        A `Gap` saves reading the song again. The span is `start` to `stop` whatever its own.
        """
        if not isinstance(song, Gap):
            gap = Gap.open(_source(song), start, stop)
        elif (song.start, song.stop) != (start, stop):
            gap = Gap.open(song.file.to_bytes(), start, stop)
        else:
            gap = song
        composer = self.for_given()
        composer._check_drums(gap.piece)
        request = composer._request(count, **options)
        return composer._compositions(composer.writer.infill(gap, request), request)

    def for_given(self) -> "Composer":
        """Who accompanies and rewrites: this model, except that `piano` hands over to `partner`."""
        if self.name != "piano":
            return self
        if self._partner is None:
            self._partner = self.load("partner", self.device, self.engine)
        return self._partner

    def session(self, seed: int | None = None, **sampling: float) -> Session:
        """A running cache to feed ids to, and to sample ids from."""
        _check_seed(seed)
        settings = self._sampling(sampling)
        return Session(self.runtime.new_engine(), self.tokenizer, settings, seed)

    def log_probs(self, ids: ArrayLike) -> np.ndarray:
        """(len(ids), vocabulary): row t is the distribution of `ids[t]`, given `ids[:t]`."""
        from music_transformer.evaluation.loss import excerpt, log_probs

        tokens = self.tokenizer.checked(ids)
        require(tokens.ndim == 1, "log_probs takes one sequence of ids")
        segments = log_probs(self.model, excerpt(self.config, tokens))
        nothing = np.empty((0, self.tokenizer.layout.vocabulary), np.float32)
        return np.concatenate([nothing, *(scores.cpu().numpy() for scores, _ in segments)])

    def _request(
        self,
        count: int,
        seed: int | None = None,
        progress: Callable[[float], object] | None = None,
        **sampling: float,
    ) -> Request:
        require(1 <= count <= MAX_VARIATIONS, f"variations must be from 1 to {MAX_VARIATIONS}")
        _check_seed(seed)
        seed = secrets.randbelow(10**6) if seed is None else seed
        return Request(count, seed, self._sampling(sampling), progress)

    def _sampling(self, given: Mapping[str, float]) -> Sampling:
        sampling = Sampling.from_dict({"temperature": self.writer.temperature, **given})
        if given.get("anchor"):
            require(
                self.writer.has_anchor, "the anchor does nothing here: only piano models have one"
            )
            require(sampling.temperature, "the anchor does nothing at temperature 0")
        return sampling

    def _instruments(self, names: Sequence[str]) -> list[int]:
        names = names.split(",") if isinstance(names, str) else names
        chosen = sorted(set(map(instrument_named, names)))
        require(
            self.writer.has_instruments or not chosen, "this model has no instruments: band has"
        )
        return chosen

    def _check_drums(self, piece: Piece) -> None:
        if len(piece) and piece.is_drum.all():
            problem = "the primer has only drums, which this model cannot continue: band can"
            require(self.writer.has_instruments, problem)

    def _compositions(self, written: Written, request: Request) -> list[Composition]:
        return [
            Composition(file.to_bytes(), written.join, request.seed, self.name, written.given)
            for file in written.files
        ]

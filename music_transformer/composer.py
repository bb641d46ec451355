"""The front door of the Python API."""

import secrets
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.checkpoint import Checkpoint
from music_transformer.composition import Composition
from music_transformer.config import Sampling, require
from music_transformer.generation.calibration import random_chords
from music_transformer.generation.directions import Directions
from music_transformer.generation.runtime import ENGINES as ENGINES
from music_transformer.generation.runtime import Runtime
from music_transformer.generation.session import Session
from music_transformer.generation.spans import Tracks, gap_of_bars, open_primer
from music_transformer.generation.stream_writer import StreamWriter
from music_transformer.generation.writer import Length, Request, Writer, Written
from music_transformer.live.exchange import DEFAULT_PAUSE, Exchange
from music_transformer.midi.gap import Gap
from music_transformer.midi.instruments import parts_named
from music_transformer.midi.piece import Piece
from music_transformer.midi.reading import MidiSource
from music_transformer.midi.splice import Primer
from music_transformer.midi.tune import Tune
from music_transformer.theory.bars import find_bars
from music_transformer.tokens import make_tokenizer, stream_tokenizer

if TYPE_CHECKING:
    from music_transformer.nn import Decoder, MusicTransformer

type Song = MidiSource | Composition

MAX_VARIATIONS = 64
DEFAULT_SECONDS = 30
AUTO = "auto"


def model_for(piece: Piece | None, asked: Collection[str] = ()) -> str:
    """The bundled model for a song: `band` if it has bars, and `piano` if it was played freely.

    `asked` names the options that are given. Only `band` can do most of them.
    """
    if set(asked) - {"ending", "bars"} or (piece is None and "bars" in asked):
        return "band"
    return "band" if piece and (piece.is_band or find_bars(piece)) else "piano"


def _split(options: dict[str, Any]) -> tuple[Directions, dict[str, Any]]:
    """The directions among some keyword arguments, and the others."""
    names = {field.name for field in fields(Directions)}
    directions = Directions(**{name: options[name] for name in names & options.keys()})
    return directions, {name: value for name, value in options.items() if name not in names}


def _source(song: Song) -> MidiSource:
    return song.data if isinstance(song, Composition) else song


def _check_seed(seed: int | None) -> None:
    require(seed is None or seed >= 0, f"the seed must be 0 or more, not {seed}")


def _writer_for(checkpoint: Checkpoint, device: str, engine: str) -> tuple[Runtime, Writer]:
    config = checkpoint.config
    if not config.tokenizer.has_cells:
        runtime = Runtime(checkpoint, device, engine, partial(random_chords, config))
        return runtime, StreamWriter(stream_tokenizer(config.tokenizer), runtime.new_engine)
    from music_transformer.generation.cells.calibration import random_steps  # these import Numba
    from music_transformer.generation.cells.writer import CellWriter

    runtime = Runtime(checkpoint, device, engine, random_steps)
    return runtime, CellWriter(runtime)


class Composer:
    """A trained model with its tokenizer. `Runtime` explains `device` and `engine`.

    The methods that compose all take `seed`, `progress`, and the fields of `Sampling` and of
    `Directions`.
    """

    def __init__(
        self, checkpoint: Checkpoint, device: str = "cpu", engine: str = "auto", name: str = ""
    ) -> None:
        self.checkpoint = checkpoint
        self.config = checkpoint.config
        self.device = device
        self.engine = engine
        self.name = name
        self.tokenizer: Any = make_tokenizer(self.config.tokenizer)
        # Nothing that a composer holds may refer back to it. A cycle would keep a dropped one's
        # ONNX Runtime session alive, and a forked child that collects such a session hangs.
        self.runtime, self.writer = _writer_for(checkpoint, device, engine)
        self._others: dict[str, Composer] = {}  # the bundled models that it hands jobs to

    @classmethod
    def load(cls, name: str | Path = "piano", device: str = "cpu", engine: str = "auto") -> Self:
        """`name` is a bundled model or a run's folder. "auto" chooses for each song."""
        shown = (
            f"./{name}" if isinstance(name, Path) and str(name) in (AUTO, "piano") else str(name)
        )
        return cls(Checkpoint.load("band" if name == AUTO else name), device, engine, shown)

    @property
    def model(self) -> "Decoder":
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
        primer_bars: int | None = None,
        **options: Any,
    ) -> list[Composition]:
        """Several continuations in one batch, of `seconds` or `bars`, or else of 30 seconds."""
        require(seconds is None or bars is None, "give the length in seconds or in bars, not both")
        require(bars is None or 1 <= bars <= 10**6, f"bars must be from 1 to a million, not {bars}")
        if seconds is not None:
            require(seconds > 0, f"seconds must be more than 0, not {seconds:g}")
        length = Length(DEFAULT_SECONDS if seconds is None and bars is None else seconds, bars)
        band, (directions, options) = parts_named(instruments), _split(options)
        if primer is None:
            require(primer_seconds is None and primer_bars is None, "there is no primer to cut")
        elif not isinstance(primer, Primer):
            primer = open_primer(_source(primer), primer_seconds, primer_bars, directions)

        composer = self._for(
            primer.piece if primer else None, directions, instruments=band, bars=bars
        )
        require(
            composer.writer.has_instruments or not band,
            "this model has no instruments: the model band has",
        )
        request = composer._request(count, directions, **options)
        primer = primer or composer.writer.blank_primer(request)
        composer._check_drums(primer.piece)
        written = composer.writer.continue_(primer, length, band, request)
        return composer._compositions(written, request)

    def accompany(self, melody: Song, **options: Any) -> Composition:
        """The melody, with a piano accompaniment on a new track. See `accompaniments`."""
        return self.accompaniments(melody, 1, **options)[0]

    def accompaniments(
        self,
        melody: "Song | Tune",
        count: int,
        *,
        track: int | str | None = None,
        instruments: Sequence[str] = (),
        **options: Any,
    ) -> list[Composition]:
        """`track` picks the melody from a file of several. `instruments` replace the piano."""
        tune = melody if isinstance(melody, Tune) else Tune.open(_source(melody), track)
        band, (directions, options) = parts_named(instruments), _split(options)
        composer = self._for(tune.song, directions, instruments=band).for_given()
        require(
            composer.writer.arranges or not band,
            "this model accompanies on a piano: use the model band",
        )
        request = composer._request(count, directions, **options)
        return composer._compositions(composer.writer.accompany(tune, band, request), request)

    def infill(self, song: Song, start: float, stop: float, **options: Any) -> Composition:
        """The song, with the notes from the second `start` until `stop` written anew."""
        return self.infills(song, start, stop, 1, **options)[0]

    def infills(
        self,
        song: "Song | Gap",
        start: float,
        stop: float,
        count: int,
        *,
        track: Tracks = None,
        **options: Any,
    ) -> list[Composition]:
        """`track` chooses the parts. A `Gap` saves reading the song again, whatever its span."""
        if not isinstance(song, Gap):
            gap = Gap.open(_source(song), start, stop, track)
        elif (song.start, song.stop) != (start, stop) or track is not None:
            gap = Gap.open(song.file.to_bytes(), start, stop, track)
        else:
            gap = song
        return self.rewrite(gap, count, **options)

    def infill_bars(self, song: Song, first: int, last: int, **options: Any) -> Composition:
        """The song, with these bars written anew. They count from 1. See `arrangements`."""
        return self.arrangements(song, 1, bars=(first, last), **options)[0]

    def add(self, song: Song, instruments: Sequence[str], **options: Any) -> Composition:
        """The song, with a new track for each instrument. See `arrangements`."""
        require(len(instruments), "name an instrument to add, such as bass")
        return self.arrangements(song, 1, add=instruments, **options)[0]

    def arrangements(
        self,
        song: Song,
        count: int,
        *,
        bars: tuple[int, int] | None = None,
        track: Tracks = None,
        add: Sequence[str] = (),
        **options: Any,
    ) -> list[Composition]:
        """Over `bars` or the whole song, rewrite the parts of `track`, and `add` instruments.

        With neither, every part is rewritten.
        """
        require(
            bars or add or track is not None, "choose bars or tracks to rewrite, or parts to add"
        )
        gap = gap_of_bars(_source(song), bars, track, bool(add), _split(options)[0])
        composer = self._for(gap.piece, Directions(), infill_bars=True)
        return composer.rewrite(gap, count, add=add, **options)

    def rewrite(
        self, gap: Gap, count: int, *, add: Sequence[str] = (), **options: Any
    ) -> list[Composition]:
        """A model of tokens with no encoder cannot see past the gap: it goes on from its start."""
        added, (directions, options) = parts_named(add), _split(options)
        composer = self._for(gap.piece, directions, add=added).for_given()
        require(
            composer.writer.arranges or not added, "this model cannot add parts: the model band can"
        )
        composer._check_drums(gap.piece)
        request = composer._request(count, directions, **options)
        return composer._compositions(composer.writer.infill(gap, added, request), request)

    def for_given(self) -> "Composer":
        """Who accompanies and rewrites: this model, except that `piano` hands over to `partner`."""
        return self._other("partner") if self.name == "piano" else self

    def _for(self, piece: Piece | None, directions: Directions, **others: object) -> "Composer":
        if self.name != AUTO:
            return self
        asked = [*directions.asked(), *(name for name, value in others.items() if value)]
        return self._other(model_for(piece, asked))

    def _other(self, name: str) -> "Composer":
        if name not in self._others:
            self._others[name] = self.load(name, self.device, self.engine)
        return self._others[name]

    def session(self, seed: int | None = None, **sampling: float) -> Session:
        """A running cache to feed ids to, and to sample ids from."""
        _check_seed(seed)
        settings = self._sampling(sampling)
        tokenizer = stream_tokenizer(self.config.tokenizer)
        return Session(self.runtime.new_engine(), tokenizer, settings, seed)

    def live(
        self, pause: float = DEFAULT_PAUSE, seed: int | None = None, **sampling: Any
    ) -> Exchange:
        """An exchange, whose `respond` takes a player's notes and yields those of the answers."""
        composer = self._for(None, Directions())
        is_piano = composer.config.tokenizer.name == "performance"
        require(is_piano, "this model cannot answer live: piano and partner can")
        seed = secrets.randbelow(10**6) if seed is None else seed
        return Exchange(composer.session(seed, **sampling), pause, seed, composer.name)

    def log_probs(self, ids: ArrayLike) -> np.ndarray:
        """(len(ids), vocabulary): row t is the distribution of `ids[t]`, given `ids[:t]`."""
        from music_transformer.evaluation.loss import excerpt, log_probs

        tokens = stream_tokenizer(self.config.tokenizer).checked(ids)
        require(tokens.ndim == 1, "log_probs takes one sequence of ids")
        segments = log_probs(cast("MusicTransformer", self.model), excerpt(self.config, tokens))
        nothing = np.empty((0, self.tokenizer.layout.vocabulary), np.float32)
        return np.concatenate([nothing, *(scores.cpu().numpy() for scores, _ in segments)])

    def _request(
        self,
        count: int,
        directions: Directions,
        seed: int | None = None,
        progress: Callable[[float], object] | None = None,
        **sampling: float,
    ) -> Request:
        for name in directions.asked():
            require(
                name in self.writer.follows,
                f"this model cannot be told the {name}: the model band can",
            )
        require(1 <= count <= MAX_VARIATIONS, f"variations must be from 1 to {MAX_VARIATIONS}")
        _check_seed(seed)
        seed = secrets.randbelow(10**6) if seed is None else seed
        return Request(count, seed, self._sampling(sampling), progress, directions)

    def _sampling(self, given: Mapping[str, float]) -> Sampling:
        sampling = Sampling.from_dict({**asdict(self.writer.sampling), **given})
        if given.get("anchor"):
            require(
                self.writer.has_anchor, "the anchor does nothing here: only piano models have one"
            )
            require(sampling.temperature, "the anchor does nothing at temperature 0")
        return sampling

    def _check_drums(self, piece: Piece) -> None:
        if len(piece) and piece.is_drum.all():
            problem = (
                "the primer has only drums, which this model cannot continue: the model band can"
            )
            require(self.writer.has_instruments, problem)

    def _compositions(self, written: Written, request: Request) -> list[Composition]:
        shared = written.join, request.seed, self.name, written.given, written.loop, written.bars
        return [Composition(file.to_bytes(), *shared) for file in written.files]

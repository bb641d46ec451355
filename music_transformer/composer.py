"""The front door of the Python API."""

import secrets
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.checkpoint import Checkpoint
from music_transformer.composition import Composition
from music_transformer.config import Sampling, require, require_choice
from music_transformer.errors import MusicTransformerError
from music_transformer.generation.engine import Engine
from music_transformer.generation.session import Session
from music_transformer.midi.bars import seconds_of_bars
from music_transformer.midi.events import MidiFile
from music_transformer.midi.gap import Gap
from music_transformer.midi.instruments import instrument_named
from music_transformer.midi.parts import last_parts, seats
from music_transformer.midi.piece import Piece
from music_transformer.midi.reading import MAX_SECONDS, MidiSource
from music_transformer.midi.splice import Primer
from music_transformer.midi.tune import Tune
from music_transformer.tokens import make_tokenizer
from music_transformer.tokens.base import Take
from music_transformer.tokens.given_tokenizer import GivenTokenizer

if TYPE_CHECKING:
    from music_transformer.generation.onnx_engine import Graph
    from music_transformer.nn import MusicTransformer

Song: TypeAlias = "MidiSource | Composition"

MAX_VARIATIONS, DEFAULT_SECONDS = 64, 30
ENGINES = ("auto", "onnx", "torch")


def model_for(piece: Piece | None) -> str:
    """The bundled model that suits a primer."""
    return "band" if piece is not None and piece.is_band else "piano"


def _chosen(seed: int | None) -> int:
    return secrets.randbelow(10**6) if seed is None else seed


def _source(song: Song) -> MidiSource:
    return song.data if isinstance(song, Composition) else song


class Composer:
    """A trained model with its tokenizer.

    The engine "onnx" samples on the CPU from an 8-bit copy of the checkpoint, without torch.
    "torch" samples from `model` itself, on `device`. "auto" is the first where it can run.

    The methods that compose all take `seed`, `progress`, and the fields of `Sampling`.
    """

    def __init__(
        self, checkpoint: Checkpoint, device: str = "cpu", engine: str = "auto", name: str = ""
    ) -> None:
        require_choice("the device", device, ("cpu", "cuda"))
        require_choice("the engine", engine, ENGINES)
        require(device == "cpu" or engine != "onnx", "the onnx engine runs on the CPU only")
        self.checkpoint, self.config, self.device = checkpoint, checkpoint.config, device
        self.engine, self.name, self._partner = engine, name, self
        self.tokenizer = make_tokenizer(self.config.tokenizer)

    @classmethod
    def load(cls, name: str | Path = "piano", device: str = "cpu", engine: str = "auto") -> Self:
        """`name` is a bundled model or a run's folder."""
        shown = f"./{name}" if isinstance(name, Path) and str(name) == "piano" else str(name)
        return cls(Checkpoint.load(name), device, engine, shown)

    @cached_property
    def model(self) -> "MusicTransformer":
        from music_transformer.hardware import choose_device

        return self.checkpoint.build().to(choose_device(self.device))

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
        seed: int | None = None,
        **options: Any,
    ) -> list[Composition]:
        """Several continuations in one batch, of `seconds` or `bars`, or else of 30 seconds."""
        require(seconds is None or bars is None, "give the length in seconds or in bars, not both")
        require(bars is None or 1 <= bars <= 10**6, f"bars must be from 1 to a million, not {bars}")
        seed, voices = _chosen(seed), self.tokenizer.voices
        if primer is None:
            require(primer_seconds is None, "there is no primer to cut")
            sample = lambda tokens: self.session(seed).sample(tokens)  # noqa: E731
            primer = Primer.blank(*self.tokenizer.opening(sample))
        elif not isinstance(primer, Primer):
            primer = Primer.open(_source(primer), primer_seconds)
        piece, join = primer.piece, primer.join
        self._check_drums(piece)
        if seconds is None:
            seconds = DEFAULT_SECONDS if bars is None else seconds_of_bars(piece, join, bars)
        require(seconds > 0, f"seconds must be more than 0, not {seconds:g}")
        hours = MAX_SECONDS // 3600
        require(join + seconds <= MAX_SECONDS, f"too long: the limit is {hours} hours in all")
        names = instruments.split(",") if isinstance(instruments, str) else instruments
        chosen = sorted(set(map(instrument_named, names)))
        require(voices is None or not chosen, "this model has no instruments: band has")
        if chosen:  # refused now, if they will not fit
            seats(primer.file, last_parts(piece), chosen, 0)
        take = self.tokenizer.take(piece, join, seconds, chosen)
        into = partial(primer.continued, until=join + seconds, voices=voices)
        return self._compose(take, into, piece, join, count, seed, **options)

    def accompany(self, melody: Song, **options: Any) -> Composition:
        """The melody, with a piano accompaniment on a new track. See `accompaniments`."""
        return self.accompaniments(melody, 1, **options)[0]

    def accompaniments(
        self, melody: "Song | Tune", count: int, *, track: int | str | None = None, **options: Any
    ) -> list[Composition]:
        """`track` picks the melody from a file of several, by name or by number from 1."""
        tune = melody if isinstance(melody, Tune) else Tune.open(_source(melody), track)
        composer = self.for_given()
        if not isinstance(tokenizer := composer.tokenizer, GivenTokenizer):
            raise MusicTransformerError("this model cannot accompany: train one --from partner")
        take = tokenizer.accompanying(tune.piece.pitched())
        return composer._compose(take, tune.accompanied, tune.piece, take.join, count, **options)

    def infill(self, song: Song, start: float, stop: float, **options: Any) -> Composition:
        """The song, with the notes from the second `start` until `stop` written anew."""
        return self.infills(song, start, stop, 1, **options)[0]

    def infills(
        self, song: "Song | Gap", start: float, stop: float, count: int, **options: Any
    ) -> list[Composition]:
        """A model without an encoder cannot see past the span, and goes on from its start."""
        gap = song if isinstance(song, Gap) else Gap.open(_source(song), start, stop)
        composer = self.for_given()
        composer._check_drums(gap.piece)
        if isinstance(tokenizer := composer.tokenizer, GivenTokenizer):
            take: Take = tokenizer.filling(gap.before, start, stop, gap.after)
        else:
            playing = gap.instruments or list(last_parts(gap.before or gap.piece))
            take = tokenizer.take(gap.before, start, stop - start, playing)
        into, kept = partial(gap.filled, voices=tokenizer.voices), gap.kept(bool(tokenizer.voices))
        return composer._compose(take, into, kept, start, count, **options)

    def for_given(self) -> "Composer":
        """Who accompanies and rewrites: this model, except that `piano` hands over to `partner`."""
        if self.name == "piano" and self._partner is self:
            self._partner = self.load("partner", self.device, self.engine)
        return self._partner

    def _check_drums(self, piece: Piece) -> None:
        heard = self.tokenizer.voices is None or not len(piece) or not piece.is_drum.all()
        require(heard, "the primer has only drums, which this model cannot continue: band can")

    def _compose(
        self,
        take: Take,
        into: Callable[[Piece], MidiFile],
        given: Piece,
        join: float,
        count: int,
        seed: int | None = None,
        progress: Callable[[float], object] | None = None,
        **sampling: float,
    ) -> list[Composition]:
        require(1 <= count <= MAX_VARIATIONS, f"variations must be from 1 to {MAX_VARIATIONS}")
        rows = self.session(seed := _chosen(seed), **sampling).write(take, count, progress)
        files = (into(take.notes(ids)).to_bytes() for ids in rows)
        return [Composition(data, join, seed, self.name, given) for data in files]

    def session(self, seed: int | None = None, **sampling: float) -> Session:
        require(seed is None or seed >= 0, f"the seed must be 0 or more, not {seed}")
        settings = Sampling.from_dict({"temperature": self.tokenizer.temperature} | sampling)
        return Session(self._new_engine(), self.tokenizer, settings, seed)

    def log_probs(self, ids: ArrayLike) -> np.ndarray:
        """(len(ids), vocabulary): row t is the distribution of `ids[t]`, given `ids[:t]`."""
        from music_transformer.evaluation.loss import excerpt, log_probs

        tokens = self.tokenizer.checked(ids)
        require(tokens.ndim == 1, "log_probs takes one sequence of ids")
        rows = [
            part.cpu().numpy() for part, _ in log_probs(self.model, excerpt(self.config, tokens))
        ]
        return np.concatenate(rows or [np.empty((0, self.tokenizer.layout.vocabulary), np.float32)])

    @cached_property
    def _graph(self) -> "Graph | None":
        if self.engine == "torch" or self.device != "cpu":
            return None
        if self.config.model.width // self.config.model.heads % 8:
            require(
                self.engine == "auto", "the onnx engine needs heads of a multiple of 8 channels"
            )
            return None
        try:
            from music_transformer.generation.onnx_engine import Graph

            return Graph(self.checkpoint)
        except MusicTransformerError:
            raise
        except Exception as error:  # it rests on an exporter that PyTorch means to retire
            cause = f"the onnx engine cannot start: {str(error).partition(chr(10))[0]}"
            require(self.engine == "auto", cause)
            warnings.warn(f"{cause}; sampling with torch, which is slower", stacklevel=2)
            return None

    def _new_engine(self) -> Engine:
        if self._graph is not None:
            return self._graph.engine()
        from music_transformer.generation.torch_engine import TorchEngine

        return TorchEngine(self.model)

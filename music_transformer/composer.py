"""The front door of the Python API."""

import io
import os
import secrets
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.checkpoint import Checkpoint
from music_transformer.config import Sampling, require, require_choice
from music_transformer.errors import MusicTransformerError
from music_transformer.generation.engine import Engine
from music_transformer.generation.session import Session
from music_transformer.midi.piece import Piece
from music_transformer.midi.reading import MAX_SECONDS, MidiSource, read_midi
from music_transformer.midi.splice import Primer
from music_transformer.storage import write_atomically
from music_transformer.tokens import make_tokenizer

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pretty_midi import PrettyMIDI

    from music_transformer.generation.onnx_engine import Graph
    from music_transformer.nn import MusicTransformer

MAX_VARIATIONS = 64
ENGINES = ("auto", "onnx", "torch")


@dataclass(frozen=True)
class Composition:
    """A MIDI file: the primer, and new music from the second `join`."""

    data: bytes
    join: float
    seed: int

    def write(self, path: str | os.PathLike[str]) -> None:
        write_atomically(Path(path), self.data)

    @cached_property
    def piece(self) -> Piece:
        return read_midi(self.data)

    def to_pretty_midi(self) -> "PrettyMIDI":
        from pretty_midi import PrettyMIDI

        return PrettyMIDI(io.BytesIO(self.data))

    def plot(self) -> "Figure":
        from music_transformer.midi.plot import piano_roll

        return piano_roll(self.piece, self.join)


class Composer:
    """A trained model with its tokenizer.

    The engine "onnx" samples on the CPU from an 8-bit copy of the checkpoint, without torch.
    "torch" samples from `model` itself, on `device`. "auto" is the first where it can run.
    """

    def __init__(self, checkpoint: Checkpoint, device: str = "cpu", engine: str = "auto") -> None:
        require_choice("the device", device, ("cpu", "cuda"))
        require_choice("the engine", engine, ENGINES)
        require(device == "cpu" or engine != "onnx", "the onnx engine runs on the CPU only")
        self.checkpoint, self.config, self.device = checkpoint, checkpoint.config, device
        self.engine = engine
        self.tokenizer = make_tokenizer(self.config.tokenizer)

    @classmethod
    def load(cls, name: str | Path = "piano", device: str = "cpu", engine: str = "auto") -> Self:
        """`name` is a bundled model or a run's folder."""
        return cls(Checkpoint.load(name), device, engine)

    @cached_property
    def model(self) -> "MusicTransformer":
        from music_transformer.hardware import choose_device

        return self.checkpoint.build().to(choose_device(self.device))

    def continue_(
        self, primer: "MidiSource | Composition | None" = None, seconds: float = 30, **options: Any
    ) -> Composition:
        """The primer, going on for `seconds`. With None, new music alone. See `variations`."""
        return self.variations(primer, 1, seconds, **options)[0]

    def variations(
        self,
        primer: "MidiSource | Composition | Primer | None",
        count: int,
        seconds: float = 30,
        *,
        primer_seconds: float | None = None,
        seed: int | None = None,
        progress: Callable[[float], object] | None = None,
        **sampling: float,
    ) -> list[Composition]:
        """Several continuations in one batch. `sampling` takes the fields of `Sampling`."""
        require(1 <= count <= MAX_VARIATIONS, f"variations must be from 1 to {MAX_VARIATIONS}")
        require(seconds > 0, f"seconds must be more than 0, not {seconds:g}")
        if primer is None:
            require(primer_seconds is None, "there is no primer to cut")
            primer = Primer.blank()
        elif not isinstance(primer, Primer):
            source = primer.data if isinstance(primer, Composition) else primer
            primer = Primer.open(source, primer_seconds)
        until = primer.join + seconds
        require(until <= MAX_SECONDS, f"too long: the limit is {MAX_SECONDS // 3600} hours in all")
        seed = secrets.randbelow(10**6) if seed is None else seed
        take = self.tokenizer.take(primer.piece, primer.join, seconds)
        rows = self.session(seed, **sampling).write(take, count, progress)
        files = (primer.continued(take.notes(ids), until, self.tokenizer.voices) for ids in rows)
        return [Composition(file.to_bytes(), primer.join, seed) for file in files]

    def session(self, seed: int | None = None, **sampling: float) -> Session:
        require(seed is None or seed >= 0, f"the seed must be 0 or more, not {seed}")
        settings = Sampling.from_dict(sampling)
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

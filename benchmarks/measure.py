"""What the benchmarks share: the shapes, the clock and a row of the table."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import torch

from music_transformer.config import Config, ModelConfig, TokenizerConfig, TrainingConfig
from music_transformer.nn import MusicTransformer
from music_transformer.tokens import stream_tokenizer

WIDTHS = (256, 512)


@dataclass(frozen=True)
class Sources:
    """The user's own copies. A part leaves out the rows that need one which is missing."""

    maestro: Path | None = None
    lakh: Path | None = None
    reference: Path | None = None


@dataclass(frozen=True)
class Row:
    what: str
    ours: float
    peer: float
    unit: str

    def __str__(self) -> str:
        figures = f"{self.ours:,.0f} | {self.peer:,.0f} | {self.unit} | {self.ours / self.peer:.2f}"
        return f"| {self.what} | {figures} |"


HEADER = "| What | Ours | Against | Unit | Ratio |\n|---|--:|--:|---|--:|"


def show(part: Callable[[Sources], Iterable[Row]], sources: Sources) -> None:
    for row in part(sources):
        print(row, flush=True)


def shape(width: int, window: int, note_state: bool = True, echo: bool = False) -> Config:
    """Six layers, heads of 64, and batches of 4,096 tokens."""
    model = ModelConfig(6, width, width // 64, 4 * width, window=window, note_state=note_state)
    training = TrainingConfig(segment=window, batch_size=max(4096 // window, 1))
    return Config(model, TokenizerConfig(echo=echo), training=training)


def random_model(config: Config) -> MusicTransformer:
    torch.manual_seed(0)
    model = MusicTransformer(config.model, stream_tokenizer(config.tokenizer).layout)
    for parameter in model.parameters():
        parameter.data += 0.01 * torch.randn_like(parameter)
    return model


def seconds(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - began


def race(
    *jobs: Callable[[], object],
    rounds: int,
    warm: int = 1,
    summary: Callable[[Sequence[float]], float] = median,
) -> list[float]:
    """Each job's seconds. They take turns, so that a busy machine slows them alike."""
    times = [[seconds(job) for job in jobs] for _ in range(warm + rounds)]
    return [summary(column) for column in zip(*times[warm:], strict=True)]

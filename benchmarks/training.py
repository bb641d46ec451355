"""A training step's time and memory against the dense skew, and what the loop adds to it."""

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import torch

from benchmarks.dense_skew import dense_skew
from benchmarks.measure import WIDTHS, Row, race, random_model, shape
from music_transformer.config import Config, DataConfig, TokenizerConfig
from music_transformer.datasets.batches import Batches
from music_transformer.datasets.packing import open_corpus
from music_transformer.hardware import autocast, choose_precision, fast_fp32, keep_freed_memory
from music_transformer.training.loader import load_batches
from music_transformer.training.ranks import Ranks
from music_transformer.training.trainer import Trainer

CPU = torch.device("cpu")


def bare_step(
    width: int,
    batch: int,
    length: int,
    precision: str,
    kernel: Callable[..., torch.Tensor] | None = None,
    device: torch.device = CPU,
) -> Callable[[], None]:
    """Forward and backward, with every earlier token in the window and no note state."""
    keep_freed_memory()
    model = random_model(shape(width, length, note_state=False)).to(device)
    for attention in model.stack.attentions():
        attention.kernel = kernel or attention.kernel
    ids = torch.randint(388, (batch, length + 1), device=device)

    def step() -> None:
        model.zero_grad()
        with fast_fp32():
            with autocast(device, choose_precision(precision, device)):
                loss = model.loss({"ids": ids[:, :-1], "targets": ids[:, 1:]})
            loss.backward()

    return step


def steps(_: Path | None) -> Iterator[Row]:
    for width in WIDTHS:
        for batch, length in ((2, 2048), (8, 512)):
            for precision in ("bf16", "fp32"):
                jobs = (bare_step(width, batch, length, precision, k) for k in (None, dense_skew))
                ours, peer = race(*jobs, rounds=5 if width == WIDTHS[0] else 3)
                what = f"Step, width {width}, {batch} × {length}, {precision}; dense skew"
                yield Row(what, batch * length / ours, batch * length / peer, "tokens/s")


def _peak_megabytes(width: int, batch: int, length: int, dense: bool) -> float:
    step = bare_step(width, batch, length, "bf16", dense_skew if dense else None)
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        step()
    changes = [e for e in profile.kineto_results.events() if e.name() == "[memory]"]  # type: ignore[union-attr]
    changes.sort(key=lambda event: event.start_ns())
    return torch.tensor([event.nbytes() for event in changes]).cumsum(0).max().item() / 1e6


def memory(_: Path | None) -> Iterator[Row]:
    """The peak of live tensors during a step in bf16, gradients included."""

    def peak(*arguments: int) -> float:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # it gives its memory back
            return pool.submit(_peak_megabytes, *arguments).result()  # type: ignore[arg-type]

    for width in WIDTHS:
        what = f"Memory, width {width}, 2 × 2048; dense skew"
        yield Row(what, peak(width, 2, 2048, False), peak(width, 2, 2048, True), "MB")
    half = peak(WIDTHS[0], 1, 2048, False)
    for length in (4096, 8192, 16384):
        whole = peak(WIDTHS[0], 1, length, False)
        yield Row(f"Memory, width {WIDTHS[0]}, 1 × {length}; half the length", whole, half, "MB")
        half = whole


def loop(maestro: Path | None) -> Iterator[Row]:
    corpus = open_corpus(DataConfig("maestro" if maestro else "bach"), TokenizerConfig(), maestro)

    def stepper(config: Config) -> Callable[[], object]:
        trainer = Trainer(config, CPU, Ranks())
        source = load_batches(Batches(config, corpus, corpus.split(0)[0], [0]), CPU)
        return lambda: trainer.step([next(source)], 0.1)

    for width in WIDTHS:
        for length in (2048, 512):
            jobs = [stepper(shape(width, length, echo=echo)) for echo in (False, True)]
            jobs.append(bare_step(width, 4096 // length, length, "auto"))
            plain, echoing, bare = race(*jobs, rounds=11 if length == 2048 else 21, warm=2)
            what = f"Training loop, width {width}, {4096 // length} × {length}"
            yield Row(f"{what}; bare step", 4096 / plain, 4096 / bare, "tokens/s")
            yield Row(f"{what}, with echoes; bare step", 4096 / echoing, 4096 / bare, "tokens/s")

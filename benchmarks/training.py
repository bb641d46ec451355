"""A training step's time and memory against the dense skew, and what the loop adds to it."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch

from benchmarks.dense_skew import PublishedLayer, dense_skew
from benchmarks.measure import WIDTHS, Row, Sources, race, random_model, shape
from music_transformer.cli.settings import read_config
from music_transformer.config import Config, DataConfig, TokenizerConfig
from music_transformer.datasets.batches import Batches
from music_transformer.datasets.packing import open_corpus
from music_transformer.hardware import autocast, choose_precision, fast_fp32, keep_freed_memory
from music_transformer.training.loader import load_batches, travelling
from music_transformer.training.ranks import Ranks
from music_transformer.training.schemes import new_batches
from music_transformer.training.trainer import Trainer

CPU = torch.device("cpu")
_STEP_SHAPES = (256, 2, 2048), (512, 2, 2048), (256, 8, 512)  # width, rows and length
_WANTED_OF_A_CORE = 2_000_000 / 12  # tokens a second


def bare_step(
    width: int,
    batch: int,
    length: int,
    precision: str,
    kernel: Callable[..., torch.Tensor] | None = None,
    device: torch.device = CPU,
    reference: Path | None = None,
) -> Callable[[], None]:
    """Forward and backward, with every earlier token in the window and no note state."""
    if "MALLOC_TRIM_THRESHOLD_" not in os.environ:
        keep_freed_memory()
    model = random_model(shape(width, length, note_state=False)).to(device)
    for attention in model.stack.attentions():
        attention.kernel = kernel or attention.kernel
    for block in model.stack.blocks if reference else ():
        block.attention = PublishedLayer(reference, width, length)  # type: ignore[arg-type]
    ids = torch.randint(388, (batch, length + 1), device=device)

    def step() -> None:
        model.zero_grad()
        with fast_fp32():
            with autocast(device, choose_precision(precision, device)):
                loss = model.loss({"ids": ids[:, :-1], "targets": ids[:, 1:]})
            loss.backward()

    return step


def steps(sources: Sources) -> Iterator[Row]:
    """`__main__` runs this with an allocator that keeps all memory, so no side has page faults."""
    for (width, batch, length), precision in product(_STEP_SHAPES, ("bf16", "fp32")):
        step = partial(bare_step, width, batch, length, precision)
        peers = {"dense skew": step(kernel=dense_skew)}
        if sources.reference:
            peers["the published layer"] = step(reference=sources.reference)
        # The best round of each, since a heap that is still growing has page faults too.
        ours, *others = race(step(), *peers.values(), rounds=4, summary=min)
        for name, time in zip(peers, others, strict=True):
            what = f"Step, width {width}, {batch} × {length}, {precision}; {name}"
            yield Row(what, batch * length / ours, batch * length / time, "tokens/s")


def faults(_: Sources) -> Iterator[Row]:
    """With training's own allocator, which hands the dense skew's matrices back to the system."""
    jobs = (bare_step(WIDTHS[0], 2, 2048, "bf16", kernel) for kernel in (None, dense_skew))
    ours, peer = race(*jobs, rounds=3)
    what = f"Step, width {WIDTHS[0]}, 2 × 2048, bf16; dense skew with its page faults"
    yield Row(what, 4096 / ours, 4096 / peer, "tokens/s")


def _peak_megabytes(width: int, batch: int, length: int, **attention: Any) -> float:
    step = bare_step(width, batch, length, "bf16", **attention)
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        step()
    changes = [e for e in profile.kineto_results.events() if e.name() == "[memory]"]  # type: ignore[union-attr]
    changes.sort(key=lambda event: event.start_ns())
    return torch.tensor([event.nbytes() for event in changes]).cumsum(0).max().item() / 1e6


def memory(sources: Sources) -> Iterator[Row]:
    """The peak of live tensors during a step in bf16, gradients included."""

    def peak(batch: int, length: int, **attention: Any) -> float:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # it gives its memory back
            return pool.submit(_peak_megabytes, WIDTHS[0], batch, length, **attention).result()

    ours, what = peak(2, 2048), f"Memory, width {WIDTHS[0]}"
    yield Row(f"{what}, 2 × 2048; dense skew", ours, peak(2, 2048, kernel=dense_skew), "MB")
    if sources.reference:
        published = peak(2, 2048, reference=sources.reference)
        yield Row(f"{what}, 2 × 2048; the published layer", ours, published, "MB")
    yield Row(f"{what}, 1 × 8192; half the length", peak(1, 8192), peak(1, 4096), "MB")


def loop(sources: Sources) -> Iterator[Row]:
    maestro = sources.maestro
    corpus = open_corpus(DataConfig("maestro" if maestro else "bach"), TokenizerConfig(), maestro)

    def stepper(config: Config) -> Callable[[], object]:
        trainer = Trainer(config, CPU, Ranks())
        source = load_batches(Batches(config, corpus, corpus.split(0)[0], [0]), CPU)
        return lambda: trainer.step([next(source)], 0.1)

    for width, batch, length in _STEP_SHAPES:
        jobs = stepper(shape(width, length, echo=True)), bare_step(width, batch, length, "auto")
        whole, bare = race(*jobs, rounds=7, warm=2)
        what = f"Training loop with echoes, width {width}, {batch} × {length}; bare step"
        yield Row(what, batch * length / whole, batch * length / bare, "tokens/s")


def feeding(sources: Sources) -> Iterator[Row]:
    """What one worker prepares for a GPU's presets, and how much of it travels to the device."""
    keep_freed_memory()
    for preset, data, folder in (
        ("small_gpu", "maestro", sources.maestro),
        ("band_gpu", "folder", sources.lakh),
    ):
        if folder is None:
            continue
        config = read_config([f"model={preset}", f"data={data}"])
        corpus = open_corpus(config.data, config.tokenizer, folder)
        batches = new_batches(config, corpus, corpus.split(0)[0], [0])
        tokens, made = config.training.batch_size * config.training.segment, travelling(batches)
        (time,) = race(partial(next, made), rounds=7)
        yield Row(f"One worker, {preset}; wanted", tokens / time, _WANTED_OF_A_CORE, "tokens/s")
        sizes = (
            sum(array.nbytes for array in batch.values()) / tokens
            for batch in (next(made), next(load_batches(batches, CPU)))
        )
        yield Row(f"Sent, {preset}; on the device", next(sizes), next(sizes), "bytes/token")

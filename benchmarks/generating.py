"""Sampling against GPT-2's `generate`, and the whole command against the music's length."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from time import perf_counter

import numpy as np
import psutil
import torch

from benchmarks.measure import WIDTHS, Row, Sources, race, random_model, seconds, shape
from music_transformer import Composer, read_midi
from music_transformer.checkpoint import Checkpoint
from music_transformer.config import ModelConfig
from music_transformer.midi.splice import Primer
from music_transformer.tokens.repeats import HORIZON

ROOT = Path(__file__).parents[1]
PRIMER = ROOT / "data" / "primer.mid"
NEW_TOKENS = 128


def _gpt2_seconds(model_config: ModelConfig, rows: int, device: str) -> Callable[[], float]:
    """A timer of NEW_TOKENS that end at the window's length. The prefill is not counted."""
    from transformers import GPT2Config, GPT2LMHeadModel, StoppingCriteriaList

    window, layers, heads = model_config.window, model_config.layers, model_config.heads
    sizes = {
        "n_positions": window,
        "n_embd": model_config.width,
        "n_layer": layers,
        "n_head": heads,
    }
    config = GPT2Config(vocab_size=390, bos_token_id=None, eos_token_id=None, **sizes)  # type: ignore[arg-type]
    model = GPT2LMHeadModel(config).to(device).eval()  # type: ignore[arg-type]
    prompt = torch.randint(388, (rows, window - NEW_TOKENS - 1), device=device)

    def timed() -> float:
        stamps: list[float] = []

        def stamp(ids: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
            stamps.append(perf_counter())
            return ids.new_zeros(rows, dtype=torch.bool)

        model.generate(  # type: ignore[misc]
            prompt,
            attention_mask=torch.ones_like(prompt),
            max_new_tokens=NEW_TOKENS + 1,
            do_sample=True,
            top_k=0,
            top_p=0.98,
            pad_token_id=0,
            stopping_criteria=StoppingCriteriaList([stamp]),
        )
        return stamps[-1] - stamps[0]

    return timed


def _sampling_timers(device: str) -> Iterator[tuple[str, int, list[Callable[[], float]]]]:
    """Each case's name, its rows, and the timers of ours and of GPT-2."""
    checkpoints = {"piano": Checkpoint.load("piano")}
    for width in WIDTHS:
        config = shape(width, 1024, echo=True)
        checkpoints[f"width {width}, window 1024"] = Checkpoint.of(random_model(config), config)
    for name, checkpoint in checkpoints.items():
        session, model = Composer(checkpoint, device).session(seed=0), checkpoint.config.model
        session.sample(model.window)
        for rows in (1, 8):
            ours = partial(seconds, partial(session.fork(rows).sample, NEW_TOKENS))
            yield (
                f"Sampling, {name}, batch {rows}",
                rows,
                [ours, _gpt2_seconds(model, rows, device)],
            )


def sampling(_: Sources, device: str = "cpu", rounds: int = 7) -> Iterator[Row]:
    """Every round goes through all the cases, so that a busy minute does not fall on one."""
    cases = list(_sampling_timers(device))
    times = [[[timer() for timer in timers] for *_, timers in cases] for _ in range(rounds)]
    for (what, rows, _timers), medians in zip(cases, np.median(times, axis=0), strict=True):
        ours, peer = rows * NEW_TOKENS / medians
        yield Row(f"{what}; GPT-2", ours, peer, "tokens/s")


def run_generate(cache: Path | str, **options: object) -> None:
    line = [sys.executable, str(ROOT / "scripts" / "generate.py")]
    line += [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    environment = os.environ | {"MUSIC_TRANSFORMER_CACHE": str(cache)}
    subprocess.run(line, check=True, capture_output=True, env=environment)


def command(_: Sources) -> Iterator[Row]:
    """With `piano`. Each timing has a seed of its own, since some music is denser."""
    run_piano = partial(run_generate, checkpoint="piano")
    with TemporaryDirectory() as folder:
        seeds, hour = iter(range(100)), Path(folder, "hour.mid")

        def generate(primer: Path, length: int, out: Path = Path(folder, "out.mid")) -> None:
            run_piano(folder, primer=primer, seconds=length, seed=next(seeds), out=out)

        def with_an_empty_cache() -> None:
            cache = Path(mkdtemp(dir=folder))
            run_piano(cache, primer=PRIMER, seconds=60, seed=next(seeds), out=cache / "out.mid")

        (first,) = race(with_an_empty_cache, rounds=5, warm=0)
        yield Row("60 s of music; generate.py, the very first run", 60_000, first * 1000, "ms")
        generate(PRIMER, 1)  # so that no later timing includes the export
        long = seconds(partial(generate, PRIMER, 3600, hour))
        short, late = race(
            partial(generate, PRIMER, 60), partial(generate, hour, 60), rounds=7, warm=0
        )
        yield Row("60 s of music; generate.py", 60_000, short * 1000, "ms")
        yield Row("60 s of music; generate.py, an hour of primer", 60_000, late * 1000, "ms")
        yield Row("An hour of music; generate.py", 3600, long, "s")
        notes = read_midi(hour)[-HORIZON:]  # all that can affect what comes next
        notes, tail = notes.retimed(shift=-notes.start[0]), Path(folder, "tail.mid")
        tail.write_bytes(Primer.blank().continued(notes, notes.duration).to_bytes())
        whole, part = race(partial(generate, hour, 1), partial(generate, tail, 1), rounds=7)
        yield Row("1 s after an hour of primer; after its tail", whole * 1000, part * 1000, "ms")


def endurance(_: Sources) -> Iterator[Row]:
    """An hour of piano is about 130,000 tokens. A fresh session sets the pace for a tired one."""
    composer = Composer.load("piano")
    fresh, tired = composer.session(seed=0), composer.session(seed=1)
    fresh.feed(composer.tokenizer.encode(read_midi(PRIMER)))
    tired.sample(2000)
    before = psutil.Process().memory_info().rss / 1e6
    tired.sample(128_000)
    after = psutil.Process().memory_info().rss / 1e6
    yield Row("The process after 130,000 tokens; after 2,000", after, before, "MB")
    late, early = race(partial(tired.sample, 500), partial(fresh.sample, 500), rounds=7)
    yield Row("Sampling after 130,000 tokens; at the start", 500 / late, 500 / early, "tokens/s")

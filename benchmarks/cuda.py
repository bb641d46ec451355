"""All that needs a GPU, tests and then benchmarks: `python -m benchmarks.cuda`."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention

from benchmarks.dense_skew import dense_skew, future, skewed_scores
from benchmarks.generating import ROOT, sampling
from benchmarks.measure import HEADER, WIDTHS, Row, Sources, race
from benchmarks.training import bare_step
from music_transformer.nn.kernels.blocked import blocked_attention
from music_transformer.nn.kernels.fused import fused_attention
from music_transformer.nn.mask import AttentionMask

Kernel = Callable[..., Tensor]


def sdpa(q: Tensor, k: Tensor, v: Tensor, mask: AttentionMask, table: Tensor) -> Tensor:
    bias = skewed_scores(q, table).masked_fill(future(q.shape[2], q.device), -torch.inf)
    return scaled_dot_product_attention(q, k, v, bias, scale=1)


def flex(length: int, device: torch.device) -> Kernel:
    causal = create_block_mask(lambda b, h, i, j: i >= j, None, None, length, length, device)
    compiled = torch.compile(flex_attention)

    def attend(q: Tensor, k: Tensor, v: Tensor, mask: AttentionMask, table: Tensor) -> Tensor:
        by_distance = q @ table[..., :-1].mT + table[:, None, :, -1]

        def relative(score: Tensor, b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
            return score + by_distance[b, h, i, (length - 1 - i + j).clamp(max=length - 1)]

        return compiled(q, k, v, relative, causal, scale=1)  # type: ignore[return-value]

    return attend


def _repeat(kernel: Kernel, q: Tensor, k: Tensor, v: Tensor, table: Tensor) -> None:
    for _ in range(10):
        out = kernel(q, k, v, AttentionMask(q.shape[2] - 1), table)
        torch.autograd.grad(out, (q, k, v, table), out)


def rows(device: torch.device, batch: int = 8, length: int = 2048) -> Iterator[Row]:
    tokens = batch * length
    shapes = [(batch, 8, length, 64)] * 3 + [(8, length, 65)]
    inputs = [(torch.randn(s, device=device) / 3).bfloat16().requires_grad_() for s in shapes]

    def against(name: str, peer: Kernel) -> Row:
        jobs = (partial(_repeat, kernel, *inputs) for kernel in (fused_attention, peer))  # type: ignore[arg-type]
        fused, other = (10 * tokens / time for time in race(*jobs, rounds=3))
        what = f"Fused kernel, both passes, {batch} × {length}; {name}"
        return Row(what, fused, other, "tokens/s")

    yield against("dense skew", dense_skew)
    yield against("blocked path", blocked_attention)
    yield against("SDPA with a skewed bias", sdpa)
    for width in WIDTHS:
        kernels = dense_skew, blocked_attention, fused_attention
        steps = (bare_step(width, batch, length, "auto", kernel, device) for kernel in kernels)
        dense, *ours = (tokens / time for time in race(*steps, rounds=5))
        for name, speed in zip(("blocked", "fused"), ours, strict=True):
            yield Row(f"Step, width {width}, {name}; dense skew", speed, dense, "tokens/s")
    if find_spec("transformers"):
        yield from sampling(Sources(), device.type, rounds=3)
    yield against("FlexAttention", flex(length, device))  # last, since compiling it is slow


def main() -> int:
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA device here")
    tests = [sys.executable, "-m", "pytest", "-q", "-n0", "-k", "cuda or (fused and not sm_80)"]
    status = subprocess.run(tests, cwd=ROOT).returncode
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n\n{HEADER}")
    for row in rows(torch.device("cuda")):
        print(row, flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())

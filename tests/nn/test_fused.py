"""On a GPU where there is one, and otherwise under Triton's interpreter."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from making import ROOT, shaken
from numpy.lib import NumpyVersion
from torch.testing import assert_close

from music_transformer.nn import RelativeGlobalAttention
from music_transformer.nn.kernels.blocked import blocked_attention
from music_transformer.nn.mask import AttentionMask

triton = pytest.importorskip("triton")

from music_transformer.nn.kernels.fused import fused_attention  # noqa: E402

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


needs_a_working_triton = pytest.mark.skipif(
    DEVICE == "cpu"
    and triton.__version__.startswith("3.6")
    and NumpyVersion(np.__version__) >= "2.4.0",
    reason="Triton 3.6's interpreter cannot run a loop under NumPy 2.4",
)


def compare(queries, keys, size, behind, ahead, bias, lookback, dtype, tolerance):
    shapes = [(2, 2, length, size) for length in (queries, keys, keys)]
    shapes.append((2, behind + ahead + 1, size + bias))
    inputs = [(torch.randn(s, device=DEVICE) * size**-0.25).to(dtype) for s in shapes]
    limit = torch.randint(behind + 5, (2, queries), device=DEVICE) if lookback else None
    mask, direction, results = AttentionMask(behind, ahead, limit), torch.randn_like(inputs[0]), []
    for attend, precision in ((fused_attention, dtype), (blocked_attention, torch.double)):
        q, k, v, table = leaves = [t.to(precision).requires_grad_() for t in inputs]
        out = attend(q, k, v, mask, table)
        gradients = torch.autograd.grad(out, leaves, direction.to(precision))
        results.append([t.double() for t in (out, *gradients)])
    for found, wanted in zip(*results, strict=True):
        assert_close(found, wanted, atol=tolerance * wanted.abs().max().item(), rtol=0)


@needs_a_working_triton
def test_a_layer_with_the_fused_kernel_equals_its_plain_formula():
    layer = shaken(RelativeGlobalAttention(h=1, d=16, max_seq=30)).to(DEVICE)
    layer.kernel = fused_attention
    x = torch.randn(1, 70, 16, device=DEVICE)
    fused, plain = (layer(x, need_weights=wanted)[0] for wanted in (False, True))
    assert_close(fused, plain, atol=1e-4, rtol=0)
    gradients = (torch.autograd.grad(y.square().mean(), layer.parameters()) for y in (fused, plain))
    assert_close(*gradients, atol=1e-5, rtol=0)


@needs_a_working_triton
@pytest.mark.parametrize(
    "case",
    [
        (130, 130, 16, 200, 0, True, False),  # causal, shorter than the window
        (150, 150, 16, 40, 0, False, False),  # a sliding window, with no bias
        (70, 121, 24, 51, 0, True, True),  # memory, resets and an odd head size
        (100, 100, 16, 70, 70, True, False),  # bidirectional
        (1, 90, 64, 80, 0, True, False),
    ],
    ids=str,
)
def test_output_and_gradients_equal_the_blocked_path(case):
    compare(*case, torch.float32, 1e-4)


@needs_a_working_triton
def test_fp16_is_close():
    compare(100, 100, 64, 127, 0, True, True, torch.float16, 1e-2)


@pytest.mark.cuda
@pytest.mark.parametrize("size", [32, 64, 128])
def test_bf16_is_close_at_full_length(size):
    compare(2048, 2048, size, 2047, 0, True, False, torch.bfloat16, 4e-2)


def test_the_kernels_compile_for_sm_80_and_sm_90(tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "benchmarks.compile_kernels"]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    lines = [line.split() for line in done.stdout.splitlines()]
    room = {"sm_80": 99 * 1024, "sm_90": 227 * 1024}  # the first is a consumer card's
    assert len(lines) == 8 and all(int(shared) <= room[card] for card, _, shared, *_ in lines)

"""Choosing a device, and the precision and settings that are fast on it."""

import ctypes
import platform
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache

import torch

from music_transformer.config import require, require_choice

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(name: str) -> torch.device:
    require_choice("the device", name, ("auto", "cpu", "cuda"))
    cuda = name != "cpu" and torch.cuda.is_available()
    require(cuda or name != "cuda", "the device is cuda, but PyTorch finds no CUDA device here")
    return torch.device("cuda" if cuda else "cpu")


def choose_precision(name: str, device: torch.device) -> torch.dtype:
    """bf16 where the hardware has it, since emulating it is many times slower than fp32."""
    if name != "auto":
        return _DTYPES[name]
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    features = torch.cpu.get_capabilities()
    native = features.get("avx512_bf16", False) or features.get("amx_bf16", False)
    return torch.bfloat16 if native else torch.float32


def autocast(device: torch.device, precision: torch.dtype) -> torch.autocast:
    reduced = precision != torch.float32
    return torch.autocast(device.type, precision if reduced else None, enabled=reduced)


def keep_freed_memory() -> None:
    """Stop glibc from handing a step's memory back, only to fault it in again for the next.

    Blocks of 32 MB or more, which is as far as its own threshold rises, are still handed back.
    """
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        libc, trim_threshold, mmap_threshold = ctypes.CDLL(None), -1, -3
        libc.mallopt(mmap_threshold, 2**25)
        libc.mallopt(trim_threshold, 2**31 - 1)


@contextmanager
def _through_onednn(wanted: bool = True) -> Iterator[None]:
    setting = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before = setting.fp32_precision
    setting.fp32_precision = "bf16" if wanted else before
    try:
        yield
    finally:
        setting.fp32_precision = before


@cache
def _onednn_keeps_fp32() -> bool:
    features = torch.cpu.get_capabilities()
    if not features.get("avx512_bf16") or features.get("amx_bf16"):
        return False
    ones = torch.ones(128, 128, dtype=torch.float32, device="cpu")
    with _through_onednn(), torch.autocast("cpu", enabled=False):
        return bool(((ones + 2**-14) @ ones == 128 + 2**-7).all())


def fast_fp32() -> AbstractContextManager[None]:
    """Run fp32 products through oneDNN, which on AMD's processors is twice as fast as MKL.

    The only switch for that is a permission to round to bf16. oneDNN takes it up on AMX alone, and
    the permission is given only where a probe shows that it changes no digit.
    """
    return _through_onednn(_onednn_keeps_fp32())

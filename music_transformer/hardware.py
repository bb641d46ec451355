"""Choosing a device, and the precision and settings that are fast on it."""

import ctypes
import platform
import re
import shutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache

import torch

from music_transformer.config import require, require_choice

_INSTALL_PAGE = "https://pytorch.org/get-started/locally/"
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(name: str) -> torch.device:
    """With "auto", CUDA where this PyTorch can run on the card, and otherwise the CPU."""
    require_choice("the device", name, ("auto", "cpu", "cuda"))
    if name == "cpu":
        return torch.device("cpu")
    problem = why_cuda_is_unused()
    usable = torch.cuda.is_available() and problem is None
    cause = problem or "PyTorch finds no CUDA device here"
    require(usable or name == "auto", f"the device is cuda, but {cause}")
    return torch.device("cuda" if usable else "cpu")


def why_cuda_is_unused() -> str | None:
    """What keeps this PyTorch from using an NVIDIA card that is here, and what to do about it."""
    if not torch.cuda.is_available():
        if torch.version.cuda is None and shutil.which("nvidia-smi"):
            return (
                "this PyTorch was built without CUDA: run pip uninstall torch, and then install a "
                f"build for CUDA as {_INSTALL_PAGE} shows"
            )
        return None
    with warnings.catch_warnings(action="ignore"):  # PyTorch's own runs to a dozen lines
        major, minor = torch.cuda.get_device_capability()
    if _has_kernels(10 * major + minor, torch.cuda.get_arch_list()):
        return None
    return (
        f"this PyTorch has no kernels for your card, of compute capability {major}.{minor}: "
        f"install one that has, from {_INSTALL_PAGE} (cards before Turing need a build for "
        "CUDA 12.6, of PyTorch 2.14 or earlier)"
    )


def _has_kernels(capability: int, architectures: list[str]) -> bool:
    """A binary, "sm_80", runs on later cards of its generation; PTX, "compute_80", on any later."""
    built = re.findall(r"(sm|compute)_(\d+)", " ".join(architectures))
    for kind, number in built:
        same_generation = int(number) // 10 == capability // 10
        if int(number) <= capability and (same_generation or kind == "compute"):
            return True
    return not built  # a build for AMD's cards names others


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

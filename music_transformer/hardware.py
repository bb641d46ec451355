"""Choosing a device, and the precision that is fast on it."""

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

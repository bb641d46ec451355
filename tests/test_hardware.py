"""Cards that this PyTorch cannot use, as PyTorch reports them."""

import shutil

import pytest
import torch

from music_transformer import MusicTransformerError
from music_transformer.hardware import choose_device, why_cuda_is_unused

FROM_TURING = ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_100"]


@pytest.mark.parametrize(
    ("capability", "built", "device"),
    [
        ((6, 1), [*FROM_TURING, "compute_100"], "cpu"),
        ((7, 0), FROM_TURING, "cpu"),
        ((7, 5), FROM_TURING, "cuda"),
        ((8, 9), FROM_TURING, "cuda"),
        ((12, 0), FROM_TURING, "cpu"),
        ((12, 0), [*FROM_TURING, "compute_100"], "cuda"),
        ((11, 0), ["gfx1100"], "cuda"),
    ],
)
def test_a_card_is_used_only_if_pytorch_has_kernels_for_it(monkeypatch, capability, built, device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)
    assert choose_device("auto").type == device
    if device == "cpu":
        with pytest.raises(MusicTransformerError, match="capability {}.{}".format(*capability)):
            choose_device("cuda")


def test_the_owner_of_a_card_is_told_of_a_pytorch_without_cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(shutil, "which", lambda _: None)
    assert why_cuda_is_unused() is None
    monkeypatch.setattr(shutil, "which", lambda name: name)
    assert "built without CUDA" in why_cuda_is_unused() and choose_device("auto").type == "cpu"

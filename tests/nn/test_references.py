"""Against the two modules that this project implements.

references.safetensors holds weights, inputs and outputs recorded in fp64 from the `layers.py` of
maximmashkov1/relative-global-attention and the `transformer.py` of
MarcoMeter/episodic-transformer-memory-ppo.
"""

import math
from itertools import product
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from music_transformer import MusicTransformerError
from music_transformer.nn import (
    DynamicPositionEmbedding,
    EpisodicTransformer,
    GRUGate,
    RelativeGlobalAttention,
)

RECORDED = load_file(Path(__file__).with_name("references.safetensors"))
CONFIG = {"num_blocks": 2, "embed_dim": 8, "num_heads": 2, "gtrxl": True, "gtrxl_bias": 1.0}
CONFIG |= {"layer_norm": "pre", "positional_encoding": "relative"}


def recorded(prefix):
    return {k.removeprefix(prefix): v for k, v in RECORDED.items() if k.startswith(prefix)}


def step_inputs(dtype=torch.double):
    given = recorded("episode/")
    return given["h"].to(dtype), given["memories"].to(dtype), given["mask"], given["indices"]


@pytest.mark.parametrize("bias", [True, False])
def test_the_causal_layer_its_weights_and_gradients_agree(bias):
    layer, given = (
        RelativeGlobalAttention(2, 8, 12, False, bias).double(),
        recorded(f"causal {bias}/"),
    )
    layer.load_state_dict(recorded(f"causal {bias}/state/"))
    assert_close(layer(given["x"], need_weights=True)[1], given["weights"])
    out = layer(given["x"])[0]
    assert_close(out, given["out"])
    out.square().sum().backward()
    gradients = {name: parameter.grad for name, parameter in layer.named_parameters()}
    assert_close(gradients, recorded(f"causal {bias}/gradient/"))


def test_bidirectional_weights_load():
    layer = RelativeGlobalAttention(h=2, d=8, max_seq=12, bidirectional=True).double()
    layer.load_state_dict(recorded("bidirectional/"))
    assert_close(layer.Ef.data, RECORDED["bidirectional/Ef"])


def test_sinusoids_agree_and_go_on_past_max_seq():
    embed, zeros = DynamicPositionEmbedding(6, max_seq=4), torch.zeros(1, 12, 6, dtype=torch.double)
    assert_close(embed(zeros), RECORDED["sinusoids"])
    far = embed(zeros[:, :1], torch.tensor([10**7]))[0, 0, :2].tolist()
    assert far == pytest.approx([math.sin(10**7), math.cos(10**7)], abs=1e-8)


@pytest.mark.parametrize(
    ("norm", "gate", "position"),
    list(product(["pre", "post", ""], [True, False], ["relative", "learned", ""])),
)
def test_the_episodic_transformer_agrees(norm, gate, position):
    config = CONFIG | {"layer_norm": norm, "gtrxl": gate, "positional_encoding": position}
    model, given = EpisodicTransformer(config, 3, 10).double(), f"{norm},{gate},{position}/"
    model.load_state_dict(recorded(given + "state/"))
    wanted = RECORDED[given + "out"], RECORDED[given + "memories"]
    assert_close(model(*step_inputs()), wanted, atol=1e-6, rtol=0)  # its sinusoids are fp32


def test_an_empty_memory_is_not_read():
    model, (h, memories, mask, indices) = (
        EpisodicTransformer(CONFIG, 3, 10),
        step_inputs(torch.float),
    )
    first, second = (model(h, m, mask & False, indices)[0] for m in (memories, -memories))
    assert torch.equal(first, second) and first.isfinite().all()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_the_episodic_transformer_runs_in_half_precision(dtype):
    model = EpisodicTransformer(CONFIG, 3, 10).double()
    wanted = model(*step_inputs())[0]
    out = model.to(dtype)(*step_inputs(dtype))[0]
    assert out.dtype == dtype
    assert_close(out.double(), wanted, atol=0.1, rtol=0.05)


def test_its_sinusoids_are_made_on_the_inputs_device():
    indices = torch.zeros(2, 5, dtype=torch.long, device="meta")
    assert EpisodicTransformer(CONFIG, 3, 10).pos_embedding.encode(indices).is_meta


def test_a_whole_number_serves_as_a_gates_bias():
    x = torch.randn(4, 8)
    assert_close(GRUGate(8, 30)(x, torch.randn(4, 8)), x)


@pytest.mark.parametrize(
    "mistake", [{"layer_norm": "Pre"}, {"positional_encoding": "lerned"}, {"gtxrl": True}]
)
def test_a_misspelt_option_is_refused(mistake):
    with pytest.raises(MusicTransformerError, match="choose from"):
        EpisodicTransformer(CONFIG | mistake, 3, 10)

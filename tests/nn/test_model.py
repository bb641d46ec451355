import numpy as np
import pytest
import torch
from making import CLEAN, small_config, small_model
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from music_transformer import read_midi
from music_transformer.config import ModelConfig
from music_transformer.evaluation.loss import excerpt
from music_transformer.nn import Memory, Stack
from music_transformer.tokens import make_tokenizer

CHORALE = {"tokenizer": "chorale", "voice_labels": True}
OPTIONS = [
    {},
    {"tokenizer": {"echo": True, "given": True}},
    {"layers": 3, "window": 32},
    {"attention": "absolute"},
    {"attention": "absolute", "score_scale": "width", "activation": "single_relu"},
    {"relative_bias": False, "note_state": False, "initialisation": "plain"},
    {"max_distance": 5},
    {"local_block": 8},
    {"gates": True},
    {"norm": "post", "activation": "relu"},
    {"norm": "none", "gates": True},
    {"positions": "learned"},
    {"positions": "none"},
    {"concatenate_positions": True},
    CHORALE,
    CHORALE | {"concatenate_positions": True, "relative_pitch_time": True, "max_distance": 7},
]
LENGTH = 110  # past the window, and twice round the cache's ring
each_option = pytest.mark.parametrize("options", OPTIONS, ids=str)


def make(options, start=0):
    config = small_config(**options)
    ids = make_tokenizer(config.tokenizer).encode(read_midi(CLEAN))
    batch = {k: torch.from_numpy(v) for k, v in excerpt(config, ids, start).read(LENGTH).items()}
    return small_model(config), batch.pop("targets"), batch


def in_parts(model, batch, sizes, **state):
    parts = zip(*(value.split(sizes, dim=1) for value in batch.values()), strict=True)
    return torch.cat([model(dict(zip(batch, p, strict=True)), **state) for p in parts], dim=1)


@each_option
@torch.no_grad()
def test_full_pass_memory_prefill_and_steps_agree(options):
    model, _, batch = make(options)
    whole = model.double()(batch)
    for sizes in (7, 40):
        assert_close(in_parts(model, batch, sizes, memory=Memory()), whole, atol=1e-10, rtol=0)
    for sizes in (LENGTH, 13, [50] + [1] * 60):
        cached = in_parts(model, batch, sizes, cache=model.stack.new_cache())
        assert_close(cached, whole, atol=1e-10, rtol=0)


@each_option
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_every_path_stays_finite_in_half_precision(options, dtype):
    model, targets, batch = make(options)
    with torch.autocast("cpu", dtype):
        loss = cross_entropy(in_parts(model, batch, 60, memory=Memory())[0], targets[0])
    loss.backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    with torch.no_grad():
        model.to(dtype)
        for state in ({}, {"cache": model.stack.new_cache()}):
            logits = in_parts(model, batch, [105] + [1] * 5 if state else LENGTH, **state)
            assert abs(cross_entropy(logits[0], targets[0]) - loss) < 0.1


@each_option
@pytest.mark.parametrize("cached", [False, True])
@torch.no_grad()
def test_no_token_sees_its_future(options, cached):
    model, _, batch = make(options)
    other = make(options, start=31)[2]
    changed = {name: torch.cat([batch[name][:, :20], other[name][:, 20:]], 1) for name in batch}
    first, second = (
        model(inputs, cache=model.stack.new_cache() if cached else None)
        for inputs in (batch, changed)
    )
    assert torch.equal(first[:, :20], second[:, :20]) and not torch.equal(first, second)


@torch.no_grad()
def test_a_piece_that_starts_within_a_lane_sees_nothing_of_the_one_before():
    model, _, batch = make({})
    lane = {name: torch.cat([value[:, :25], value], dim=1) for name, value in batch.items()}
    assert_close(in_parts(model.double(), lane, 20, memory=Memory())[:, 25:], model(batch))


def test_memory_is_detached_but_its_projections_learn():
    stack, memory = small_model(small_config()).stack, Memory()
    earlier = torch.randn(1, 8, 32, requires_grad=True)
    stack(earlier, memory=memory)
    stack(torch.randn(1, 1, 32), memory=memory)[..., 0].sum().backward()
    assert earlier.grad is None
    # A lone query's softmax does not depend on its own key alone, so this came through the memory.
    assert torch.linalg.matrix_rank(stack.blocks[0].attention.qkv.weight.grad[64:]) > 1


@torch.no_grad()
def test_local_attention_sees_its_own_block_and_the_one_before():
    model, _, batch = make({"local_block": 8})
    model(batch, weights=(weights := []))
    query, key = np.ogrid[:LENGTH, :LENGTH]
    assert np.array_equal(weights[1][0, 0] > 0, (key <= query) & (key // 8 >= query // 8 - 1))


def test_an_encoder_sees_ahead_but_not_its_padding():
    encoder = Stack(ModelConfig(layers=2, width=8, bidirectional=True, initialisation="plain"))
    x = torch.randn(1, 9, 8)
    padded = encoder(x, padding=torch.arange(9)[None] >= 6)[:, :6]
    assert_close(padded, encoder(x[:, :6]))
    assert not torch.allclose(padded[:, 0], encoder(x)[:, 0])


def test_squared_relu_has_the_right_gradient():
    network = small_model(small_config()).stack.blocks[0].fc.double()
    x = torch.randn(2, 5, 32, dtype=torch.double, requires_grad=True)
    outs = network(x), network[1](network[0](x).relu() ** 2)
    assert_close(*outs)
    assert_close(*(torch.autograd.grad(y.square().sum(), [x, *network.parameters()]) for y in outs))

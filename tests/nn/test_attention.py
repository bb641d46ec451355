import pytest
import torch
from making import shaken
from torch.testing import assert_close

from music_transformer import MusicTransformerError
from music_transformer.nn import MultiHeadAttention, RelativeGlobalAttention
from music_transformer.nn.kernels import blocked, tiles
from music_transformer.nn.relative import WIDEST_PITCH, WIDEST_TIME


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Several blocks in a short sequence, some with kept weights and some without."""
    monkeypatch.setattr(tiles, "CPU_BLOCK", 4)
    monkeypatch.setattr(blocked, "CPU_KEPT_KEYS", 6)
    monkeypatch.setattr(tiles, "TILE_SCORES", 100)  # from one matrix at a time to all of them
    monkeypatch.setattr("music_transformer.nn.cache.SHORT_STEP", 3)


def oracle(layer, x, hidden=None, lookback=None, time_pitch=None):
    """The definition, one pair of tokens at a time."""
    q, k, v = layer.qkv(x).unflatten(-1, (3, layer.h, -1)).unbind(2)

    def sees(b, i, j):
        if abs(i - j) >= layer.max_seq or (j > i and not layer.bidirectional):
            return False
        if hidden is not None and hidden[b, i, j]:
            return False
        return lookback is None or i - j <= lookback[b, i]

    def score(b, i, j):
        row = max(layer.E.shape[1] - 1 - abs(i - j), 0)
        suffix = "f" if j > i else ""
        key = k[b, j] + getattr(layer, "E" + suffix)[:, row]
        if time_pitch is not None:
            time, pitch = time_pitch[b, i] - time_pitch[b, j]
            key = key + layer.Et[:, time.clamp(-WIDEST_TIME, WIDEST_TIME) + WIDEST_TIME]
            key = key + layer.Ep[:, pitch.clamp(-WIDEST_PITCH, WIDEST_PITCH) + WIDEST_PITCH]
        bias = getattr(layer, "Eb" + suffix)[0, :, 0, row] if layer.rel_attn_bias else 0
        return ((q[b, i] * key).sum(-1) + bias) / q.shape[-1] ** 0.5

    def output(b, i):
        seen = [j for j in range(x.shape[1]) if sees(b, i, j)]
        if not seen:
            return torch.zeros_like(v[b, i])
        weights = torch.stack([score(b, i, j) for j in seen]).softmax(0)
        return (weights[..., None] * v[b, seen]).sum(0)

    outputs = [output(b, i) for b in range(len(x)) for i in range(x.shape[1])]
    return layer.fc(torch.stack(outputs).view(x.shape))


def make(**options):
    layer = RelativeGlobalAttention(**{"h": 2, "d": 8, "max_seq": 16} | options)
    return shaken(layer.double(), 0.3), torch.randn(
        2, 11, 8, dtype=torch.double, requires_grad=True
    )


def assert_same_with_gradients(layer, x, out, wanted):
    assert_close(out, wanted)
    inputs, direction = [x, *layer.parameters()], torch.randn_like(out)
    assert_close(*(torch.autograd.grad(y, inputs, direction) for y in (out, wanted)))


@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"max_seq": 5}, {"max_seq": 2}, {"rel_attn_bias": False}, {"max_distance": 3}]
)
def test_output_and_gradients_equal_the_double_loop(options, bidirectional, need_weights):
    layer, x = make(bidirectional=bidirectional, **options)
    assert_same_with_gradients(layer, x, layer(x, need_weights=need_weights)[0], oracle(layer, x))


@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize("bidirectional", [False, True])
def test_masks_padding_lookback_and_time_pitch_equal_the_double_loop(bidirectional, need_weights):
    layer, x = make(bidirectional=bidirectional, max_seq=7, pitch_time=True)
    mask, padding = torch.rand(2, 1, 11, 11) < 0.3, torch.arange(11) >= torch.tensor([[11], [6]])
    mask[0, 0, 5] = True  # a row with nothing visible
    given = {"lookback": torch.randint(9, (2, 11)), "time_pitch": torch.randint(200, (2, 11, 2))}
    out = layer(x, mask, padding=padding, need_weights=need_weights, **given)[0]
    assert_close(out[0, 5], layer.fc.bias)
    wanted = oracle(layer, x, mask[:, 0] | padding[:, None], **given)
    assert_same_with_gradients(layer, x, out, wanted)


@pytest.mark.parametrize("scores", [1, 70, 200, 10**6])
def test_heads_and_rows_that_tiles_share_unevenly_equal_the_plain_formula(monkeypatch, scores):
    monkeypatch.setattr(tiles, "TILE_SCORES", scores)
    layer = shaken(RelativeGlobalAttention(3, 12, 7, pitch_time=True).double(), 0.3)
    x = torch.randn(3, 11, 12, dtype=torch.double, requires_grad=True)
    given = {"lookback": torch.randint(9, (3, 11)), "time_pitch": torch.randint(200, (3, 11, 2))}
    mask = torch.rand(3, 3, 11, 11) < 0.3
    outs = (layer(x, mask, need_weights=plain, **given)[0] for plain in (False, True))
    assert_same_with_gradients(layer, x, *outs)


def test_weights_come_only_on_request():
    layer, x = make()
    assert layer(x)[1] is None
    weights = layer(x, need_weights=True)[1]
    assert weights.shape == (2, 2, 11, 11) and not weights.triu(1).any()
    assert_close(weights.sum(-1), torch.ones(2, 2, 11, dtype=torch.double))


def test_cached_steps_use_each_heads_bias_and_obey_a_mask():
    layer, x = make(max_seq=5)
    mask, cache = torch.rand(11, 11) < 0.3, layer.new_cache(2)
    wanted, weights = layer(x, mask, need_weights=True)
    for t in range(11):
        out, row = layer(x[:, t : t + 1], mask[t : t + 1, : t + 1], cache=cache, need_weights=True)
        assert_close(out[:, 0], wanted[:, t])
        assert_close(row[:, :, 0], weights[:, :, t, : t + 1])


@pytest.mark.parametrize("sizes", [[1] * 11, [3, 1, 1, 6], [7, 0, 1, 3], [11]], ids=str)
def test_a_cache_fed_in_parts_of_any_size_equals_the_double_loop(sizes):
    layer, x = make(max_seq=4, pitch_time=True)
    lookback, time_pitch = torch.randint(6, (2, 11)), torch.randint(200, (2, 11, 2))
    cache, outs = layer.new_cache(2), []
    for part in torch.arange(11).split(sizes):
        options = {"lookback": lookback[:, part], "time_pitch": time_pitch[:, part]}
        outs.append(layer(x[:, part], cache=cache, **options)[0])
    assert_close(torch.cat(outs, dim=1), oracle(layer, x, None, lookback, time_pitch))


def test_a_cached_step_obeys_padding():
    layer, x = make(max_seq=5)
    padding, cache = torch.rand(2, 11) < 0.4, layer.new_cache(2)
    wanted, _ = layer(x, padding=padding)
    for t in range(11):
        out, _ = layer(x[:, t : t + 1], padding=padding[:, : t + 1], cache=cache)
        assert_close(out[:, 0], wanted[:, t])


def test_a_second_song_does_not_read_the_first():
    layer, x = make()
    layer(torch.randn_like(x), cache=layer.new_cache(2))
    assert_close(layer(x, cache=layer.new_cache(2))[0], layer(x)[0])


@pytest.mark.parametrize("need_weights", [False, True])
def test_masking_does_not_overflow_fp16(need_weights):
    layer, x = make(bidirectional=True)
    padding = torch.arange(11) >= torch.tensor([[0], [6]])
    wanted = layer(x, padding=padding)[0]
    out = layer.half()(x.half(), padding=padding, need_weights=need_weights)[0]
    assert_close(out.double(), wanted, atol=0.05, rtol=0.05)


def test_a_bidirectional_layer_has_no_cache():
    with pytest.raises(MusicTransformerError, match="bidirectional"):
        make(bidirectional=True)[0].new_cache()


@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(3, 10), (10, 3)])
def test_cross_attention_equals_pytorchs(queries, keys, need_weights):
    layer = MultiHeadAttention(8, 2).double()
    q = torch.randn(2, queries, 8, dtype=torch.double, requires_grad=True)
    k, v = torch.randn(2, 2, keys, 8, dtype=torch.double)
    visible = torch.arange(keys) < torch.tensor([[keys], [2]])
    projected = layer.queries(q), layer.keys(k), layer.values(v)
    heads = (part.unflatten(-1, (2, 4)).transpose(1, 2) for part in projected)
    wanted = torch.nn.functional.scaled_dot_product_attention(
        *heads, attn_mask=visible[:, None, None], scale=8**-0.5
    )
    out = layer(v, k, q, visible, need_weights=need_weights)[0]
    assert_same_with_gradients(layer, q, out, layer.fc_out(wanted.transpose(1, 2).flatten(2)))


def test_what_is_kept_for_the_backward_pass_grows_linearly():
    def kept(length):
        layer, sizes = RelativeGlobalAttention(1, 4, length), []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), id):
            layer(torch.randn(1, length, 4))
        return sum(sizes)

    assert kept(128) <= 2 * kept(64)


@pytest.mark.parametrize("bidirectional, remembered", [(False, 0), (False, 256), (True, 0)])
def test_every_product_of_the_blocked_kernel_has_sizes_that_are_multiples_of_8(
    monkeypatch, bidirectional, remembered
):
    monkeypatch.setattr(tiles, "CPU_BLOCK", 128)
    layer = RelativeGlobalAttention(2, 32, 256, bidirectional)
    memory = torch.randn(1, remembered, 32) if remembered else None
    with torch.profiler.profile(record_shapes=True) as profile:
        layer(torch.randn(1, 640, 32), memory=memory)[0].sum().backward()
    products = [event for event in profile.events() if "bmm" in event.name]
    sizes = {size for event in products for shape in event.input_shapes for size in shape[1:]}
    assert len(sizes) > 3 and all(size % 8 == 0 for size in sizes)

import pytest
import torch
from making import shaken
from torch.testing import assert_close

from music_transformer import MusicTransformerError
from music_transformer.nn import MultiHeadAttention, RelativeGlobalAttention, blocked, tiles
from music_transformer.nn.relative import WIDEST_PITCH, WIDEST_TIME


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Several blocks in a short sequence, some with kept weights and some without."""
    monkeypatch.setattr(tiles, "CPU_BLOCKS", (4, 4))
    monkeypatch.setattr(blocked, "KEPT_KEYS", 6)
    monkeypatch.setattr(tiles, "TILE_SCORES", 100)  # from one lane at a time to all of them


def oracle(layer, x, hidden=None, depth=None, marks=None):
    """The definition, one pair of tokens at a time."""
    q, k, v = layer.qkv(x).unflatten(-1, (3, layer.h, -1)).unbind(2)
    outs = []
    for b in range(len(x)):
        for i in range(x.shape[1]):
            scores, values = [], []
            for j in range(x.shape[1]):
                n = abs(i - j)
                if n >= layer.max_seq or (j > i and not layer.bidirectional):
                    continue
                if (
                    hidden is not None
                    and hidden[b, i, j]
                    or depth is not None
                    and i - j > depth[b, i]
                ):
                    continue
                row, suffix = max(layer.E.shape[1] - 1 - n, 0), "f" * (j > i)
                key = k[b, j] + getattr(layer, "E" + suffix)[:, row]
                if marks is not None:
                    time, pitch = (marks[b, i] - marks[b, j]).tolist()
                    key = key + layer.Et[:, max(-WIDEST_TIME, min(time, WIDEST_TIME)) + WIDEST_TIME]
                    key = (
                        key
                        + layer.Ep[:, max(-WIDEST_PITCH, min(pitch, WIDEST_PITCH)) + WIDEST_PITCH]
                    )
                bias = getattr(layer, "Eb" + suffix)[0, :, 0, row] if layer.rel_attn_bias else 0
                scores.append(((q[b, i] * key).sum(-1) + bias) / q.shape[-1] ** 0.5)
                values.append(v[b, j])
            if scores:
                outs.append(
                    (torch.stack(scores).softmax(0)[..., None] * torch.stack(values)).sum(0)
                )
            else:
                outs.append(torch.zeros_like(v[b, i]))
    return layer.fc(torch.stack(outs).view(x.shape))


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
def test_masks_padding_depth_and_marks_equal_the_double_loop(bidirectional, need_weights):
    layer, x = make(bidirectional=bidirectional, max_seq=7, pitch_time=True)
    mask, padding = torch.rand(2, 1, 11, 11) < 0.3, torch.arange(11) >= torch.tensor([[11], [6]])
    mask[0, 0, 5] = True  # a row with nothing visible
    given = {"depth": torch.randint(9, (2, 11)), "marks": torch.randint(200, (2, 11, 2))}
    out = layer(x, mask, padding=padding, need_weights=need_weights, **given)[0]
    assert_close(out[0, 5], layer.fc.bias)
    wanted = oracle(layer, x, mask[:, 0] | padding[:, None], **given)
    assert_same_with_gradients(layer, x, out, wanted)


@pytest.mark.parametrize("scores", [1, 70, 200, 10**6])
def test_heads_and_rows_that_tiles_share_unevenly_equal_the_dense_path(monkeypatch, scores):
    monkeypatch.setattr(tiles, "TILE_SCORES", scores)
    layer = shaken(RelativeGlobalAttention(3, 12, 7, pitch_time=True).double(), 0.3)
    x = torch.randn(3, 11, 12, dtype=torch.double, requires_grad=True)
    given = {"depth": torch.randint(9, (3, 11)), "marks": torch.randint(200, (3, 11, 2))}
    mask = torch.rand(3, 3, 11, 11) < 0.3
    outs = (layer(x, mask, need_weights=dense, **given)[0] for dense in (False, True))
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

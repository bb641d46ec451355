import pytest
import torch

from music_transformer.nn import scores as module


@pytest.mark.parametrize("starts", [None, torch.tensor([[0], [4], [9]])])
def test_summed_scores_and_their_gradient_equal_a_loop_over_the_features(monkeypatch, starts):
    monkeypatch.setattr(module, "_CACHED_BUCKETS", 40)  # several chunks, the last one short
    torch.manual_seed(0)
    scores = torch.randn(1, 7, 13, dtype=torch.float64, requires_grad=True)
    buckets = torch.randint(4, (1, 7, 3, 6), dtype=torch.uint8)
    columns = buckets.long() + (0 if starts is None else starts)
    expected = sum(scores.gather(2, columns[:, :, feature]) for feature in range(3))
    found = module.summed_scores(scores, buckets, starts)
    assert torch.allclose(found, expected)
    gradients = (torch.autograd.grad(each.sin().sum(), scores)[0] for each in (found, expected))
    assert torch.allclose(*gradients)

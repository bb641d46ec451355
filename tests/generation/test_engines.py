"""Both engines run any `Decoder`, and not only the model of tokens."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from making import shaken, small_config
from torch import nn

from music_transformer.generation.onnx.engine import Graph
from music_transformer.generation.onnx.export import export
from music_transformer.generation.torch_engine import TorchEngine
from music_transformer.nn import Decoder, Stack, SummedEmbedding

CONFIG = small_config()


class Regressor(Decoder):
    def __init__(self):
        super().__init__()
        self.input_names = ["rows", "vector"]
        self.rows = SummedEmbedding(20, CONFIG.model.width)
        self.vector = nn.Linear(3, CONFIG.model.width)
        self.stack = Stack(CONFIG.model)
        self.head = nn.Linear(CONFIG.model.width, 5)

    def step(self, inputs, cache):
        x = self.rows(inputs["rows"]) + self.vector(inputs["vector"])
        return self.head(self.stack(x, cache=cache))

    def loss(self, batch, memory=None):
        return self.step(batch, None).square().mean()


def random_inputs(rows, tokens):
    random = np.random.default_rng(tokens)
    return {
        "rows": random.integers(20, size=(rows, tokens, 4)),
        "vector": random.normal(size=(rows, tokens, 3)).astype(np.float32),
    }


def onnx_engine(model):
    checkpoint = SimpleNamespace(config=CONFIG, fingerprint=lambda: "test", build=lambda: model)
    return Graph(checkpoint, lambda: random_inputs(1, 200)).engine()


@pytest.mark.parametrize(("make_engine", "tolerance"), [(TorchEngine, 1e-5), (onnx_engine, 0.05)])
@torch.no_grad()
def test_an_engine_follows_another_network_through_a_primer_a_fork_and_steps(
    make_engine, tolerance
):
    model, inputs, primer = shaken(Regressor()), random_inputs(2, 150), 70
    for array in inputs.values():
        array[1, :primer] = array[0, :primer]
    wanted = model.step({name: torch.from_numpy(array) for name, array in inputs.items()}, None)

    engine = make_engine(model)
    last = engine.run({name: array[:1, :primer] for name, array in inputs.items()})
    np.testing.assert_allclose(last, wanted[:1, primer - 1], atol=tolerance)

    engine = engine.select(np.array([0, 0]))
    for t in range(primer, 150):  # long enough to fill either engine's cache again
        last = engine.run({name: array[:, t : t + 1] for name, array in inputs.items()})
        np.testing.assert_allclose(last, wanted[:, t], atol=tolerance)


def test_an_export_leaves_the_model_as_it_was():
    model = shaken(Regressor()).train()
    batch = {name: torch.from_numpy(array) for name, array in random_inputs(1, 20).items()}
    before = model.loss(batch)
    export(model, random_inputs(1, 20))
    after = model.loss(batch)
    assert model.training and after.requires_grad and after == before

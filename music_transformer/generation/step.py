"""The model's cached step as a function of plain tensors, which can be exported or captured."""

from collections.abc import Sequence

from torch import Tensor, nn

from music_transformer.generation.engine import input_names
from music_transformer.nn import KeyValueCache, MusicTransformer


class Step(nn.Module):
    def __init__(self, model: MusicTransformer) -> None:
        super().__init__()
        self.model = model
        self.names = ["ids", "positions", *input_names(model.config)]

    def new_buffers(self, batch: int) -> list[Tensor]:
        """Keys and values, layer by layer, and then the first layer's marks if it has them."""
        cache = self.model.stack.new_cache(batch)
        marks = [layer.marks for layer in cache if layer.marks is not None]
        return [tensor for layer in cache for tensor in (layer.keys, layer.values)] + marks

    def forward(
        self, inputs: Sequence[Tensor], length: Tensor, buffers: Sequence[Tensor]
    ) -> tuple[Tensor, ...]:
        """The last token's logits, then the buffers, which are written in place."""
        pairs = zip(buffers[::2], buffers[1::2], strict=False)
        cache = [KeyValueCache(keys, values, length) for keys, values in pairs]
        cache[0].marks = buffers[-1] if len(buffers) % 2 else None
        logits = self.model(**dict(zip(self.names, inputs, strict=True)), cache=cache)
        return logits[:, -1], *buffers

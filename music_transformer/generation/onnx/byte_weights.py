"""The linear layers of the exported step, with their weights in 8 bits."""

from torch import Tensor, nn
from torch.nn.functional import pad

from music_transformer.generation.onnx.operators import BlockProduct

_BLOCK = 256  # inputs that share a scale


def rounded_linear(layer: nn.Linear, x: Tensor) -> Tensor:
    """The rounding is traced too, and the runtime works it out once."""
    inputs, outputs = layer.in_features, layer.out_features
    block = min(_BLOCK, max(1 << (inputs - 1).bit_length(), 32))
    blocks = pad(layer.weight, (0, -inputs % block)).view(outputs, -1, block)
    scales = blocks.abs().amax(2).clamp(min=1e-20) / 127
    rounded = (blocks / scales[..., None] + 128).round().byte()
    out = BlockProduct.apply(x, rounded, scales, inputs, outputs, block)
    return out if layer.bias is None else out + layer.bias

"""The export's stand-in for `nn.Linear`, with its weights in 8 bits."""

from torch import Tensor, nn
from torch.nn.functional import pad

from music_transformer.generation.onnx.operators import BlockProduct

# Inputs that share a scale. The runtime's kernel takes a power of two.
_SMALLEST_BLOCK = 32
_LARGEST_BLOCK = 256


class ByteLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.in_features = layer.in_features
        self.out_features = layer.out_features
        self.bias = layer.bias

        enough = 2 ** (self.in_features - 1).bit_length()
        self.block = min(max(enough, _SMALLEST_BLOCK), _LARGEST_BLOCK)
        padded = pad(layer.weight, (0, -self.in_features % self.block))
        blocks = padded.view(self.out_features, -1, self.block)
        self.scales = nn.Buffer(blocks.abs().amax(2).clamp(min=1e-20) / 127)
        self.rounded = nn.Buffer((blocks / self.scales[..., None] + 128).round().byte())

    def forward(self, x: Tensor) -> Tensor:
        sizes = self.in_features, self.out_features, self.block
        out = BlockProduct.apply(x, self.rounded, self.scales, *sizes)
        return out if self.bias is None else out + self.bias

"""Kernels of ONNX Runtime that PyTorch has no name for.

They exist to be exported. Tracing needs only the shapes of their results, so that is all they give.
"""

from typing import Any

import torch
from torch import Tensor


class CachedAttention(torch.autograd.Function):
    """Appends to an 8-bit cache, and attends causally with `bias` added to the scores.

    The inputs after `heads` are those that `symbolic` names. Gives the output and the two caches.
    """

    @staticmethod
    def forward(ctx: Any, heads: int, *inputs: Tensor) -> tuple[Tensor, ...]:
        q, _, _, keys, values = inputs[:5]
        return q.clone(), keys.clone(), values.clone()

    @staticmethod
    def symbolic(graph: Any, heads: int, *inputs: Any) -> tuple[Any, ...]:
        q, k, v, keys, values, last_slot, slots, bias, key_scale, value_scale = inputs
        absent = graph.op("prim::Constant").setType(torch.OptionalType.ofTensor())
        out, new_keys, new_values = graph.op(
            "com.microsoft::GroupQueryAttention",
            *(q, k, v, keys, values, last_slot, slots),
            *(absent, absent, absent),  # for rotary embeddings
            *(bias, absent, key_scale, value_scale),
            num_heads_i=heads,
            kv_num_heads_i=heads,
            scale_f=1.0,
            k_quant_type_s="PER_CHANNEL",
            v_quant_type_s="PER_CHANNEL",
            kv_cache_bit_width_i=8,
            outputs=3,
        )
        return (
            out.setType(q.type()),
            new_keys.setType(keys.type()),
            new_values.setType(values.type()),
        )


class ByteProduct(torch.autograd.Function):
    """`x @ matrix`, for a matrix of signed bytes, with `x` rounded to 8 bits as it comes."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Tensor) -> Tensor:
        return x.new_zeros(*x.shape[:-1], matrix.shape[1])

    @staticmethod
    def symbolic(graph: Any, x: Any, matrix: Any) -> Any:
        one = graph.op("Constant", value_t=torch.ones(1))
        out = graph.op("com.microsoft::DynamicQuantizeMatMul", x, matrix, one)
        return out.setType(x.type().with_sizes([None] * x.type().dim()))


class BlockProduct(torch.autograd.Function):
    """`linear(x, (blocks - 128) * scales)`, for bytes of (outputs, blocks, block)."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, blocks: Tensor, scales: Tensor, *sizes: int) -> Tensor:
        return x.new_zeros(*x.shape[:-1], len(blocks))

    @staticmethod
    def symbolic(graph: Any, *arguments: Any) -> Any:
        x, blocks, scales, inputs, outputs, block = arguments
        sizes = {"K_i": inputs, "N_i": outputs, "block_size_i": block, "bits_i": 8}
        out = graph.op("com.microsoft::MatMulNBits", x, blocks, scales, **sizes, accuracy_level_i=4)
        return out.setType(x.type().with_sizes([None] * (x.type().dim() - 1) + [outputs]))


class Padded(torch.autograd.Function):
    """Zeros added at each axis's start, and then at each one's end. A negative count cuts."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, pads: Tensor) -> Tensor:
        return x.new_zeros((torch.tensor(x.shape) + pads.view(2, -1).sum(0)).tolist())

    @staticmethod
    def symbolic(graph: Any, x: Any, pads: Any) -> Any:
        return graph.op("Pad", x, pads)

"""The part of a block that works on each token alone."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear


class _LinearOfSquare(torch.autograd.Function):
    """`linear(relu(x) ** 2, weight)`, for an `x` that nothing else reads.

    These are the model's widest tensors. Autograd would keep two of them and make six.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x.relu_(), weight)
        return linear(x * x, weight)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        d_weight = d_out.flatten(0, -2).mT @ (x * x).flatten(0, -2)
        return (d_out @ (2 * weight)).mul_(x), d_weight


class SquaredReLUNetwork(nn.Sequential):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__(nn.Linear(width, inner, bias=False), nn.Linear(inner, width, bias=False))

    def forward(self, x: Tensor) -> Tensor:
        up, down = self
        x = up(x)
        if x.requires_grad and not torch.compiler.is_compiling():  # the same, in less memory
            return _LinearOfSquare.apply(x, down.weight.to(x.dtype))
        x = x.relu()
        return down(x * x)


def feed_forward(activation: str, width: int, inner: int) -> nn.Sequential:
    if activation == "squared_relu":
        return SquaredReLUNetwork(width, inner)
    if activation == "single_relu":
        return nn.Sequential(nn.Linear(width, width), nn.ReLU())
    return nn.Sequential(nn.Linear(width, inner), nn.ReLU(), nn.Linear(inner, width))

"""How a sublayer's output joins the residual stream."""

import torch
from torch import Tensor, nn


class Residual(nn.Module):
    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return x + y


class GRUGate(nn.Module):
    """The gate of GTrXL (Parisotto et al. 2019). A large bias `bg` starts it passing `x` on."""

    def __init__(self, input_dim: int, bg: float = 0.0) -> None:
        super().__init__()
        self.Wr, self.Ur = _matrix(input_dim), _matrix(input_dim)
        self.Wz, self.Uz = _matrix(input_dim), _matrix(input_dim)
        self.Wg, self.Ug = _matrix(input_dim), _matrix(input_dim)
        self.bg = nn.Parameter(torch.full((input_dim,), float(bg)))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        reset = (self.Wr(y) + self.Ur(x)).sigmoid()
        update = (self.Wz(y) + self.Uz(x) - self.bg).sigmoid()
        candidate = (self.Wg(y) + self.Ug(reset * x)).tanh()
        return x + update * (candidate - x)


def _matrix(width: int) -> nn.Linear:
    layer = nn.Linear(width, width, bias=False)
    nn.init.xavier_uniform_(layer.weight)
    return layer

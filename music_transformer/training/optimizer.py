"""Muon for the blocks' matrices, AdamW for the rest, and their schedule."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

from music_transformer.config import TrainingConfig
from music_transformer.nn import Decoder, Stack

_MOMENTUM = 0.95
_CACHED_VALUES = 2**20  # how many a CPU's thread takes at a time, so that they stay in its cache
# a x + b x^3 + c x^5. In turn, they take any x from 0.02 to 1 to within 0.13 of 1. Each is a
# minimax fit to 1, over the range that the last has left.
_POLYNOMIALS = (6.906, -18.37, 12.834), (3.443, -2.886, 0.667), (2.228, -1.562, 0.385)


def orthogonalised(x: Tensor) -> Tensor:
    """Push the singular values of (count, rows, columns) towards 1.

    All but the first and last products are of the small Gram matrix. A fourth polynomial would
    blow up its rounding errors in bf16.
    """
    tall = x.shape[1] > x.shape[2]
    gram = x.mT @ x if tall else x @ x.mT
    norm = torch.linalg.matrix_norm(gram, keepdim=True, dtype=torch.float32).clamp(min=1e-16)
    gram = (gram / norm).to(x.dtype)

    # Each polynomial multiplies x by the factor a + b G + c G², where G is x's Gram matrix so far.
    factors: list[Tensor] = []
    for a, b, c in _POLYNOMIALS:
        if factors:
            gram = factors[-1] @ gram @ factors[-1]
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        factors.append(factor)

    product = reduce(torch.bmm, factors if tall else factors[::-1])
    product.mul_(norm.rsqrt())
    return x @ product if tall else product @ x


def _tiles(x: Tensor, shape: tuple[int, int]) -> Tensor:
    """A view of a matrix as (tiles down, tiles across, *shape)."""
    rows, columns = shape
    return x.unflatten(1, (-1, columns)).unflatten(0, (-1, rows)).transpose(1, 2)


class Muon(torch.optim.Optimizer):
    """`torch.optim.Muon`, with a cheaper orthogonalisation, batched, and a choice of precision.

    PyTorch's always works in bf16, which a processor without it emulates very slowly. A matrix in
    `tiles` is orthogonalised in parts of that shape. A step overwrites the gradients.
    """

    _step_supports_amp_scaling = True  # so GradScaler does not wait to learn of an overflow

    def __init__(
        self,
        matrices: Iterable[Tensor],
        lr: float,
        weight_decay: float,
        precision: torch.dtype,
        tiles: Mapping[Tensor, tuple[int, int]] | None = None,
    ) -> None:
        by_shape = defaultdict(list)  # a stored run has its momenta in this order
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        groups = [{"params": group} for group in by_shape.values()]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})
        self.precision = torch.bfloat16 if precision == torch.bfloat16 else torch.float32
        self.tiles = tiles or {}

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_tile = defaultdict(list)
            for matrix in group["params"]:
                by_tile[self.tiles.get(matrix, matrix.shape)].append(matrix)
                if not self.state[matrix]:
                    self.state[matrix]["momentum"] = torch.zeros_like(matrix)
            for tile, matrices in by_tile.items():
                for batch in _in_batches(matrices):
                    self._move(batch, tile, group["lr"], group["weight_decay"])

    def _move(self, matrices: list[Any], tile: tuple[int, int], rate: float, decay: float) -> None:
        """One step for matrices of one shape. Their gradients become the updates, in place."""
        momenta = [self.state[matrix]["momentum"] for matrix in matrices]
        gradients = [matrix.grad for matrix in matrices]
        if hasattr(self, "found_inf"):  # under GradScaler, what overflowed counts as zero
            gradients = [gradient.nan_to_num_(0, 0, 0) for gradient in gradients]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        torch._foreach_lerp_(gradients, momenta, _MOMENTUM)  # Nesterov's look ahead

        tiled = [_tiles(gradient, tile) for gradient in gradients]
        stacked = tiled[0].new_empty(len(tiled), *tiled[0].shape, dtype=self.precision)
        torch._foreach_copy_(stacked.unbind(), tiled)
        updates = orthogonalised(stacked.flatten(0, 2)).view_as(stacked)
        torch._foreach_copy_(tiled, updates.unbind())

        torch._foreach_mul_(matrices, 1 - rate * decay)
        to_unit_rows = (max(tile) / matrices[0].shape[1]) ** 0.5  # a row's length is then about 1
        torch._foreach_add_(matrices, gradients, alpha=-rate * to_unit_rows)


def _in_batches(matrices: list[Tensor]) -> list[list[Tensor]]:
    """A GPU takes them all at once, and a CPU as many as fit its caches."""
    if not matrices[0].is_cpu:
        return [matrices]
    size = max(_CACHED_VALUES // matrices[0].numel(), 1) * torch.get_num_threads()
    return [matrices[start : start + size] for start in range(0, len(matrices), size)]


def _linear_layers(module: nn.Module) -> list[nn.Linear]:
    return [layer for layer in module.modules() if isinstance(layer, nn.Linear)]


def _tile_shapes(stack: Stack) -> dict[Tensor, tuple[int, int]]:
    """Attention's matrices go head by head, and the others in halves of their shorter side.

    That trains as well as whole matrices do, for a quarter of the arithmetic.
    """
    shapes = {}
    for layer in _linear_layers(stack):
        rows, columns = layer.weight.shape
        if min(rows, columns) % 2 == 0:
            shapes[layer.weight] = (rows // 2, columns) if rows <= columns else (rows, columns // 2)
    for attention in stack.attentions():
        for layer in _linear_layers(attention):
            shapes[layer.weight] = attention.head_size, attention.d
        shapes[attention.output.weight] = attention.d, attention.head_size  # heads are its inputs
    return shapes


def make_optimizers(
    model: Decoder, config: TrainingConfig, precision: torch.dtype
) -> list[torch.optim.Optimizer]:
    """AdamW, and then Muon if the config chooses it. Each group's `peak` is its highest rate."""
    matrices: list[Tensor] = [layer.weight for layer in _linear_layers(model.stack)]
    in_stack = set(matrices)
    rest = [parameter for parameter in model.parameters() if parameter not in in_stack]
    adam = torch.optim.AdamW(rest, config.adam_rate, (0.9, 0.95), weight_decay=0, fused=True)
    optimizers: list[torch.optim.Optimizer] = [adam]
    if config.optimizer == "muon":
        tiles = _tile_shapes(model.stack)
        optimizers.append(Muon(matrices, config.muon_rate, config.weight_decay, precision, tiles))
    else:
        adam.add_param_group({"params": matrices, "weight_decay": config.weight_decay})
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["peak"] = group["lr"]
    return optimizers


def rate_share(config: TrainingConfig, progress: float) -> float:
    """The share of the peak rate: it rises, stays, and falls in a line to zero at the run's end."""
    rise = max(progress / config.warmup_share, 0.1) if config.warmup_share else 1
    fall = (1 - progress) / config.decay_share if config.decay_share else 1
    return min(rise, 1, fall)

"""Muon for the blocks' matrices, AdamW for the rest, and their schedule."""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce

import torch
from torch import Tensor, nn

from music_transformer.config import TrainingConfig
from music_transformer.nn import MusicTransformer

_MOMENTUM = 0.95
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
    gram, factors = (gram / norm).to(x.dtype), list[Tensor]()
    for a, b, c in _POLYNOMIALS:
        if factors:
            gram = factors[-1] @ gram @ factors[-1]
        factors.append(torch.baddbmm(gram, gram, gram, beta=b, alpha=c))
        factors[-1].diagonal(dim1=1, dim2=2).add_(a)
    product = reduce(torch.bmm, factors if tall else factors[::-1]).mul_(norm.rsqrt())
    return x @ product if tall else product @ x


class Muon(torch.optim.Optimizer):
    """`torch.optim.Muon`, with a cheaper orthogonalisation, batched, and a choice of precision.

    PyTorch's always works in bf16, which a processor without it emulates very slowly. A step
    overwrites the gradients.
    """

    _step_supports_amp_scaling = True  # so GradScaler does not wait to learn of an overflow

    def __init__(
        self, matrices: Iterable[Tensor], lr: float, weight_decay: float, precision: torch.dtype
    ) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        groups = [{"params": group} for group in by_shape.values()]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})
        self.precision = torch.bfloat16 if precision == torch.bfloat16 else torch.float32

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            matrices, rate = group["params"], group["lr"]
            rows, columns = matrices[0].shape
            for matrix in matrices:
                if not self.state[matrix]:
                    self.state[matrix]["momentum"] = torch.zeros_like(matrix)
            momenta = [self.state[matrix]["momentum"] for matrix in matrices]
            gradients = [matrix.grad for matrix in matrices]
            if hasattr(self, "found_inf"):  # under GradScaler, what overflowed counts as zero
                gradients = [gradient.nan_to_num_(0, 0, 0) for gradient in gradients]
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            torch._foreach_lerp_(gradients, momenta, _MOMENTUM)  # Nesterov's look ahead
            update = gradients[0].new_empty(len(matrices), rows, columns, dtype=self.precision)
            torch._foreach_copy_(update.unbind(), gradients)
            torch._foreach_copy_(gradients, orthogonalised(update).unbind())
            torch._foreach_mul_(matrices, 1 - rate * group["weight_decay"])
            torch._foreach_add_(matrices, gradients, alpha=-rate * max(1, rows / columns) ** 0.5)


def make_optimizers(
    model: MusicTransformer, config: TrainingConfig, precision: torch.dtype
) -> list[torch.optim.Optimizer]:
    matrices: list[Tensor] = [m.weight for m in model.stack.modules() if isinstance(m, nn.Linear)]
    rest = [p for p in model.parameters() if not any(p is matrix for matrix in matrices)]
    adam = torch.optim.AdamW(rest, config.adam_rate, (0.9, 0.95), weight_decay=0, fused=True)
    optimizers: list[torch.optim.Optimizer] = [adam]
    if config.optimizer == "muon":
        optimizers.append(Muon(matrices, config.muon_rate, config.weight_decay, precision))
    else:
        adam.add_param_group({"params": matrices, "weight_decay": config.weight_decay})
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["peak"] = group["lr"]
    return optimizers


def rate_share(config: TrainingConfig, progress: float) -> float:
    """Of the peak rate: a short rise, flat, then a straight line to zero as the budget ends."""
    rise = max(progress / config.warmup_share, 0.1) if config.warmup_share else 1
    fall = (1 - progress) / config.decay_share if config.decay_share else 1
    return min(rise, 1, fall)

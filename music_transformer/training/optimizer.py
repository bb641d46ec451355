"""Muon for the blocks' matrices, AdamW for the rest, and their schedule."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from music_transformer.config import TrainingConfig
from music_transformer.nn import MusicTransformer

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Jordan et al. 2024


def _orthogonalised(x: Tensor) -> Tensor:
    """Push the singular values of wide matrices, (count, rows, columns), towards 1."""
    a, b, c = _NEWTON_SCHULZ
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        polynomial.diagonal(dim1=1, dim2=2).add_(a)
        x = polynomial @ x
    return x


class Muon(torch.optim.Optimizer):
    """`torch.optim.Muon`, but with matrices of one shape in one batch, and a choice of precision.

    PyTorch's always works in bf16, which a processor without it emulates very slowly.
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
            update = torch.stack([gradient.to(self.precision) for gradient in gradients])
            update = _orthogonalised(update.mT).mT if rows > columns else _orthogonalised(update)
            update = update.to(matrices[0].dtype, memory_format=torch.contiguous_format)
            torch._foreach_mul_(matrices, 1 - rate * group["weight_decay"])
            torch._foreach_add_(
                matrices, update.unbind(), alpha=-rate * max(1, rows / columns) ** 0.5
            )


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

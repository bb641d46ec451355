"""One step of training."""

from collections.abc import Sequence
from contextlib import nullcontext
from importlib.util import find_spec

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel

from music_transformer.config import Config, require
from music_transformer.hardware import autocast, choose_precision, fast_fp32
from music_transformer.nn import Memory, MusicTransformer
from music_transformer.tokens import make_tokenizer
from music_transformer.training.optimizer import make_optimizers, rate_share
from music_transformer.training.ranks import Ranks


class _Loss(nn.Module):
    """Holds the lanes' memory inside DistributedDataParallel, which copies its arguments."""

    def __init__(self, model: MusicTransformer, memory: Memory | None) -> None:
        super().__init__()
        self.model, self.memory = model, memory

    def forward(self, targets: Tensor, **inputs: Tensor) -> Tensor:
        logits = self.model(**inputs, memory=self.memory)
        return cross_entropy(logits.flatten(0, 1), targets.flatten())


class Trainer:
    """A fresh model and its optimisers."""

    def __init__(self, config: Config, device: torch.device, ranks: Ranks) -> None:
        self.config, self.device = config.training, device
        self.precision = choose_precision(self.config.precision, device)
        torch.manual_seed(self.config.seed)
        self.model = MusicTransformer(config.model, make_tokenizer(config.tokenizer).layout)
        self.model.to(device)
        torch.manual_seed(self.config.seed + 1 + ranks.rank)  # each rank has its own dropout
        self.optimizers = make_optimizers(self.model, self.config, self.precision)
        self.scaler = torch.GradScaler(device.type, enabled=self.precision == torch.float16)

        for attention in self.model.stack.attentions():
            if self.config.fused_attention:
                require(device.type == "cuda", "training.fused_attention needs a CUDA device")
                require(find_spec("triton"), "training.fused_attention needs Triton")
                from music_transformer.nn.fused import fused_attention

                attention.kernel = fused_attention
            if self.config.compile:  # the kernels are tuned by hand; compile what lies between
                attention.kernel = torch.compiler.disable(attention.kernel)
        self.loss: nn.Module = _Loss(self.model, Memory() if self.config.memory else None)
        if self.config.compile:
            self.loss.compile()
        if ranks.count > 1:
            self.loss = DistributedDataParallel(self.loss, gradient_as_bucket_view=True)

    def gradients(self, batches: Sequence[dict[str, Tensor]]) -> Tensor:
        """Set the gradients of the mean loss over all ranks' batches. Returns this rank's loss."""
        self.model.zero_grad()
        total = torch.zeros((), device=self.device)
        for batch in batches:
            later = isinstance(self.loss, DistributedDataParallel) and batch is not batches[-1]
            with self.loss.no_sync() if later else nullcontext():  # type: ignore[operator]
                with autocast(self.device, self.precision):
                    loss = self.loss(**batch) / len(batches)
                self.scaler.scale(loss).backward()
            total += loss.detach()
        return total

    def step(self, batches: Sequence[dict[str, Tensor]], progress: float) -> Tensor:
        """Returns the loss as a tensor: reading it would make a GPU wait."""
        with fast_fp32():
            loss = self.gradients(batches)
            self._update(progress)
        return loss

    def _update(self, progress: float) -> None:
        for optimizer in self.optimizers:
            self.scaler.unscale_(optimizer)
        parameters = list(self.model.parameters())
        norm = nn.utils.get_total_norm(
            [p.grad for p in parameters if p.grad is not None], foreach=True
        )
        # An fp16 overflow in one optimiser's gradients must zero the other's, not infect them.
        norm = norm.nan_to_num(nan=torch.inf, posinf=torch.inf)
        nn.utils.clip_grads_with_norm_(parameters, self.config.clip, norm, foreach=True)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak"] * rate_share(self.config, progress)
            self.scaler.step(optimizer)
        self.scaler.update()

"""One step of training."""

from collections.abc import Sequence
from contextlib import nullcontext
from copy import deepcopy
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from music_transformer.checkpoint import Checkpoint
from music_transformer.config import Config, require
from music_transformer.hardware import autocast, choose_precision, fast_fp32, keep_freed_memory
from music_transformer.nn import Decoder, Memory, MusicTransformer
from music_transformer.tokens import make_tokenizer
from music_transformer.training.optimizer import make_optimizers, rate_share
from music_transformer.training.ranks import Ranks


class _Loss(nn.Module):
    """Holds the lanes' memory inside DistributedDataParallel, which copies its arguments."""

    def __init__(self, model: Decoder, memory: Memory | None) -> None:
        super().__init__()
        self.model, self.memory = model, memory

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        return self.model.loss(batch, self.memory)


def _new_model(config: Config) -> MusicTransformer:
    return MusicTransformer(config.model, make_tokenizer(config.tokenizer).layout)


class Trainer:
    """A model, fresh or begun from a checkpoint's weights, and all that its next step depends on.

    `result` is the model to validate and keep: the running average of the weights, if there is one.
    """

    def __init__(
        self, config: Config, device: torch.device, ranks: Ranks, start: Checkpoint | None = None
    ) -> None:
        self.config, self.device, self.ranks = config.training, device, ranks
        self.precision = choose_precision(self.config.precision, device)
        if device.type == "cpu":
            keep_freed_memory()
        torch.manual_seed(self.config.seed)
        self.model = _new_model(config)
        if start is not None:
            start.begin(self.model)
        self.model.to(device)
        self.result = deepcopy(self.model) if self.config.average else self.model
        self.optimizers = make_optimizers(self.model, self.config, self.precision)
        self.scaler = torch.GradScaler(device.type, enabled=self.precision == torch.float16)
        self.memory = Memory() if self.config.memory else None
        self.steps, self.begun = 0, start is not None
        self.place: Tensor | None = None  # in the data, after the last batch

        for attention in self.model.stack.attentions():
            if self.config.fused_attention:
                require(device.type == "cuda", "training.fused_attention needs a CUDA device")
                require(find_spec("triton"), "training.fused_attention needs Triton")
                from music_transformer.nn.kernels.fused import fused_attention

                attention.kernel = fused_attention
            if self.config.compile:  # the kernels are tuned by hand; compile what lies between
                attention.kernel = torch.compiler.disable(attention.kernel)
        self.loss: nn.Module = _Loss(self.model, self.memory)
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
                    inputs = {name: batch[name] for name in batch if name != "place"}
                    loss = self.loss(inputs) / len(batches)
                self.scaler.scale(loss).backward()
            total += loss.detach()
        return total

    def step(self, batches: Sequence[dict[str, Tensor]], progress: float) -> Tensor:
        """Returns the loss as a tensor: reading it would make a GPU wait."""
        if self.model.stack.config.dropout:  # seeded anew, so a resumed run needs no random state
            seeds = np.random.SeedSequence([self.config.seed, self.ranks.rank, self.steps])
            torch.manual_seed(seeds.generate_state(1)[0])
        with fast_fp32():
            loss = self.gradients(batches)
            self._update(progress)
        self.steps, self.place = self.steps + 1, batches[-1].get("place")
        if self.result is not self.model:
            with torch.no_grad():
                average, latest = (list[Tensor](m.parameters()) for m in (self.result, self.model))
                share = 1 / (1 + self.config.average * (self.steps - 1))
                torch._foreach_lerp_(average, latest, share)
        return loss

    def state(self) -> dict[str, Any]:
        """Every rank must ask. It shares tensors with the trainer, so write it before a step."""
        memory = self.memory and {
            "inputs": {layer: x.cpu() for layer, x in self.memory.inputs.items()},
            "marks": None if self.memory.time_pitch is None else self.memory.time_pitch.cpu(),
        }
        return {
            "steps": self.steps,
            "model": self.model.state_dict(),
            "result": self.result.state_dict(),
            "optimizers": [optimizer.state_dict()["state"] for optimizer in self.optimizers],
            "scaler": self.scaler.state_dict(),
            "ranks": self.ranks.gathered({"place": self.place, "memory": memory}),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Rates come from the config. A rank that the state lacks starts its data afresh."""
        self.steps = state["steps"]
        self.result.load_state_dict(state["result"])
        self.model.load_state_dict(state["model"])
        for optimizer, moments in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        for own in state["ranks"][self.ranks.rank :][:1]:
            self.place = own["place"]
            if self.memory is not None:
                inputs, marks = own["memory"]["inputs"], own["memory"]["marks"]
                self.memory.inputs = {layer: x.to(self.device) for layer, x in inputs.items()}
                self.memory.time_pitch = None if marks is None else marks.to(self.device)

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

"""One step of training."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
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
from music_transformer.networks import new_network
from music_transformer.nn import Decoder, Memory
from music_transformer.training.optimizer import make_optimizers, rate_share
from music_transformer.training.ranks import Ranks


class _Loss(nn.Module):
    """`model.loss` as a module, to compile or to wrap in DistributedDataParallel.

    It holds the memory itself, since that wrapper would copy an argument.
    """

    def __init__(self, model: Decoder, memory: Memory | None) -> None:
        super().__init__()
        self.model = model
        self.memory = memory

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        return self.model.loss(batch, self.memory)


class Trainer:
    """A model, fresh or begun from a checkpoint's weights, and all that its next step depends on.

    `result` is the model to validate and keep: the running average of the weights, if there is one.
    """

    def __init__(
        self, config: Config, device: torch.device, ranks: Ranks, start: Checkpoint | None = None
    ) -> None:
        self.config = config.training
        self.device = device
        self.ranks = ranks
        self.precision = choose_precision(self.config.precision, device)
        if device.type == "cpu":
            keep_freed_memory()
        torch.manual_seed(self.config.seed)
        self.model = new_network(config)
        if start is not None:
            start.initialise(self.model)
        self.model.to(device)
        self.result = deepcopy(self.model) if self.config.average else self.model
        self.optimizers = make_optimizers(self.model, self.config, self.precision)
        self.scaler = torch.GradScaler(device.type, enabled=self.precision == torch.float16)
        self.memory = Memory() if self.config.memory else None
        self.steps = 0
        self.begun = start is not None
        self.place: Tensor | None = None  # where in the data the last batch ended

        self._choose_kernels()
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
            inputs = {name: tensor for name, tensor in batch.items() if name != "place"}
            with self._syncing_gradients(batch is batches[-1]):
                with autocast(self.device, self.precision):
                    loss = self.loss(inputs) / len(batches)
                self.scaler.scale(loss).backward()
            total += loss.detach()
        return total

    def step(self, batches: Sequence[dict[str, Tensor]], progress: float) -> Tensor:
        """Update the weights once. `progress` is the share of the run that is done.

        Returns the loss as a tensor, since reading it would make a GPU wait.
        """
        if self.model.stack.config.dropout:  # seeded anew, so a resumed run needs no random state
            seeds = np.random.SeedSequence([self.config.seed, self.ranks.rank, self.steps])
            torch.manual_seed(seeds.generate_state(1)[0])
        with fast_fp32():
            loss = self.gradients(batches)
            self._update(progress)
        self.steps += 1
        self.place = batches[-1].get("place")
        if self.result is not self.model:
            self._update_average()
        return loss

    def state(self) -> dict[str, Any]:
        """All that `restore` needs. Every rank must call this.

        It shares tensors with the trainer, so write it before the next step.
        """
        memory = None
        if self.memory is not None:
            on_cpu = self.memory.to(torch.device("cpu"))
            memory = {"inputs": on_cpu.inputs, "marks": on_cpu.time_pitch}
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
        shapes = {name: tensor.shape for name, tensor in state["model"].items()}
        fits = shapes == {name: tensor.shape for name, tensor in self.model.state_dict().items()}
        require(fits, "this run's model has other features than today's: go on with --from")
        self.result.load_state_dict(state["result"])
        self.model.load_state_dict(state["model"])
        for optimizer, moments in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        if self.ranks.rank >= len(state["ranks"]):
            return
        own = state["ranks"][self.ranks.rank]
        self.place = own["place"]
        if self.memory is not None:  # changed in place, since `self.loss` holds it too
            stored = Memory(own["memory"]["inputs"], own["memory"]["marks"]).to(self.device)
            self.memory.inputs = stored.inputs
            self.memory.time_pitch = stored.time_pitch

    def _choose_kernels(self) -> None:
        for attention in self.model.stack.attentions():
            if self.config.fused_attention:
                require(self.device.type == "cuda", "training.fused_attention needs a CUDA device")
                require(find_spec("triton"), "training.fused_attention needs Triton")
                from music_transformer.nn.kernels.fused import fused_attention

                attention.kernel = fused_attention
            if self.config.compile:  # the kernels are already tuned; compile what lies between
                attention.kernel = torch.compiler.disable(attention.kernel)

    def _syncing_gradients(self, wanted: bool) -> AbstractContextManager[None]:
        """Ranks need to average their gradients only after the last batch of a step."""
        if isinstance(self.loss, DistributedDataParallel) and not wanted:
            return self.loss.no_sync()
        return nullcontext()

    @torch.no_grad()
    def _update_average(self) -> None:
        average: list[Tensor] = list(self.result.parameters())
        latest: list[Tensor] = list(self.model.parameters())
        share_of_latest = 1 / (1 + self.config.average * (self.steps - 1))
        torch._foreach_lerp_(average, latest, share_of_latest)

    def _update(self, progress: float) -> None:
        """Clip the gradients, and take each optimiser's step at the scheduled rate."""
        for optimizer in self.optimizers:
            self.scaler.unscale_(optimizer)
        parameters = list(self.model.parameters())
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        norm = nn.utils.get_total_norm(gradients, foreach=True)
        # An fp16 overflow in one optimiser's gradients must zero the other's, not infect them.
        norm = norm.nan_to_num(nan=torch.inf, posinf=torch.inf)
        nn.utils.clip_grads_with_norm_(parameters, self.config.clip, norm, foreach=True)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak"] * rate_share(self.config, progress)
            self.scaler.step(optimizer)
        self.scaler.update()

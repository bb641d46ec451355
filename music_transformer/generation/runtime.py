"""Choosing the engine that runs a checkpoint, and making it ready when it is first needed."""

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from music_transformer.checkpoint import Checkpoint
from music_transformer.config import require, require_choice
from music_transformer.errors import MusicTransformerError
from music_transformer.generation.engine import Engine

if TYPE_CHECKING:
    from music_transformer.generation.onnx.engine import Graph
    from music_transformer.nn import Decoder

ENGINES = ("auto", "onnx", "torch")


class Runtime:
    """The engine "onnx" samples on the CPU from an 8-bit copy of the checkpoint, without torch.
    "torch" samples from `model` itself, on `device`. "auto" is the first where it can run.

    `calibration` gives typical inputs of the model, for making the 8-bit copy.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: str,
        engine: str,
        calibration: Callable[[], dict[str, np.ndarray]],
    ) -> None:
        require_choice("the device", device, ("cpu", "cuda"))
        require_choice("the engine", engine, ENGINES)
        require(device == "cpu" or engine != "onnx", "the onnx engine runs on the CPU only")
        self.checkpoint = checkpoint
        self.device = device
        self.engine = engine
        self.calibration = calibration

    @cached_property
    def model(self) -> "Decoder":
        from music_transformer.hardware import choose_device

        return self.checkpoint.build().to(choose_device(self.device))

    def weights(self, prefix: str) -> dict[str, np.ndarray]:
        """In fp32, those of the engine's model whose names begin so."""
        if self.graph is not None:
            stored = self.checkpoint.weights.items()
            return {name: w.astype(np.float32) for name, w in stored if name.startswith(prefix)}
        tensors = self.model.state_dict().items()
        return {name: t.cpu().numpy() for name, t in tensors if name.startswith(prefix)}

    def new_engine(self) -> Engine:
        """With empty caches."""
        if self.graph is not None:
            return self.graph.engine()
        from music_transformer.generation.torch_engine import TorchEngine

        return TorchEngine(self.model)

    @cached_property
    def graph(self) -> "Graph | None":
        """The 8-bit copy, or None where torch samples."""
        if self.engine == "torch" or self.device != "cpu":
            return None
        may_use_torch = self.engine == "auto"
        model = self.checkpoint.config.model
        if model.width // model.heads % 8:
            require(may_use_torch, "the onnx engine needs heads of a multiple of 8 channels")
            return None
        try:
            from music_transformer.generation.onnx.engine import Graph

            return Graph(self.checkpoint, self.calibration)
        except MusicTransformerError:
            raise
        except Exception as error:  # it rests on an exporter that PyTorch means to retire
            first_line = str(error).partition("\n")[0]
            cause = f"the onnx engine cannot start: {first_line}"
            require(may_use_torch, cause)
            warnings.warn(f"{cause}; sampling with torch, which is slower", stacklevel=2)
            return None

"""A checkpoint: one safetensors file whose metadata holds the format, config and a checksum."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from music_transformer.config import Config, require
from music_transformer.errors import MusicTransformerError
from music_transformer.storage import write_atomically
from music_transformer.tokens.cells.features import HEADS

if TYPE_CHECKING:
    from music_transformer.nn import Decoder

FORMAT = 2
FILE = "model.safetensors"
BUNDLED = Path(__file__).with_name("checkpoints")
NON_COMMERCIAL = "piano", "partner"  # the bundled models that have learnt from MAESTRO

_OUTPUT_LAYERS = "head.", "scores."
_FEATURE_TABLES = "labels.", "scores."  # they gain rows when a tokenizer gains features


def _checksum(weights: Mapping[str, np.ndarray], config: str) -> str:
    digest = hashlib.sha256(config.encode())
    for name in sorted(weights):
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(weights[name]).data)
    return digest.hexdigest()


def _with_all_scores(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The outputs of the heads of cells. A feature that is newer than these weights scores 0."""
    outputs = {}
    for (name, head), kind in product(HEADS.items(), ("weight", "bias")):
        stored = weights[f"heads.{name}.output.{kind}"]
        missing = head.options + head.scored.size - len(stored)
        zeros = np.zeros((missing, *stored.shape[1:]), stored.dtype)
        outputs[f"heads.{name}.output.{kind}"] = np.concatenate([stored, zeros])
    return outputs


def bundled_names() -> list[str]:
    return sorted(file.parent.name for file in BUNDLED.glob(f"*/{FILE}"))


def _locate(name: str | Path) -> Path:
    """The file that a bundled model's name, a run's folder or a file's path stands for."""
    bundled = bundled_names()
    path = Path(name).expanduser()
    if name in bundled:
        ambiguous = f"{name} is a bundled model and a folder: write ./{name} for the folder"
        require(not (path / FILE).is_file(), ambiguous)
        return BUNDLED / str(name) / FILE
    require(path.exists(), f"{name}: no such folder or bundled model ({', '.join(bundled)})")
    file = path if path.is_file() else path / FILE
    require(file.is_file(), f"{name}: not a checkpoint: it has no {FILE}")
    return file


@dataclass(frozen=True)
class Checkpoint:
    """Reading one needs no torch and runs no pickle. `facts` say how far its training had got."""

    config: Config
    weights: Mapping[str, np.ndarray]
    facts: Mapping[str, Any]

    @classmethod
    def of(cls, model: "Decoder", config: Config, **facts: Any) -> Self:
        weights = {name: t.detach().cpu().numpy().copy() for name, t in model.state_dict().items()}
        return cls(config, weights, facts)

    @classmethod
    def load(cls, name: str | Path) -> Self:
        """From a bundled model's name, a run's folder or the file itself."""
        path = _locate(name)
        try:
            with safe_open(path, "numpy") as file:
                metadata = file.metadata() or {}
                require("format_version" in metadata, "not a Music Transformer checkpoint")
                version = int(metadata["format_version"])
                require(version <= FORMAT, f"checkpoint format {version} needs a newer release")
                weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            intact = metadata["sha256"] == _checksum(weights, metadata["config"])
            require(intact, "damaged checkpoint: it does not match its checksum")
            config = Config.from_dict(json.loads(metadata["config"]))
            if config.tokenizer.has_cells:
                weights |= _with_all_scores(weights)
            return cls(config, weights, json.loads(metadata["facts"]))
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise MusicTransformerError(f"{path}: damaged checkpoint: {error}") from error
        except MusicTransformerError as error:
            raise MusicTransformerError(f"{path}: {error}") from error

    def save(self, folder: Path) -> None:
        config = json.dumps(asdict(self.config))
        metadata = {
            "format_version": str(FORMAT),
            "config": config,
            "facts": json.dumps(self.facts),
            "sha256": _checksum(self.weights, config),
        }
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / FILE, save(dict(self.weights), metadata))

    def at_temperature(self, temperature: float) -> Self:
        """The checkpoint whose logits are this one's, divided by `temperature`."""
        weights = {
            name: array / temperature if name.startswith(_OUTPUT_LAYERS) else array
            for name, array in self.weights.items()
        }
        return replace(self, weights=weights, facts={**self.facts, "temperature": temperature})

    def fingerprint(self) -> str:
        """A hash of the network: its weights and its shape."""
        return _checksum(self.weights, json.dumps(asdict(self.config.model)))

    def build(self) -> "Decoder":
        """The model, in fp32 on the CPU, ready to evaluate."""
        import torch

        from music_transformer.networks import new_network

        with torch.random.fork_rng(devices=[]):  # loading must not move the caller's generator
            model = new_network(self.config)
        try:
            model.load_state_dict({name: torch.tensor(w) for name, w in self.weights.items()})
        except RuntimeError as error:
            raise MusicTransformerError("damaged checkpoint: its weights do not fit it") from error
        return model.eval()

    def initialise(self, model: "Decoder") -> None:
        """Copy these weights into a model. If it has more features, their rows start at zero."""
        import torch

        tensors = model.state_dict()
        for name, weights in self.weights.items():
            target = tensors.get(name)
            if target is not None and name.startswith(_FEATURE_TABLES):
                target = target.zero_()[: len(weights)]
            if target is None or target.shape != weights.shape:
                raise MusicTransformerError(
                    f"the model to start from has another shape, at {name}: leave its size as it is"
                )
            target.copy_(torch.tensor(weights))

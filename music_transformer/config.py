"""Every setting, with its default. The YAML files in conf/ hold only departures from these."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self, get_args, get_origin

from music_transformer.errors import MusicTransformerError

Norm = Literal["pre", "post", "none"]

_ACCEPTED_TYPES = {int: Integral, float: Real}  # NumPy's numbers will do
_TYPE_NAMES = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


def within(default: Any, low: float, high: float = math.inf) -> Any:
    """A field with an inclusive range."""
    return field(default=default, metadata={"range": (low, high)})


def require(condition: object, message: str) -> None:
    if not condition:
        raise MusicTransformerError(message)


def require_choice(name: str, value: object, choices: tuple[Any, ...]) -> None:
    listed = ", ".join(map(str, choices))
    require(value in choices, f"{name} cannot be {value!r}: choose from {listed}")


def _check_type(name: str, value: object, annotation: Any) -> None:
    if get_origin(annotation) is Literal:
        require_choice(name, value, get_args(annotation))
        return
    allowed = get_args(annotation) or (annotation,)  # the members of a union, or the one type
    if isinstance(value, bool):  # which Python also takes for a number
        fits = bool in allowed
    else:
        fits = isinstance(value, tuple(_ACCEPTED_TYPES.get(kind, kind) for kind in allowed))
    require(fits, f"{name} must be {_TYPE_NAMES.get(allowed[0], 'a group')}, not {value!r}")


def _check_range(name: str, value: float, low: float, high: float) -> None:
    span = f"at least {low}" if high == math.inf else f"from {low} to {high}"
    require(low <= value <= high and value < math.inf, f"{name} must be {span}, not {value}")


@dataclass(frozen=True)
class Settings:
    """A group of settings that checks its types, choices and ranges when it is made.

    Every command pays for importing this, so it does without a validation library.
    """

    prefix: ClassVar[str] = ""

    def __post_init__(self) -> None:
        for setting in fields(self):
            name, value = self.prefix + setting.name, getattr(self, setting.name)
            _check_type(name, value, setting.type)
            if value is not None and "range" in setting.metadata:
                _check_range(name, value, *setting.metadata["range"])
        self.check()

    def check(self) -> None:
        """Refuse combinations that cannot work."""

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Missing keys get their defaults, and a nested mapping becomes its group."""
        types: dict[str, Any] = {setting.name: setting.type for setting in fields(cls)}
        known = ", ".join(types)
        arguments = {}
        for key, value in values.items():
            require(key in types, f"unknown setting {cls.prefix}{key}: choose from {known}")
            is_group = is_dataclass(types[key]) and isinstance(value, Mapping)
            arguments[key] = types[key].from_dict(value) if is_group else value
        return cls(**arguments)


@dataclass(frozen=True)
class ModelConfig(Settings):
    prefix = "model."

    layers: int = within(6, 1)
    width: int = within(256, 8)
    heads: int = within(4, 1)
    feed_forward: int = within(1024, 1)
    activation: Literal["squared_relu", "relu", "single_relu"] = "squared_relu"
    norm: Norm = "pre"
    gates: bool = False
    gate_bias: float = 2.0
    dropout: float = within(0.0, 0, 0.9)
    initialisation: Literal["tuned", "plain"] = "tuned"

    attention: Literal["relative", "absolute"] = "relative"
    window: int = within(512, 2)
    max_distance: int | None = within(None, 1)
    local_block: int | None = within(None, 1)
    relative_bias: bool = True
    relative_pitch_time: bool = False
    bidirectional: bool = False
    score_scale: Literal["head", "width"] = "head"

    positions: Literal["sinusoidal", "learned", "none"] = "sinusoidal"
    position_scale: float = within(0.25, 0)
    concatenate_positions: bool = False
    voice_labels: bool = False
    note_state: bool = True

    encoder_layers: int = within(1, 1)
    encoder_width: int = within(64, 8)

    def check(self) -> None:
        require(self.width % self.heads == 0, "model.width must be a multiple of model.heads")
        require(self.encoder_width % 2 == 0, "model.encoder_width must be even")
        for name in ("max_distance", "relative_pitch_time"):
            require(
                self.attention == "relative" or not getattr(self, name),
                f"model.{name} needs model.attention=relative",
            )
        require(
            (self.max_distance or 0) < self.window,
            "model.max_distance must be less than model.window",
        )
        require(
            self.local_block is None or self.window == 2 * self.local_block,
            "model.window must be twice model.local_block: a block sees itself and the one before",
        )
        require(
            not (self.bidirectional and self.local_block),
            "model.local_block is causal, so it cannot go with model.bidirectional",
        )
        require(
            self.positions != "none" or not self.concatenate_positions,
            "model.concatenate_positions needs positions, but model.positions is none",
        )


@dataclass(frozen=True)
class TokenizerConfig(Settings):
    prefix = "tokenizer."

    name: Literal["performance", "chorale", "cells", "remi", "tsd", "midilike"] = "performance"
    echo: bool = False
    attributes: bool = False
    given: bool = False
    bpe: int = within(0, 0, 30_000)
    merges: str = ""  # what BPE has learnt

    @property
    def has_cells(self) -> bool:
        return self.name == "cells"

    @property
    def is_miditok(self) -> bool:
        return self.name in ("remi", "tsd", "midilike")

    @property
    def for_bands(self) -> bool:
        """Whether it keeps drums and instruments."""
        return self.has_cells or self.is_miditok

    def check(self) -> None:
        merged = self.bpe or self.merges
        require(
            self.is_miditok or not merged, "tokenizer.bpe needs tokenizer=remi, tsd or midilike"
        )
        fits = self.name == "performance" and self.echo
        for name in "attributes", "given":
            needs = f"tokenizer.{name} needs tokenizer=performance, with its echo"
            require(fits or not getattr(self, name), needs)


@dataclass(frozen=True)
class DataConfig(Settings):
    prefix = "data."

    name: Literal["folder", "bach", "maestro", "jsb", "pop909", "lakh"] = "folder"
    test: bool = False
    validation_share: float = within(0.1, 0, 0.5)
    transpose: int = within(3, 0, 12)
    stretch: float = within(0.05, 0, 0.5)
    flatten: float = within(0.0, 0, 1)


@dataclass(frozen=True)
class TrainingConfig(Settings):
    prefix = "training."

    minutes: float | None = within(None, 0.001)
    steps: int | None = within(None, 1)
    batch_size: int = within(8, 1)
    segment: int = within(512, 2)
    accumulate: int = within(1, 1)
    memory: bool = False
    random_positions: bool = True

    optimizer: Literal["muon", "adamw"] = "muon"
    muon_rate: float = within(0.01, 0)
    adam_rate: float = within(0.006, 0)
    weight_decay: float = within(0.05, 0)
    warmup_share: float = within(0.01, 0, 1)
    decay_share: float = within(0.7, 0, 1)
    clip: float = within(1.0, 1e-6)
    average: float = within(0.0, 0, 1)

    validations: int = within(5, 1)
    validation_tokens: int = within(32_768, 1)
    calibrate: bool = False
    seed: int = within(0, 0, 2**32 - 1)

    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    compile: bool = False
    fused_attention: bool = False
    workers: int | None = within(None, 0)


_ONLY_FOR_STREAMS = (
    "model.positions",
    "model.concatenate_positions",
    "model.local_block",
    "model.note_state",
    "tokenizer.echo",
    "training.calibrate",
)


@dataclass(frozen=True)
class Config(Settings):
    """All that describes a training run."""

    model: ModelConfig = field(default_factory=ModelConfig)
    tokenizer: TokenizerConfig = field(default_factory=TokenizerConfig)
    data: DataConfig = field(default_factory=DataConfig)
    training: TrainingConfig = field(default_factory=TrainingConfig)

    def check(self) -> None:
        model, training, chorale = self.model, self.training, self.tokenizer.name == "chorale"
        require(
            not model.bidirectional,
            "model.bidirectional is for encoders: a model that composes would see its own answers",
        )
        for name in ("voice_labels", "relative_pitch_time"):
            require(chorale or not getattr(model, name), f"model.{name} needs tokenizer=chorale")
        require(
            not (chorale and self.data.name == "maestro"),
            "tokenizer=chorale needs music on a grid, and data=maestro is played freely",
        )
        require(
            not (self.tokenizer.has_cells and training.memory),
            "training.memory needs a stream of tokens: cells see earlier bars through features",
        )
        require(
            training.memory or training.segment >= model.window,
            f"crops of training.segment={training.segment} tokens cannot train "
            f"model.window={model.window}: raise the first, or set training.memory=true",
        )
        require(
            not training.fused_attention or model.attention == "relative",
            "training.fused_attention needs model.attention=relative",
        )
        require(
            not (training.fused_attention and training.device == "cpu"),
            "training.fused_attention needs CUDA, but training.device is cpu",
        )

    def unused_settings(self) -> dict[str, str]:
        """The settings that have no effect beside the others, each with what it needs."""
        model, tokenizer = self.model, self.tokenizer
        is_stream = not tokenizer.has_cells
        has_positions = is_stream and model.positions != "none"
        needs = [
            ("model.gate_bias", model.gates, "model.gates=true"),
            ("model.relative_bias", model.attention == "relative", "model.attention=relative"),
            ("model.position_scale", has_positions, "model.positions"),
            ("model.encoder_layers", tokenizer.given, "tokenizer.given=true"),
            ("model.encoder_width", tokenizer.given, "tokenizer.given=true"),
            ("tokenizer.echo", model.note_state, "model.note_state=true"),
            *((key, is_stream, "another tokenizer than cells") for key in _ONLY_FOR_STREAMS),
            ("data.flatten", tokenizer.name == "performance", "tokenizer=performance"),
            ("data.stretch", tokenizer.name != "chorale", "another tokenizer than chorale"),
            ("training.random_positions", has_positions, "model.positions"),
            ("training.muon_rate", self.training.optimizer == "muon", "training.optimizer=muon"),
        ]
        return {key: f"it needs {need}" for key, is_used, need in needs if not is_used}


@dataclass(frozen=True)
class Sampling(Settings):
    """How a token is drawn. A temperature of 0 always takes the likeliest; a top_k of 0 is off."""

    prefix = "sampling."

    temperature: float = within(1.0, 0, 100)
    top_k: int = within(0, 0)
    top_p: float = within(0.98, 1e-6, 1)
    min_p: float = within(0.0, 0, 1)
    anchor: float = within(0.4, 0, 10)


@dataclass(frozen=True)
class Layout:
    """The sizes of a tokenizer's arrays, which is all that the network knows of music."""

    vocabulary: int
    labels: int
    buckets: int
    keys: int = 128
    voices: int = 4
    given: int = 0  # features of given notes
    given_window: int = 0

"""From `key=value` on the command line, through Hydra and conf/, to a checked `Config`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, fields
from itertools import product
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from music_transformer.config import Config, require, require_choice
from music_transformer.errors import MusicTransformerError

_PACKAGE = Path(__file__).parents[1]
# A wheel carries conf/ inside the package; a checkout has it at the top.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def presets(group: str) -> tuple[str, ...]:
    return tuple(sorted(file.stem for file in (CONF / group).glob("*.yaml")))


@contextmanager
def _one_line() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        cause = str(error).strip().splitlines()[0]
        raise MusicTransformerError(f"cannot read the settings: {cause}") from error


def _parsed(overrides: Sequence[str]) -> list[Any]:
    for override in overrides:
        require(
            "=" in override, f"{override} is not key=value; a file goes after --primer or --data"
        )
    with _one_line():
        return OverridesParser.create().parse_overrides(list(overrides))


def sweep(overrides: Sequence[str]) -> list[list[str]]:
    """Every combination of values such as `a=1,2 b=range(3)`."""
    choices = [
        [f"{o.get_key_element()}={value}" for value in o.sweep_string_iterator()]
        if o.is_discrete_sweep()
        else [o.input_line]
        for o in _parsed(overrides)
    ]
    return [list(combination) for combination in product(*choices)]


def values(overrides: Sequence[str]) -> dict[str, Any]:
    """Plain `key=value` pairs, for a command that has no config groups."""
    return {override.key_or_group: override.value() for override in _parsed(overrides)}


def read_config(
    overrides: Sequence[str], base: Config | None = None, preset: bool = True
) -> Config:
    """`base` stands in for the defaults. Without `preset`, its model is not replaced by `tiny`."""
    defaults = asdict(base or Config())
    for override in _parsed(overrides):  # before Hydra, whose messages do not list what is right
        group, _, key = override.key_or_group.partition(".")
        require(not override.is_sweep_override(), f"{override.input_line}: several values need -m")
        require_choice("a group of settings", group, tuple(field.name for field in fields(Config)))
        if not key:
            require_choice(group, override.value(), presets(group))
        elif key not in defaults[group]:
            Config.from_dict({group: {key: None}})
    if not preset and "model" not in values(overrides):
        overrides = [*overrides, "~model"]
    ConfigStore.instance().store("every_setting", defaults)
    with _one_line(), initialize_config_dir(str(CONF), version_base="1.3"):
        composed: Any = OmegaConf.to_container(compose("config", list(overrides)), resolve=True)
    return Config.from_dict(composed)

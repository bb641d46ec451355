"""From `key=value` on the command line, through Hydra and conf/, to a checked `Config`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import MISSING, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from music_transformer.config import Config, require, require_choice
from music_transformer.errors import MusicTransformerError

_PACKAGE = Path(__file__).parents[1]
# A wheel carries conf/ inside the package; a checkout has it at the top.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"

_UNSET = {group: dict.fromkeys(keys, MISSING) for group, keys in asdict(Config()).items()}


class Choices:
    """The presets and single settings of a command line, which Hydra composes once.

    They leave the other settings unset, so that defaults can be chosen later, from the data.
    `keys` are those that the line itself names, such as "model" and "training.steps".
    """

    def __init__(self, overrides: Sequence[str], default_model: bool = True) -> None:
        """With `default_model`, a line that names no preset of a model gets `tiny`."""
        parsed = _parse(overrides)
        for override in parsed:
            _check_name(override)
        self.keys = [override.key_or_group for override in parsed]
        lines = list(overrides)
        if not default_model and "model" not in self.keys:
            lines.append("~model")
        ConfigStore.instance().store("every_setting", _UNSET)
        with _one_line_errors(), initialize_config_dir(str(CONF), version_base="1.3"):
            self._chosen = compose("config", lines)

    def over(self, defaults: Config) -> Config:
        """The defaults, with these choices in their places."""
        with _one_line_errors():
            merged = OmegaConf.merge(asdict(defaults), self._chosen)
            settings: Any = OmegaConf.to_container(merged, resolve=True)
        return Config.from_dict(settings)


def read_config(overrides: Sequence[str]) -> Config:
    return Choices(overrides).over(Config())


def presets(group: str) -> tuple[str, ...]:
    return tuple(sorted(file.stem for file in (CONF / group).glob("*.yaml")))


def sweep(overrides: Sequence[str]) -> list[list[str]]:
    """Every combination of values such as `a=1,2 b=range(3)`."""
    alternatives = []
    for override in _parse(overrides):
        if override.is_discrete_sweep():
            key = override.get_key_element()
            alternatives.append([f"{key}={value}" for value in override.sweep_string_iterator()])
        else:
            alternatives.append([str(override.input_line)])
    return [list(combination) for combination in product(*alternatives)]


def values(overrides: Sequence[str]) -> dict[str, Any]:
    """Plain `key=value` pairs, without presets or defaults."""
    return {override.key_or_group: override.value() for override in _parse(overrides)}


def _parse(overrides: Sequence[str]) -> list[Override]:
    for line in overrides:
        require("=" in line, f"{line} is not key=value; a file goes after --primer or --data")
    with _one_line_errors():
        return OverridesParser.create().parse_overrides(list(overrides))


def _check_name(override: Override) -> None:
    """Hydra would refuse a wrong name too, but without listing the right ones."""
    require(not override.is_sweep_override(), f"{override.input_line}: several values need -m")
    group, _, key = override.key_or_group.partition(".")
    require_choice("a group of settings", group, tuple(_UNSET))
    if key:
        known = ", ".join(_UNSET[group])
        require(key in _UNSET[group], f"unknown setting {group}.{key}: choose from {known}")
    else:
        require_choice(group, override.value(), presets(group))


@contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        cause = str(error).strip().splitlines()[0]
        raise MusicTransformerError(f"cannot read the settings: {cause}") from error

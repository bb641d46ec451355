"""What to train: from the command line, the data, and a model to start from or a run to resume."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from music_transformer.checkpoint import Checkpoint
from music_transformer.cli.settings import read_config, values
from music_transformer.config import Config, TokenizerConfig, require
from music_transformer.datasets.corpus import INDEX, Corpus
from music_transformer.datasets.packing import cached_corpus, open_corpus
from music_transformer.datasets.sources import list_pieces, songs_under
from music_transformer.training.course import Course
from music_transformer.training.defaults import (
    BANDS_FROM,
    band_share,
    fitted,
    following,
    with_merges,
)

OWN_FILES = Path("data", "midi")
_TOKENS = ("name", "bpe", "merges")
_FIXED = ("optimizer", "memory", "seed")


@dataclass(frozen=True)
class Job:
    config: Config
    corpus: Corpus
    data: Path | None
    bands: float = 0.0  # the share of the pieces that are not for piano alone


def new_job(overrides: Sequence[str], data: Path | None, start: Checkpoint | None) -> Job:
    """Defaults give way to what suits the data, that to presets, and those to single settings."""
    base = Config() if start is None else following(start.config)

    def read(tokenizer: Any = None, defaults: Config = base) -> Config:
        """With a tokenizer that the data suggests, unless there is a model to start from."""
        if tokenizer and start is None:
            defaults = replace(defaults, tokenizer=TokenizerConfig(tokenizer))
        return read_config(overrides, defaults, preset=start is None)

    suited = "remi" if any(line.startswith("tokenizer.bpe=") for line in overrides) else None
    require(not read(suited).data.test, "data.test is for evaluate: it is never trained on")
    if data is None and read(suited).data.name == "folder":
        if OWN_FILES.is_dir() and songs_under(OWN_FILES):
            data = OWN_FILES
        else:
            overrides = [*overrides, "data.name=bach"]
    config, bands = read(suited), 0.0
    same = all(getattr(config.tokenizer, key) == getattr(base.tokenizer, key) for key in _TOKENS)
    message = f"the model to start from has tokenizer={base.tokenizer.name}: keep it"
    require(start is None or same, message)

    if data is not None and (data / INDEX).is_file():
        corpus = open_corpus(config.data, read(suited := Corpus(data).tokenizer).tokenizer, data)
    else:
        entries = list_pieces(config.data.name, data)
        bands = band_share(entries) if config.data.name == "folder" else 0.0
        suited = "remi" if bands >= BANDS_FROM and not config.tokenizer.given else suited
        corpus = cached_corpus(entries, config.data, read(suited).tokenizer, data)
    config = read(suited, fitted(base, int(corpus.notes.sum())))
    return Job(with_merges(config, corpus), corpus, data, bands)


def resumed_config(
    config: Config, course: Course, overrides: Sequence[str], minutes: float | None
) -> tuple[Config, Course]:
    """`minutes` are more from now on; `training.steps` and `training.minutes` are totals."""
    asked = read_config(overrides, config, preset=False)
    fixed = _FIXED + ("batch_size",) * config.training.memory
    for group, settings in asdict(asked).items():
        for name, value in settings.items():
            same = value == getattr(getattr(config, group), name)
            advice = "cannot change in a resumed run: start a new one with --from"
            require(same or group == "training" and name not in fixed, f"{group}.{name} {advice}")
    require(minutes is None or minutes > 0, "--minutes must be more than 0")
    named = [name for name in ("minutes", "steps") if f"training.{name}" in values(overrides)]
    budget: dict[str, Any] = {"minutes": None, "steps": None}
    budget |= {name: getattr(asked.training, name) for name in named}
    if minutes is not None:
        budget["minutes"] = course.seconds / 60 + minutes
    training = replace(asked.training, **budget) if any(budget.values()) else asked.training
    if (training.minutes, training.steps) != (config.training.minutes, config.training.steps):
        course = course.extended()
    require(course.progress < 1, "this run has finished: to train it further, add --minutes")
    left = (training.steps or course.step + 1) > course.step
    left = left and (training.minutes is None or training.minutes * 60 > course.seconds)
    done = f"{course.step} steps and {course.seconds / 60:.1f} minutes"
    require(left, f"this run has had {done} already: ask for more than that, or use --minutes")
    return replace(asked, training=training), course

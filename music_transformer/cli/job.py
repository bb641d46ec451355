"""What to train: from the command line, the data, and a model to start from or a run to resume."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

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
_FIXED = ("training.optimizer", "training.memory", "training.seed")


@dataclass(frozen=True)
class Job:
    config: Config
    corpus: Corpus
    data: Path | None
    bands: float = 0.0  # the share of the pieces that are not for piano alone


def new_job(overrides: Sequence[str], data: Path | None, start: Checkpoint | None) -> Job:
    """Defaults give way to what suits the data, that to presets, and those to single settings."""
    base, fresh = (Config(), True) if start is None else (following(start.config), False)
    config = read_config(overrides, base, fresh)
    require(not config.data.test, "data.test is for evaluate: a test split is never trained on")
    if data is None and config.data.name == "folder":
        if OWN_FILES.is_dir() and songs_under(OWN_FILES):
            data = OWN_FILES
        else:
            config = read_config(overrides := [*overrides, "data.name=bach"], base, fresh)
    kept = ("name", "bpe", "merges")
    same = all(getattr(config.tokenizer, key) == getattr(base.tokenizer, key) for key in kept)
    require(fresh or same, f"the model to start from has tokenizer={base.tokenizer.name}: keep it")

    if data is not None and (data / INDEX).is_file():
        corpus, bands = Corpus(data), 0.0
        base = (
            replace(base, tokenizer=replace(base.tokenizer, name=corpus.tokenizer))
            if fresh
            else base
        )  # type: ignore[arg-type]
        corpus = open_corpus(config.data, read_config(overrides, base, fresh).tokenizer, data)
    else:
        entries = list_pieces(config.data.name, data)
        bands = band_share(entries) if config.data.name == "folder" else 0.0
        if fresh and (bands >= BANDS_FROM):
            base = replace(base, tokenizer=TokenizerConfig("remi"))
        name = read_config(overrides, base, fresh).tokenizer.name
        corpus = cached_corpus(entries, config.data, name, data)
    config = read_config(overrides, fitted(base, int(corpus.notes.sum())), fresh)
    return Job(with_merges(config, corpus), corpus, data, bands)


def resumed_config(
    config: Config, course: Course, overrides: Sequence[str], minutes: float | None
) -> tuple[Config, Course]:
    """`minutes` are more from now on; `training.steps` and `training.minutes` are totals."""
    changed = values(overrides)
    fixed = _FIXED + ("training.batch_size",) * config.training.memory
    for key, value in list(changed.items()):
        group, _, name = key.partition(".")
        same = asdict(config).get(group, {}).get(name, changed) == value
        free = group == "training" and name and key not in fixed
        require(same or free, f"{key} cannot change in a resumed run: start a new one with --from")
        if same:
            del changed[key]
    if minutes is not None:
        require(minutes > 0, f"--minutes must be more than 0, not {minutes:g}")
        changed["training.minutes"] = course.seconds / 60 + minutes
    if changed.keys() & {"training.minutes", "training.steps"}:
        config = replace(config, training=replace(config.training, minutes=None, steps=None))
        course = course.extended()
    require(course.progress < 1, "this run has finished: to train it further, add --minutes")
    settings = asdict(config)
    settings["training"] |= {key.removeprefix("training."): v for key, v in changed.items()}
    training = (config := Config.from_dict(settings)).training
    left = (training.steps or course.step + 1) > course.step
    left = left and (training.minutes is None or training.minutes * 60 > course.seconds)
    done = f"{course.step} steps and {course.seconds / 60:.1f} minutes"
    require(left, f"this run has had {done} already: ask for more than that, or use --minutes")
    return config, course

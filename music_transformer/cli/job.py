"""What to train: from the command line, the data, and a model to start from or a run to resume."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from music_transformer.checkpoint import Checkpoint
from music_transformer.cli.settings import Choices
from music_transformer.config import Config, DataConfig, TokenizerConfig, TrainingConfig, require
from music_transformer.datasets.corpus import Corpus, is_corpus
from music_transformer.datasets.packing import cached_corpus, open_corpus
from music_transformer.datasets.sources import Entry, list_pieces, songs_under
from music_transformer.datasets.survey import band_share, free_share
from music_transformer.errors import MusicTransformerError
from music_transformer.training.defaults import (
    MAX_FREE_SHARE,
    fine_tuning_defaults,
    regularised,
    suggested_tokenizer,
    with_merges,
)
from music_transformer.training.state import TrainState

DEFAULT_DATA = Path("data", "midi")
_VOCABULARY_SETTINGS = "name", "bpe", "merges"


@dataclass(frozen=True)
class Job:
    config: Config
    corpus: Corpus
    data: Path | None
    named: Sequence[str]  # the settings that the command line names
    warning: str | None = None  # of what the tokenizer loses of the data


def new_job(overrides: Sequence[str], data: Path | None, start: Checkpoint | None) -> Job:
    """Defaults give way to what suits the data, that to presets, and those to single settings."""
    choices = Choices(overrides, default_model=start is None)
    defaults = Config() if start is None else fine_tuning_defaults(start.config)
    if start is None and "tokenizer.bpe" in choices.keys:
        defaults = replace(defaults, tokenizer=TokenizerConfig("remi"))
    config = choices.over(defaults)
    require(not config.data.test, "data.test is for evaluate: it is never trained on")
    if start is not None:
        _require_same_vocabulary(config.tokenizer, start.config.tokenizer)

    if data is None and config.data.name == "folder":
        if DEFAULT_DATA.is_dir() and songs_under(DEFAULT_DATA):
            data = DEFAULT_DATA
        else:
            config = replace(config, data=replace(config.data, name="bach"))
    source = config.data

    # The data suggests a tokenizer, which a fresh model takes unless the user has chosen one.
    if data is not None and is_corpus(data):
        if start is None:
            packed_for = TokenizerConfig.from_dict({"name": Corpus(data).tokenizer})
            defaults = replace(defaults, tokenizer=packed_for)
        corpus, warning = open_corpus(source, choices.over(defaults).tokenizer, data), None
    else:
        entries = list_pieces(source.name, data)
        if start is None:
            defaults = replace(defaults, tokenizer=suggested_tokenizer(config, entries))
        corpus, warning = _read(entries, source, choices.over(defaults).tokenizer, data)

    config = choices.over(regularised(defaults, int(corpus.notes.sum())))
    config = replace(config, data=replace(config.data, name=source.name))
    return Job(with_merges(config, corpus), corpus, data, choices.keys, warning)


def _read(
    entries: Sequence[Entry], source: DataConfig, tokenizer: TokenizerConfig, path: Path | None
) -> tuple[Corpus, str | None]:
    """The corpus, and a warning if the tokenizer does not suit the music."""
    warning = _what_is_lost(entries, source, tokenizer)
    try:
        return cached_corpus(entries, source, tokenizer, path), warning
    except MusicTransformerError as error:
        if warning is None:
            raise
        raise MusicTransformerError(f"{error}. {warning}") from error


def _what_is_lost(
    entries: Sequence[Entry], source: DataConfig, tokenizer: TokenizerConfig
) -> str | None:
    if tokenizer.has_cells and (share := free_share(entries)) > MAX_FREE_SHARE:
        return (
            f"About {share:.0%} of the pieces were played freely, and cells need bars: to keep "
            "them, use --from piano, or tokenizer=remi for a fresh model of a band"
        )
    may_have_bands = source.name in ("folder", "lakh")
    if may_have_bands and not tokenizer.for_bands and (share := band_share(entries)):
        return (
            f"About {share:.0%} of the pieces have drums or several instruments, and "
            "will be heard as piano without drums: to keep them, use --from band or tokenizer=cells"
        )
    return None


def _require_same_vocabulary(tokenizer: TokenizerConfig, start: TokenizerConfig) -> None:
    same = all(getattr(tokenizer, key) == getattr(start, key) for key in _VOCABULARY_SETTINGS)
    require(same, f"the model to start from has tokenizer={start.name}: keep it")
    # The rows of given notes follow those of attributes, so they would be misread.
    moves_rows = start.given and tokenizer.attributes != start.attributes
    moves_rows |= start.attributes and not tokenizer.attributes
    has = f"tokenizer.attributes={str(start.attributes).lower()}"
    require(not moves_rows, f"the model to start from has {has}: keep it")


def resumed_config(
    saved: Config, state: TrainState, choices: Choices, minutes: float | None
) -> tuple[Config, TrainState]:
    """`minutes` are more from now on; `training.steps` and `training.minutes` are totals."""
    asked = choices.over(saved)
    _require_same_run(asked, saved)
    training = asked.training
    total_steps = training.steps if "training.steps" in choices.keys else None
    total_minutes = training.minutes if "training.minutes" in choices.keys else None
    if minutes is not None:
        require(minutes > 0, "--minutes must be more than 0")
        total_minutes = state.seconds / 60 + minutes
    if total_steps or total_minutes:  # a new budget of either kind replaces both of the old
        training = replace(training, steps=total_steps, minutes=total_minutes)
    if (training.steps, training.minutes) != (saved.training.steps, saved.training.minutes):
        state = state.with_new_budget()
    _require_budget_left(training, state)
    return replace(asked, training=training), state


def _require_same_run(asked: Config, saved: Config) -> None:
    """Only settings of training may change, and not those that the saved state depends on."""
    fixed = {"optimizer", "memory", "seed"}
    if saved.training.memory:  # each row has a memory of its own
        fixed.add("batch_size")
    advice = "cannot change in a resumed run: start a new one with --from"
    before = asdict(saved)
    for group, settings in asdict(asked).items():
        for name, value in settings.items():
            may_change = group == "training" and name not in fixed
            require(may_change or value == before[group][name], f"{group}.{name} {advice}")


def _require_budget_left(training: TrainingConfig, state: TrainState) -> None:
    require(state.progress < 1, "this run has finished: to train it further, add --minutes")
    steps_left = training.steps is None or training.steps > state.step
    time_left = training.minutes is None or training.minutes * 60 > state.seconds
    done = f"{state.step} steps and {state.seconds / 60:.1f} minutes"
    require(
        steps_left and time_left,
        f"this run has had {done} already: ask for more than that, or use --minutes",
    )

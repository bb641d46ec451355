"""The slow work, which a worker does: composing, and making a download."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from music_transformer.checkpoint import FILE, bundled_names
from music_transformer.composer import AUTO, Composer
from music_transformer.composition import Composition
from music_transformer.config import require
from music_transformer.errors import MusicTransformerError
from music_transformer.midi.gap import Gap
from music_transformer.midi.reading import read_midi
from music_transformer.studio.store import Offer, Song, Version, version_id
from music_transformer.studio.worker import Progress
from music_transformer.theory.bars import forced_bars

MOST_VARIATIONS = 8
type Seed = Annotated[int, Field(ge=0, lt=2**53)]  # JavaScript rounds larger ones

_WHERE = {
    "continue": {"bars", "seconds", "primer_bars", "primer_seconds", "instruments"},
    "rewrite": {"infill_bars", "infill", "track"},
    "add": {"infill_bars", "infill", "instruments"},
    "accompany": {"track", "instruments"},
}
_PASSED_ON = {
    *("chords", "key", "tempo", "metre", "novelty", "density", "ending", "loop"),
    *("seed", "temperature"),
}


class Task(BaseModel):
    """What to compose. The fields are named after the options of `generate`."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    task: Literal["continue", "rewrite", "add", "accompany"] = "continue"
    bars: int | None = None
    seconds: float | None = None
    primer_bars: int | None = None
    primer_seconds: float | None = None
    infill_bars: tuple[int, int] | None = None
    infill: tuple[float, float] | None = None
    track: list[int | str] | None = None
    instruments: list[str] = []

    chords: str | None = None
    key: str | None = None
    tempo: float | None = None
    metre: str | None = None
    novelty: float | None = None
    density: float | None = None
    ending: bool = False
    loop: bool = False

    model: str = AUTO
    variations: Annotated[int, Field(ge=1, le=MOST_VARIATIONS)] = 4
    seed: Seed | None = None
    temperature: float | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        others = set().union(*_WHERE.values()) - _WHERE[self.task]
        unused = sorted(others & self.given().keys())
        require(not unused, f"the task {self.task} takes no {' or '.join(unused)}")
        require(
            not (self.infill and self.infill_bars), "give the span in seconds or bars, not both"
        )
        require(self.task != "add" or self.instruments, "name an instrument to add, such as bass")
        require(self.task != "accompany" or len(self.track or []) <= 1, "choose one melody")
        require(self.track != [], "choose at least one part")
        return self

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)

    def label(self, has_music: bool) -> str:
        """A few words for the history."""
        span = ""
        if self.infill_bars:
            first, last = self.infill_bars
            span = f" bar {first}" if first == last else f" bars {first}–{last}"
        elif self.infill:
            span = " {:g}–{:g} s".format(*self.infill)
        if self.task == "rewrite":
            return f"Rewrite{span}"
        if self.task == "add":
            return f"Add {', '.join(self.instruments)}{span and ' in'}{span}"
        if self.task == "accompany":
            return "Accompany"
        if self.ending or self.loop:
            return "Ending" if self.ending else "Loop"
        return "Continue" if has_music else "Start"


def models(folders: list[Path]) -> list[str]:
    """The bundled ones, and then every run under these folders, the latest first."""
    runs = {file for folder in folders for file in folder.rglob(FILE) if file.is_file()}
    latest = [str(file.parent) for file in sorted(runs, key=lambda file: -file.stat().st_mtime)]
    reserved = [AUTO, *bundled_names()]
    return [*reserved, *(f"./{name}" if name in reserved else name for name in latest)]


def warm_up(model: str, progress: Progress) -> None:
    """Load a model while the user is still choosing a task. For "auto", the one for bars."""
    composer = composer_named(model)
    if composer.writer.arranges:
        composer.variations(None, 1, bars=1, instruments=["bass"], progress=progress)
    else:
        composer.runtime.new_engine()


def compose(data: bytes | None, task: Task, progress: Progress) -> tuple[Offer, list[bytes]]:
    """Variations of a MIDI file, or of nothing, and the file of each."""
    try:
        results = _compositions(data, task, progress)
    except MusicTransformerError as error:
        raise MusicTransformerError(_without_flags(str(error))) from error
    offer = Offer(
        label=task.label(has_music=data is not None),
        task=task.given(),
        model=results[0].model,
        seed=results[0].seed,
        variations=[_version(result) for result in results],
    )
    return offer, [result.data for result in results]


def export(data: bytes, song: Song, version: str, suffix: str, _progress: Progress) -> bytes:
    """A "wav" or a "musicxml" file."""
    piece = read_midi(data)
    bars = forced_bars(piece, song.metre, song.tempo) if song.metre or song.tempo else None
    music = Composition(data, 0, 0, "", piece, song.versions()[version].loop, bars)
    return music.audio() if suffix == "wav" else music.musicxml()


def _compositions(data: bytes | None, task: Task, progress: Progress) -> list[Composition]:
    composer, count, given = composer_named(task.model), task.variations, task.given()
    options = {name: given[name] for name in given.keys() & _PASSED_ON}
    options["progress"] = progress
    if task.task == "continue":
        where = {name: given[name] for name in given.keys() & _WHERE["continue"]}
        return composer.variations(data, count, **where, **options)
    assert data is not None
    if task.task == "accompany":
        melody = task.track[0] if task.track else None
        return composer.accompaniments(
            data, count, track=melody, instruments=task.instruments, **options
        )
    options["add"] = task.instruments
    if task.infill is None:
        return composer.arrangements(
            data, count, bars=task.infill_bars, track=task.track, **options
        )
    gap = Gap.open(data, *task.infill, task.track)
    return composer.rewrite(gap.only(()) if task.task == "add" else gap, count, **options)


def _without_flags(message: str) -> str:
    """Some of the package's messages name an option of a command, which is no help on a page."""
    message = re.sub(r" with --[a-z-]+", "", message)
    return re.sub(r": [^:]* --[a-z].*", "", message)  # advice that is only a command


def _version(result: Composition) -> Version:
    new = result.piece[result.is_new]
    return Version(
        id=version_id(result.data),
        new_span=(min(result.join, new.start[0]), new.duration) if len(new) else None,
        new_parts=(np.unique(new.part) + 1).tolist(),
        loop=result.loop,
    )


def composer_named(name: str) -> Composer:
    """A run that is still training is loaded again when its weights have changed."""
    weights = Path(name, FILE)
    return _loaded(name, weights.stat().st_mtime if weights.exists() else 0)


@lru_cache(4)
def _loaded(name: str, _changed: float) -> Composer:
    return Composer.load(name)

"""One browser tab's work: the song, what it was before, and the variations on offer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from music_transformer.checkpoint import FILE, bundled_names
from music_transformer.composer import Composer, model_for
from music_transformer.composition import Composition
from music_transformer.config import require
from music_transformer.errors import MusicTransformerError
from music_transformer.midi.piece import Piece
from music_transformer.midi.reading import open_midi

CONTINUE, ACCOMPANY, REWRITE = MODES = "Continue", "Accompany", "Rewrite a span"
AUTOMATIC = "Automatic"


@dataclass(frozen=True)
class Song:
    name: str
    data: bytes
    piece: Piece


@dataclass(frozen=True)
class Request:
    """What the controls ask for. `track` counts the song's parts from 1."""

    mode: str
    model: str
    seconds: float
    start: float | None
    stop: float | None
    track: int | None
    temperature_scale: float
    count: int


def models(folders: list[Path]) -> list[str]:
    """The bundled ones, and then every run under these folders, the latest first."""
    runs = {file for folder in folders for file in folder.rglob(FILE)}
    latest = sorted(runs, key=lambda file: -file.stat().st_mtime)
    bundled = bundled_names()
    shown = (str(file.parent) for file in latest)
    return [AUTOMATIC, *bundled, *(f"./{name}" if name in bundled else name for name in shown)]


@lru_cache(4)
def _composer(name: str, _changed: float) -> Composer:
    return Composer.load(name)


@dataclass
class Workspace:
    history: list[Song] = field(default_factory=list)
    variations: list[Composition] = field(default_factory=list)
    cancelled: bool = False

    @property
    def song(self) -> Song | None:
        return self.history[-1] if self.history else None

    def open(self, path: Path) -> None:
        try:
            file, piece = open_midi(path)
        except MusicTransformerError as error:
            raise MusicTransformerError(str(error).replace(str(path), path.name)) from error
        self._set_song(Song(path.stem, file.to_bytes(), piece))

    def keep(self, number: int) -> None:
        require(number < len(self.variations), "that variation is no longer on offer")
        kept = self.variations[number]
        self._set_song(Song(self.song.name if self.song else "composition", kept.data, kept.piece))

    def undo(self) -> None:
        require(self.history, "there is nothing to undo")
        self.history.pop()
        self.variations = []

    def _set_song(self, song: Song) -> None:
        self.history.append(song)
        self.variations = []

    def compose(self, request: Request, progress: Callable[[float], object]) -> None:
        """The variations on offer stay as they are if this fails or is cancelled."""

        def watched(share: float) -> None:
            require(not self.cancelled, "cancelled")
            progress(share)

        song, name = self.song, request.model
        require(song or request.mode == CONTINUE, "open a song first, or take the example")
        if name == AUTOMATIC:
            name = (
                "partner" if request.mode == ACCOMPANY else model_for(song.piece if song else None)
            )
        weights = Path(name, FILE)
        composer = _composer(name, weights.stat().st_mtime if weights.exists() else 0)
        options: dict[str, Any] = {
            "temperature": request.temperature_scale * composer.writer.temperature,
            "progress": watched,
        }
        if song is None or request.mode == CONTINUE:
            found = composer.variations(
                song.data if song else None, request.count, request.seconds, **options
            )
        elif request.mode == ACCOMPANY:
            found = composer.accompaniments(
                song.data, request.count, track=request.track, **options
            )
        else:
            require(None not in (request.start, request.stop), "give both ends of the span")
            found = composer.infills(
                song.data, request.start or 0, request.stop or 0, request.count, **options
            )
        require(song is self.song, "the song was changed meanwhile: compose again")
        self.variations = found

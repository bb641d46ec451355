"""The files that the page shows. Each has a folder whose name cannot be guessed."""

import uuid
from collections.abc import Hashable
from pathlib import Path

import numpy as np

from music_transformer.composition import Composition
from music_transformer.render.audio import render
from music_transformer.render.plot import piano_roll
from music_transformer.studio.workspace import Song

LONGEST_PLAYED, _AROUND = 600, 8  # seconds


class MediaFiles:
    def __init__(self, root: Path) -> None:
        self.root, self._sounds = root, dict[Hashable, str]()

    def _path(self, name: str) -> Path:
        (folder := self.root / uuid.uuid4().hex).mkdir()
        return folder / name

    def _written(self, name: str, data: bytes) -> str:
        (path := self._path(name)).write_bytes(data)
        return str(path)

    def midi(self, name: str, data: bytes) -> str:
        return self._written(f"{name[:50]}.mid", data)

    def roll(self, shown: Song | Composition) -> str:
        is_new = (
            shown.is_new if isinstance(shown, Composition) else np.zeros(len(shown.piece), bool)
        )
        figure = piano_roll(shown.piece, is_new)
        figure.set_size_inches(11, 2.9)
        figure.savefig(path := self._path("roll.png"), dpi=100)
        return str(path)

    def sound(self, played: Song | Composition, player: Hashable) -> str:
        """A song from its start; a variation from a little before its new notes."""
        start, stop = 0.0, np.inf
        if isinstance(played, Composition) and len(new := played.piece[played.is_new]):
            start, stop = max(new.start[0] - _AROUND, 0), new.duration + _AROUND
        span = start, min(stop, start + LONGEST_PLAYED)
        if player in self._sounds:  # these are the large files
            Path(self._sounds.pop(player)).unlink(missing_ok=True)
        self._sounds[player] = self._written("sound.wav", render(played.data, span=span))
        return self._sounds[player]

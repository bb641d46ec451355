"""Songs and their history on disk: a folder a song, with `song.json` and a MIDI file a version."""

import hashlib
import json
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import BaseModel, Field

from music_transformer.config import require
from music_transformer.errors import MusicTransformerError
from music_transformer.storage import remove_partials, write_atomically

FORMAT = 1
_RECORD = "song.json"
_ID = "^[0-9a-f]{16}$"


class NotFound(MusicTransformerError):
    """No song or version has this id."""


def version_id(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class Version(BaseModel):
    """A MIDI file, which never changes. A model wrote its `new_parts` over `new_span`."""

    id: str = Field(pattern=_ID)
    new_span: tuple[float, float] | None = None  # seconds
    new_parts: list[int] = []  # counted from 1
    loop: float | None = None  # the second at which it goes back to its start


class Offer(BaseModel):
    """The variations that a task gave."""

    label: str
    task: dict[str, Any]
    model: str
    seed: int
    variations: list[Version]


class Step(BaseModel):
    """A state of the song, with the variations that were last made from it."""

    label: str
    version: Version | None = None  # None before there is any music
    offer: Offer | None = None


class Song(BaseModel):
    format: int = FORMAT
    name: str
    metre: str | None = None  # the user's, in place of what is found in each version
    tempo: float | None = None  # likewise
    steps: list[Step] = Field(min_length=1)
    position: int = Field(default=0, ge=0)  # among the steps; those after it have been undone

    @property
    def step(self) -> Step:
        return self.steps[self.position]

    def versions(self) -> dict[str, Version]:
        """All that the history leads to, by id."""
        offered = [each for step in self.steps if step.offer for each in step.offer.variations]
        kept = [step.version for step in self.steps if step.version]
        return {version.id: version for version in offered + kept}

    def keep(self, version: str) -> None:
        """A variation becomes the song. Undoing that puts the same variations on offer again."""
        offer = self.step.offer
        offered = [each.id for each in offer.variations] if offer else []
        require(version in offered, "that variation is no longer on offer")
        assert offer is not None
        index = offered.index(version)
        label = f"{offer.label} (variation {index + 1}, seed {offer.seed})"
        self.position += 1
        self.steps[self.position :] = [Step(label=label, version=offer.variations[index])]

    def undo(self) -> None:
        require(self.position > 0, "there is nothing to undo")
        self.position -= 1

    def redo(self) -> None:
        require(self.position + 1 < len(self.steps), "there is nothing to redo")
        self.position += 1


class Store:
    """Nothing is held in memory, so several servers can share a folder."""

    def __init__(self, root: Path) -> None:
        root.mkdir(parents=True, exist_ok=True)
        self.root = root
        self.lock = FileLock(root / ".lock")

    def create(self, name: str, data: bytes | None) -> str:
        """A new song from a MIDI file, or an empty one. Gives its id."""
        if data is None:
            return self._create(Song(name=name, steps=[Step(label="Empty")]), [])
        opened = Step(label="Opened", version=Version(id=version_id(data)))
        return self._create(Song(name=name, steps=[opened]), [data])

    def copy(self, song_id: str) -> str:
        with self.lock:
            song = self.read(song_id)
            files = [self.midi(song_id, version) for version in song.versions()]
        song.name += " copy"
        return self._create(song, files)

    def delete(self, song_id: str) -> None:
        with self.lock:
            shutil.rmtree(self._folder(song_id))

    def read(self, song_id: str) -> Song:
        try:
            with self.lock:  # Windows cannot replace a file while it is being read
                record = json.loads((self._folder(song_id) / _RECORD).read_bytes())
            require(record["format"] <= FORMAT, "this song was saved by a newer release")
            song = Song.model_validate(record)
            if song.position >= len(song.steps):
                raise ValueError("the position is past the last step")
        except (OSError, ValueError, KeyError, TypeError) as error:
            problem = f"this song's record is damaged; its MIDI files are in {self.root / song_id}"
            raise MusicTransformerError(problem) from error
        return song

    def midi(self, song_id: str, version: str) -> bytes:
        with self.lock:
            if version not in self.read(song_id).versions():
                raise NotFound("this song has no such version")
            return (self._folder(song_id) / f"{version}.mid").read_bytes()

    def listing(self) -> list[dict[str, Any]]:
        """The songs that can be read and have any music, the latest first."""
        found: list[dict[str, Any]] = []
        with self.lock:
            for record in self.root.glob(f"*/{_RECORD}"):
                with suppress(MusicTransformerError):
                    song_id, changed = record.parent.name, record.stat().st_mtime
                    if (song := self.read(song_id)).versions():
                        found.append({"id": song_id, "name": song.name, "changed": changed})
        return sorted(found, key=lambda song: -song["changed"])

    @contextmanager
    def editing(self, song_id: str, files: list[bytes] | None = None) -> Iterator[Song]:
        """The song is saved, with any new MIDI files, unless the block raises."""
        with self.lock:
            song = self.read(song_id)
            before = song.versions()
            yield song
            folder = self._folder(song_id)
            _write(folder, song, files or [])
            for version in before.keys() - song.versions().keys():
                (folder / f"{version}.mid").unlink(missing_ok=True)
            remove_partials(folder)

    def _create(self, song: Song, files: list[bytes]) -> str:
        folder = self.root / secrets.token_hex(8)
        folder.mkdir()
        _write(folder, song, files)
        return folder.name

    def _folder(self, song_id: str) -> Path:
        if not (re.fullmatch(_ID, song_id) and (self.root / song_id).is_dir()):
            raise NotFound("there is no such song: it may have been deleted")
        return self.root / song_id


def _write(folder: Path, song: Song, files: list[bytes]) -> None:
    """The record comes last, so that it never names a file that is not there."""
    for data in files:
        write_atomically(folder / f"{version_id(data)}.mid", data)
    write_atomically(folder / _RECORD, song.model_dump_json(indent=1).encode())

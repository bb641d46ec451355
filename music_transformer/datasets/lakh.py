"""The Clean MIDI subset of the Lakh MIDI Dataset, and our split of it.

It has no official split. `lakh_split.txt` lists ours, as split/artist/title. A file that is not
listed is left out: it cannot be read, nearly copies another, or is held back.
"""

import re
import tarfile
import unicodedata
import zlib
from functools import cache
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from filelock import FileLock

from music_transformer.config import require
from music_transformer.datasets.files import File, files_under
from music_transformer.errors import MusicTransformerError
from music_transformer.midi.events import MAX_BYTES
from music_transformer.storage import cache_folder, rename

_SPLITS = ("train", "validation")


def split_files(path: Path) -> list[tuple[File, str]]:
    """Each song and its split: by its folder if `path` has one for each split, else by the list."""
    if all((path / split).is_dir() for split in _SPLITS):
        songs = [file for file in files_under(path) if file.name.lower().endswith(".mid")]
        found = [(file, file.name.partition("/")[0]) for file in songs]
    else:
        files = files_under(_as_zip(path) if path.name.endswith((".tar.gz", ".tgz")) else path)
        found = [(file, _listed().get(_key(file.name), "")) for file in files]
    found = [(file, split) for file, split in found if split in _SPLITS]
    require(found, f"{path}: no songs of Lakh's Clean MIDI, such as ABBA/Eagle.mid")
    return found


@cache
def _listed() -> dict[str, str]:
    lines = Path(__file__).with_name("lakh_split.txt").read_text("utf-8").splitlines()
    return {_key(line): line.partition("/")[0] for line in lines}


def _key(name: str) -> str:
    """Artist and title, without case, accents and signs, which unpacking can change."""
    plain = unicodedata.normalize("NFKD", name).casefold()
    return "/".join(re.sub(r"[^a-z0-9 .]", "", part).strip(" .") for part in plain.split("/")[-2:])


def _as_zip(archive: Path) -> Path:
    """A .tar.gz can only be read from its start, so its listed songs are copied once to a zip."""
    require(archive.is_file(), f"{archive}: No such file or directory")
    status = archive.stat()
    folder = cache_folder("downloads")
    target = folder / f"lakh-{status.st_size}-{status.st_mtime_ns}.zip"
    with FileLock(folder / "lakh.lock"):
        if not target.exists():
            unfinished = folder / "lakh.partial"
            try:
                _copy_listed(archive, unfinished)
                rename(unfinished, target)
            except (tarfile.TarError, EOFError, zlib.error) as error:
                message = f"{archive}: not a whole .tar.gz: delete it, and fetch it again"
                raise MusicTransformerError(message) from error
            finally:
                unfinished.unlink(missing_ok=True)
    return target


def _copy_listed(archive: Path, target: Path) -> None:
    with (
        tarfile.open(archive, "r:gz") as source,
        ZipFile(target, "w", ZIP_DEFLATED, compresslevel=1) as copy,
    ):
        for member in source:
            is_song = member.isfile() and member.size <= MAX_BYTES
            if is_song and _key(member.name) in _listed():
                stream = source.extractfile(member)
                assert stream is not None
                copy.writestr(member.name.encode(errors="replace").decode(), stream.read())

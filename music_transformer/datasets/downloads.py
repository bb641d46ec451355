"""Fetching a named data set, once, into the cache."""

from dataclasses import dataclass
from pathlib import Path

from music_transformer.errors import MusicTransformerError
from music_transformer.storage import cache_folder


@dataclass(frozen=True)
class Download:
    address: str
    sha256: str | None  # None where the authors publish none


_GITHUB = "https://github.com"
DOWNLOADS = {
    "maestro": Download(
        "https://storage.googleapis.com/magentadata/datasets/maestro/v3.0.0/maestro-v3.0.0-midi.zip",
        "70470ee253295c8d2c71e6d9d4a815189e35c89624b76d22fce5a019d5dde12c",
    ),
    "jsb": Download(
        f"{_GITHUB}/czhuang/JSB-Chorales-dataset/raw/9a7f733ddb4ed91f48da64ac7f0f621c34aadd4d/Jsb16thSeparated.json",
        "79294cc374f9252e95ef4b703161524c1c53dc1f712c236f00f1c1f5d54af5a7",
    ),
    "pop909": Download(
        f"{_GITHUB}/music-x-lab/POP909-Dataset/raw/d83e6edba6872a704f5d3b8b32f5cb540088dae6/POP909.zip",
        "32cedcc22585eff9c090791941a0c4e5e6372daa2a11f7b04bd038f941ac32c6",
    ),
    "lakh": Download("http://hog.ee.columbia.edu/craffel/lmd/clean_midi.tar.gz", None),
}


def fetch(name: str) -> Path:
    """The data set's file. A copy that the user has put in its place is checked, and used."""
    import pooch

    download, folder = DOWNLOADS[name], cache_folder("downloads")
    path = folder / download.address.rpartition("/")[2]
    if download.sha256 and path.exists() and pooch.file_hash(str(path)) != download.sha256:
        raise MusicTransformerError(
            f"{path} does not match its checksum: delete it, or give it as --data"
        )
    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(download.address, download.sha256, path.name, folder, progressbar=True)
    except (OSError, ValueError) as error:  # the errors of `requests` are OSErrors
        cause = "cannot download" if isinstance(error, OSError) else "a wrong checksum for"
        advice = f"fetch {download.address} and put it in {folder}, or give it as --data"
        raise MusicTransformerError(f"{cause} data={name}: {advice}") from error
    return path

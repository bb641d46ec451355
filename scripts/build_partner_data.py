"""Build the folder that the `partner` model learns from. The data sets download if not given."""

import argparse
from pathlib import Path

from music_transformer.datasets.sources import list_pieces
from music_transformer.errors import MusicTransformerError

EVERY_NTH_PERFORMANCE = 8


def build(folder: Path, pop909: Path | None, maestro: Path | None) -> int:
    """POP909's training songs and some of MAESTRO's, in its table's order. Returns how many."""
    if folder.exists():
        raise MusicTransformerError(f"{folder} exists already: name a new folder")
    songs = [entry for entry in list_pieces("pop909", pop909) if entry.split == "train"]
    performances = [entry for entry in list_pieces("maestro", maestro) if entry.split == "train"]
    contents = {}
    for entry in songs + performances[::EVERY_NTH_PERFORMANCE]:
        if entry.file is None:
            raise MusicTransformerError(f"{entry.name}: No such file or directory")
        contents[Path(entry.name).name] = entry.file.read()
    folder.mkdir(parents=True)
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return len(contents)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder, for train.py's --data")
    parser.add_argument("--pop909", type=Path, metavar="PATH", help="your copy of POP909")
    parser.add_argument("--maestro", type=Path, metavar="PATH", help="your copy of MAESTRO v3.0.0")
    args = parser.parse_args()
    try:
        count = build(args.folder, args.pop909, args.maestro)
    except (MusicTransformerError, OSError) as error:
        raise SystemExit(f"error: {error}") from error
    print(f"Wrote {count} pieces to {args.folder}")


if __name__ == "__main__":
    main()

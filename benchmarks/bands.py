"""How fast the whole generate command writes a minute with `band`, after songs from a folder."""

import os
from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.generating import run_generate
from benchmarks.measure import seconds
from music_transformer import read_midi

NEW_SECONDS = 60
PRIMERS: dict[str, dict[str, int]] = {"30 s": {"primer_seconds": 30}, "the whole song": {}}


class Timing(NamedTuple):
    wall: float  # seconds
    cpu: float
    new_notes: int


def songs_in(folder: Path, count: int) -> list[Path]:
    """Spread evenly through the folder, in order of name."""
    files = sorted(file for file in folder.rglob("*") if file.suffix.lower() == ".mid")
    return files[:: max(len(files) // count, 1)][:count]


def time_command(cache: Path, song: Path, **options: int) -> Timing:
    out = cache / "out.mid"
    command = partial(run_generate, cache, checkpoint="band", primer=song, out=out, **options)
    before = os.times()
    wall = seconds(partial(command, seconds=NEW_SECONDS, seed=0))
    after = os.times()
    cpu = after.children_user + after.children_system
    cpu -= before.children_user + before.children_system
    result = read_midi(out)
    return Timing(wall, cpu, int((result.start >= result.duration - NEW_SECONDS).sum()))


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.bands", description=__doc__)
    parser.add_argument("folder", type=Path, help="such as Lakh's validation songs")
    parser.add_argument("--songs", type=int, default=20, help="how many to take (20)")
    args = parser.parse_args()
    songs = songs_in(args.folder, max(args.songs, 1))
    if not songs:
        parser.error(f"{args.folder} has no .mid files")

    with TemporaryDirectory() as folder:
        first = time_command(Path(folder), songs[0])
        print(f"The very first use, which compiles and exports: {first.wall:.1f} s", flush=True)
        for primer, options in PRIMERS.items():
            timings = []
            for song in songs:
                timings.append(timing := time_command(Path(folder), song, **options))
                speed = NEW_SECONDS / timing.wall
                print(f"  {speed:5.1f} times real time, {timing.new_notes:5} notes: {song.name}")
            speeds = [NEW_SECONDS / timing.wall for timing in timings]
            by_cpu = median(NEW_SECONDS / timing.cpu for timing in timings)
            print(
                f"After {primer}, {len(songs)} songs: median {median(speeds):.1f} times real time "
                f"({by_cpu:.1f} by CPU time), least {min(speeds):.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()

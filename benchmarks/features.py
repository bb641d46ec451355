"""Each task of the bundled models against a plain continuation, and sound against its length."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median

from benchmarks.generating import PRIMER, ROOT
from benchmarks.measure import Row, race
from music_transformer import Composer, Composition, read_midi

MELODY = ROOT / "data" / "melody.mid"


def tasks(_: Path | None) -> Iterator[Row]:
    """Through the API, whole calls. Each has a seed of its own, since some music is denser."""
    piano, band, seeds = Composer.load("piano"), Composer.load("band"), count()
    song, length = piano.continue_(PRIMER, 60, seed=0), read_midi(MELODY).duration
    group = band.continue_(None, 30, instruments=["guitar", "bass", "drums"], seed=0)
    jobs: dict[str, Callable[..., Composition]] = {
        "Continuing": partial(piano.continue_, PRIMER, length),
        "Accompanying": partial(piano.accompany, MELODY),
        "Rewriting": partial(piano.infill, song, 19, 19 + length),
        "Continuing a band": partial(band.continue_, group, length),
    }
    results: dict[str, list[Composition]] = {name: [] for name in jobs}

    def run(name: str) -> None:
        results[name].append(jobs[name](seed=next(seeds)))

    times = dict(zip(jobs, race(*(partial(run, name) for name in jobs), rounds=7), strict=True))
    notes = {
        name: median(int(r.is_new.sum()) for r in found[1:]) for name, found in results.items()
    }
    for name in list(jobs)[1:]:
        rates = (60 * length / times[each] for each in (name, "Continuing"))
        yield Row(f"{name}; continuing", next(rates), next(rates), "s of music a minute")
        rates = (notes[each] / times[each] for each in (name, "Continuing"))
        yield Row(f"{name}; continuing", next(rates), next(rates), "notes/s")
    for name, result in (("piano", song), ("a band", results["Continuing a band"][0])):
        (taken,) = race(result.audio, rounds=3)
        yield Row(
            f"Length of {name}; rendering it", 1000 * result.piece.duration, 1000 * taken, "ms"
        )

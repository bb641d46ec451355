"""The key and the pulse of a run of notes, for many runs at once: (runs, notes) in, (runs,) out."""

import numpy as np

# How well each pitch class fits each major scale. The tonic and the fifth break ties.
SCALE_FITS = np.array([np.roll([4, 0, 3, 0, 3, 3, 0, 4, 0, 3, 0, 3], n) for n in range(12)]).T

# Times are in steps of 10 ms.
QUICKEST = 9  # a pulse is a sixteenth, or half or twice one: whichever is from this to twice this
_CHORD, _LONGEST = 5, 400  # only the gaps between these count
_EXACT = 0.3


def tonics(pitch: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return np.einsum("rn,rnt->rt", weight, SCALE_FITS[pitch % 12]).argmax(axis=1)


def folded(steps: np.ndarray) -> np.ndarray:
    """Halved or doubled until they are as long as a pulse."""
    return QUICKEST * 2 ** (np.log2(steps / QUICKEST) % 1)


def pulses(start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The folded gap that best divides the gaps between starts, and the share that it fits."""
    gaps = np.diff(start)
    counts = (gaps > _CHORD) & (gaps < _LONGEST)
    gaps = gaps * counts
    tried = folded(np.maximum(gaps, 1))
    turns = (2 * np.pi / tried).astype("f4")[..., None] * gaps.astype("f4")[:, None]
    best = np.take_along_axis(tried, np.cos(turns).sum(axis=2).argmax(axis=1)[:, None], axis=1)
    whole = np.rint(gaps / best)
    near = abs(gaps / best - whole) < 0.2
    pulse = ((gaps * near).sum(axis=1) + 1e-6 * best[:, 0]) / ((whole * near).sum(axis=1) + 1e-6)
    exact = counts & (abs(gaps - whole * pulse[:, None]) < _EXACT)
    return pulse, exact.sum(axis=1) / (counts.sum(axis=1) + 1)

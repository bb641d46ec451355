"""The finest steady pulse of a run of onsets, for many runs at once.

Times are in hundredths of a second. A pulse is a sixteenth, or half or twice one: whichever lasts
from SHORTEST_PULSE up to twice that.
"""

import numpy as np

SHORTEST_PULSE = 9
_CHORD, _LONGEST_GAP = 5, 400  # only the gaps between these count
_NEAR = 0.2  # of a pulse
_EXACT = 0.3


def folded(length: np.ndarray) -> np.ndarray:
    """Halved or doubled until it is as long as a pulse."""
    return SHORTEST_PULSE * 2 ** (np.log2(length / SHORTEST_PULSE) % 1)


def find_pulses(onsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (runs, notes): each run's pulse, and the share of its gaps that are whole pulses."""
    gaps = np.diff(onsets)
    counted = (gaps > _CHORD) & (gaps < _LONGEST_GAP)
    gaps = gaps * counted

    # Every gap, folded, is a candidate. The best one has the gaps most nearly in phase with it.
    candidates = folded(np.maximum(gaps, 1))
    phases = (2 * np.pi / candidates).astype("f4")[..., None] * gaps.astype("f4")[:, None]
    best = np.cos(phases).sum(axis=2).argmax(axis=1)
    rough = np.take_along_axis(candidates, best[:, None], axis=1)

    # It is refined by all the gaps that nearly fit it, and stays as it is if none does.
    multiple = np.rint(gaps / rough)
    near = abs(gaps / rough - multiple) < _NEAR
    total_time = (gaps * near).sum(axis=1) + 1e-6 * rough[:, 0]
    total_pulses = (multiple * near).sum(axis=1) + 1e-6
    pulse = total_time / total_pulses

    exact = counted & (abs(gaps - multiple * pulse[:, None]) < _EXACT)
    return pulse, exact.sum(axis=1) / (counted.sum(axis=1) + 1)

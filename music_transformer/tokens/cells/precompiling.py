"""On first use, several processes compile the loops at once, and leave them in Numba's cache.

It only saves time: whatever they fail to compile is compiled when it is first called.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numba import typeof

from music_transformer.machine import usable_cores
from music_transformer.tokens.cells import compiling, cursor
from music_transformer.tokens.cells.board import blank_board
from music_transformer.tokens.cells.describe import choice, chord, pitch, position, step, touch
from music_transformer.tokens.cells.features import HEADS, STEP
from music_transformer.tokens.cells.song import NOTE

_ROOT = Path(__file__).parents[3]


def _shares() -> list[list[tuple]]:
    """For each process, some loops, each with an example of its arguments after the board."""
    notes, asked = np.zeros(1, NOTE), {n: np.zeros(1, HEADS[n].question)[0] for n in HEADS}
    return [
        [
            (pitch.describe_pitch, 0, asked["pitch"]),
            (chord.describe_chord, 0, asked["chord"]),
        ],
        [
            (position.describe_position, asked["position"]),
            (touch.describe_touch, notes[0], 0, asked["length"]),
            (step.describe_step, np.zeros(1, STEP)[0]),
        ],
        [
            (cursor.open_cell, 0, 0),
            (cursor.add_note, notes[0]),
            (cursor.close_cell, notes),
            (choice.describe_choice, asked["choice"]),
        ],
    ]


@contextmanager
def precompiling() -> Iterator[None]:
    """The processes work while the block runs, and it waits for them at its end."""
    with ExitStack() as processes:
        if usable_cores() > 1 and not _is_compiled():
            compiling.NOTICE.say()
            for share in range(len(_shares())):
                process = subprocess.Popen(
                    [sys.executable, "-m", __name__, str(share)],
                    cwd=_ROOT,  # so that a checkout need not be installed
                    env=os.environ | {"MUSIC_TRANSFORMER_CACHE": str(_cache_root())},
                    stdin=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )
                processes.enter_context(process)
        yield


def _is_compiled() -> bool:
    """In this process, or in the cache."""
    loop: Any = step.describe_step
    return bool(loop.signatures) or any(compiling.FOLDER.rglob("*describe_step*"))


def _cache_root() -> Path:
    return compiling.FOLDER.absolute().parents[1]


if __name__ == "__main__":
    for loop, *arguments in _shares()[int(sys.argv[1])]:
        loop.compile(tuple(map(typeof, (blank_board(1, 1, 1), *arguments))))

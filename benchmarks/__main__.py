"""Print the CPU table."""

import os
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import torch

from benchmarks.generating import command, endurance, sampling
from benchmarks.measure import HEADER, Sources, show
from benchmarks.preparing import preparing, scaling
from benchmarks.rounding import rounding
from benchmarks.training import faults, feeding, loop, memory, steps

_OF_GENERATING = endurance, sampling, command, rounding
_OF_TRAINING = preparing, scaling, steps, faults, memory, loop, feeding
PARTS = {part.__name__: part for part in (*_OF_GENERATING, *_OF_TRAINING)}
# With these, glibc never hands memory back to the system.
_NO_PAGE_FAULTS = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}

if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=PARTS, default=PARTS)
    add("--maestro", type=Path, help="your copy, for `rounding`, `preparing`, `loop` and `feeding`")
    add("--lakh", type=Path, help="a folder of songs with bars, for `feeding`")
    add("--reference", type=Path, help="layers.py of relative-global-attention, for `steps`")
    args = parser.parse_args()
    sources = Sources(args.maestro, args.lakh, args.reference)
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads\n\n{HEADER}", flush=True)
    for name in args.only:  # each in a new process, since the heap that one leaves changes the next
        allocator = patch.dict(os.environ, _NO_PAGE_FAULTS if name == "steps" else {})
        with allocator, ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(show, PARTS[name], sources).result()

"""Print the CPU table."""

from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import torch

from benchmarks.features import tasks
from benchmarks.generating import command, endurance, sampling
from benchmarks.measure import HEADER, show
from benchmarks.preparing import preparing, scaling
from benchmarks.rounding import rounding
from benchmarks.training import loop, memory, steps

_ALL = endurance, sampling, command, tasks, rounding, preparing, scaling, steps, memory, loop
PARTS = {part.__name__: part for part in _ALL}

if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--maestro", type=Path, help="your copy, for `rounding` and `preparing`")
    args = parser.parse_args()
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads\n\n{HEADER}", flush=True)
    for name in args.only:  # each in a new process, since the heap that one leaves changes the next
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(show, PARTS[name], args.maestro).result()

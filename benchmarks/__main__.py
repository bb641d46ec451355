"""Print the CPU table."""

from argparse import ArgumentParser
from pathlib import Path

import torch

from benchmarks.features import tasks
from benchmarks.generating import command, endurance, sampling
from benchmarks.measure import HEADER
from benchmarks.preparing import preparing, scaling
from benchmarks.rounding import rounding
from benchmarks.training import loop, memory, steps

# Training goes last, since the memory that it keeps would hide any growth in `endurance`.
_ALL = endurance, sampling, command, tasks, rounding, preparing, scaling, steps, memory, loop
PARTS = {part.__name__: part for part in _ALL}

if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--maestro", type=Path, help="your copy, for `rounding` and `preparing`")
    args = parser.parse_args()
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads\n\n{HEADER}")
    for name in args.only:
        for row in PARTS[name](args.maestro):
            print(row, flush=True)

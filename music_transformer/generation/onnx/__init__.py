"""Sampling on the CPU with ONNX Runtime, from an 8-bit export of a model's cached step.

`engine` runs the graph, `store` keeps it on disk, and `export` makes it on a model's first use.
Only `export`, and the modules that it imports, need torch.
"""

import os

# ONNX Runtime's builds report to Microsoft, unless this is set before the library starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# Its tiled attention kernel is a tenth slower for single queries, and this is the only switch.
os.environ.setdefault("ORT_GQA_DISABLE_FLASH_ATTENTION", "1")

# The slots that the graph's cache has beyond the window. That many tokens can be read in one step,
# and the engine moves the cache's contents to the front once in that many tokens.
SPARE_SLOTS = 64

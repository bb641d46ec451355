"""Exported graphs on disk: each model is exported on its first use, and read back after that."""

import hashlib
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np
import onnxruntime

from music_transformer.checkpoint import Checkpoint
from music_transformer.storage import cache_folder, write_atomically

# Add one whenever the same checkpoint should give another graph: after a change to the export, to
# what a network computes, or to the names, shapes or types of its inputs.
EXPORT_VERSION = 2

_KEPT_FILES = 16
_CHECKSUM_BYTES = hashlib.sha256().digest_size

Calibration = Callable[[], Mapping[str, np.ndarray]]

logger = logging.getLogger(__name__)


def exported(checkpoint: Checkpoint, calibration: Calibration) -> bytes:
    """The checkpoint's ONNX graph, from the cache folder if it is there and whole.

    `calibration` gives typical inputs (see `export`), and is called only if an export is needed.
    """
    name = file_name(checkpoint)
    graph = _read(name)
    if graph is None:
        logger.info("Preparing this model for fast sampling, which takes a few seconds, once")
        graph = _export(checkpoint, calibration())
        with suppress(OSError):  # with no room for a cache, the next run exports again
            _write(name, graph)
    return graph


def file_name(checkpoint: Checkpoint) -> str:
    """A name that changes with the weights, the config, the export and the runtime."""
    model = hashlib.sha256(f"{checkpoint.fingerprint()} {checkpoint.config}".encode())
    return f"{model.hexdigest()[:32]}-v{EXPORT_VERSION}-{onnxruntime.__version__}.step"


def _export(checkpoint: Checkpoint, arrays: Mapping[str, np.ndarray]) -> bytes:
    from music_transformer.generation.onnx.export import export  # imports torch, which is slow

    model = checkpoint.build()
    return export(model, {name: arrays[name] for name in model.input_names})


def _read(name: str) -> bytes | None:
    try:
        stored = (cache_folder("exports") / name).read_bytes()
    except OSError:
        return None
    graph, checksum = stored[:-_CHECKSUM_BYTES], stored[-_CHECKSUM_BYTES:]
    return graph if hashlib.sha256(graph).digest() == checksum else None


def _write(name: str, graph: bytes) -> None:
    """Store the graph with its checksum after it, and delete all but the newest files."""
    folder = cache_folder("exports")
    write_atomically(folder / name, graph + hashlib.sha256(graph).digest())
    oldest_first = sorted(folder.glob("*.step"), key=lambda path: path.stat().st_mtime)
    for path in oldest_first[:-_KEPT_FILES]:
        path.unlink()

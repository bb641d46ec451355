"""From a checkpoint to the step that ONNX Runtime runs.

A recipe is the traced step without the checkpoint's weights. Tracing one needs torch, so the
bundled models come with theirs. The runtime then rounds the weights, and the result is cached.
"""

import hashlib
import zlib
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime

from music_transformer.checkpoint import BUNDLED, Checkpoint
from music_transformer.storage import cache_folder, write_atomically

RECIPE = ".recipe"
_EXPORTING = "byte_cache", "byte_weights", "engine", "export", "operators", "steps"
_KEPT_STEPS = 16


def recipe_name(checkpoint: Checkpoint) -> str:
    """After the weights and the traced code, so that none is used once either has changed."""
    package, key = Path(__file__).parents[1], hashlib.sha256(checkpoint.fingerprint().encode())
    exporting = (package / "generation" / f"{name}.py" for name in _EXPORTING)
    for source in *sorted(package.glob("nn/*.py")), *exporting:
        key.update(source.read_text("utf-8").encode())  # whatever its line ends
    return key.hexdigest()[:32] + RECIPE


def step_of(checkpoint: Checkpoint) -> bytes:
    """A cached step ends in its own checksum."""
    recipe = recipe_name(checkpoint)
    name = f"{recipe}-{onnxruntime.__version__}.step"
    with suppress(OSError):
        stored = (cache_folder("exports") / name).read_bytes()
        if hashlib.sha256(stored[:-32]).digest() == stored[-32:]:
            return stored[:-32]
    if bundled := next(BUNDLED.glob(f"*/{recipe}"), None):
        data = _filled(zlib.decompress(bundled.read_bytes()), checkpoint)
    else:
        from music_transformer.generation.export import export

        data = _filled(export(checkpoint), checkpoint)
    with suppress(OSError):  # with no room for a cache, the next run does this again
        folder = cache_folder("exports")
        write_atomically(folder / name, data + hashlib.sha256(data).digest())
        for old in sorted(folder.glob("*.step"), key=lambda p: p.stat().st_mtime)[:-_KEPT_STEPS]:
            old.unlink()
    return data


def _filled(recipe: bytes, checkpoint: Checkpoint) -> bytes:
    """With its weights, its constants worked out, and what the layers share done once."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = 3
    weights = {f"model.{name}": w.astype(np.float32) for name, w in checkpoint.weights.items()}
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(w) for w in weights.values()]
    options.add_external_initializers(list(weights), values)
    with TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(path := Path(folder, "step.onnx"))
        onnxruntime.InferenceSession(recipe, options, ["CPUExecutionProvider"])
        return path.read_bytes()

"""Sampling from a model. Only the engines that need torch import it."""

import os

# ONNX Runtime's builds report to Microsoft, unless this is set before the library starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

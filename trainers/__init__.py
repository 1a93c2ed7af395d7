"""Learns. The `learn` command and the library that it runs on."""

import os

# Unless this is set before it loads, onnxruntime reports its use to its makers, from every worker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.2.0"

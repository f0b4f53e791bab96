"""Imports of other runtimes, which send usage data unless they are told not to beforehand."""

import importlib
import os
import sys
from typing import Any, cast


def import_onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    onnxruntime = importlib.import_module("onnxruntime")
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def import_openvino() -> Any:
    # None makes the import fail, and OpenVINO then uses a stub that sends nothing.
    cast(dict[str, Any], sys.modules)["openvino_telemetry"] = None
    return importlib.import_module("openvino")

"""A small, fast CPU runtime for bidirectional recurrent networks, in batch or as a stream."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ._core import available_isas, isa, version
from ._errors import Error, InputError, ModelError, OutOfMemoryError
from ._extras import import_tools
from ._model import Model, load
from ._records import Limits, NodeCost, Port
from ._stream import Stream

__version__ = version()
__all__ = [
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InputError",
    "Limits",
    "Model",
    "ModelError",
    "ModelMetadata",
    "NodeArg",
    "NodeCost",
    "OutOfMemoryError",
    "Port",
    "RunOptions",
    "SessionOptions",
    "Stream",
    "assert_matches",
    "available_isas",
    "convert",
    "decode",
    "disable_telemetry_events",
    "get_available_providers",
    "get_device",
    "isa",
    "load",
    "predict",
    "set_default_logger_severity",
    "validate",
]

# What running a model does not need is imported on first use. Type checkers and editors get their real signatures.
if TYPE_CHECKING:
    from . import decode
    from ._session import (
        ExecutionMode,
        GraphOptimizationLevel,
        InferenceSession,
        ModelMetadata,
        NodeArg,
        RunOptions,
        SessionOptions,
        disable_telemetry_events,
        get_available_providers,
        get_device,
        set_default_logger_severity,
    )
    from .tools.package import convert  # type: ignore[import-not-found,import-untyped,unused-ignore]
    from .tools.pipeline import predict  # type: ignore[import-not-found,import-untyped,unused-ignore]
    from .tools.validate import assert_matches, validate  # type: ignore[import-not-found,import-untyped,unused-ignore]
else:

    def __getattr__(name: str) -> Any:
        if name == "decode":
            return importlib.import_module(".decode", __name__)
        if name in __all__:
            return getattr(importlib.import_module("._session", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})

    def convert(*arguments: Any, **options: Any) -> Any:
        """convert(source, destination, precision="fp32", ...): writes an ONNX model as a .brnn file."""
        return import_tools("package", "converting a model").convert(*arguments, **options)

    def validate(*arguments: Any, **options: Any) -> Any:
        """validate(model, reference, ...): compares a model's outputs with a reference's."""
        return import_tools("validate", "validating a model").validate(*arguments, **options)

    def assert_matches(*arguments: Any, **options: Any) -> Any:
        """As `validate`, for a test: raises AssertionError past the tolerance."""
        return import_tools("validate", "validating a model").assert_matches(*arguments, **options)

    def predict(*arguments: Any, **options: Any) -> Any:
        """predict(model, file): the answer for a picture, a recording or an array."""
        return import_tools("pipeline", "reading a picture or a recording").predict(*arguments, **options)

"""The names that programs written for onnxruntime use, so that `import brnn_rt as onnxruntime` is all they change."""

from __future__ import annotations

import enum
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ._errors import InputError
from ._model import Model, load
from ._records import Port

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

_CPU = "CPUExecutionProvider"
_PRECISION = "brnn_rt.precision"
_TYPE_NAMES = {"float32": "float", "float64": "double"}


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class RunOptions:
    """None of these changes a run."""

    __slots__ = ("log_severity_level", "log_verbosity_level", "logid", "only_execute_path_to_fetches")

    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False


class SessionOptions:
    """`intra_op_num_threads` and the entry "brnn_rt.precision" count. The rest tune what only onnxruntime has."""

    intra_op_num_threads = 0
    inter_op_num_threads = 0
    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    enable_cpu_mem_arena = True
    enable_mem_pattern = True
    enable_mem_reuse = True
    use_deterministic_compute = False
    log_severity_level = -1
    log_verbosity_level = 0
    logid = ""
    # These two ask for a file that is never written, so a session refuses them.
    enable_profiling = False
    optimized_model_filepath = ""

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise InputError(f"the session options have no entry {key!r}")
        return self._entries[key]


class NodeArg(NamedTuple):
    name: str
    type: str
    shape: list[int | str | None]


class ModelMetadata(NamedTuple):
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """Stands in for onnxruntime's class, on an ONNX or .brnn file or its bytes. `model` is the brnn_rt.Model."""

    __module__ = "brnn_rt"

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        disabled_optimizers: Sequence[str] | None = None,
        enable_fallback: bool = True,
    ) -> None:
        self._options = options = sess_options or SessionOptions()
        for name, instead in (
            ("enable_profiling", "brnn bench --profile"),
            ("optimized_model_filepath", "brnn convert"),
        ):
            if getattr(options, name):
                raise InputError(f"the session option {name} is not supported; use `{instead}`")
        self.set_providers(providers, provider_options)
        threads = options.intra_op_num_threads if options.intra_op_num_threads > 0 else None
        self.model: Model = load(path_or_bytes, threads, options._entries.get(_PRECISION))

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        """The named outputs, or all of them for None or no names."""
        outputs = self.model.run(input_feed)
        if not output_names:
            return list(outputs.values())
        if isinstance(output_names, str) or not all(name in outputs for name in output_names):
            raise InputError(f"expected a list of the outputs {list(outputs)}, got {output_names!r}")
        return [outputs[name] for name in output_names]

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self.model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self.model.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None: conversion makes every initializer a constant."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        source = self.model.metadata.get("source", {})
        texts = ("producer_name", "graph_name", "domain", "doc_string", "graph_doc_string")
        producer, graph, domain, description, graph_description = (source.get(key, "") for key in texts)
        version, custom = source.get("model_version", 0), dict(source.get("metadata_props", {}))
        return ModelMetadata(producer, graph, domain, description, graph_description, version, custom)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [_CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {_CPU: {}}

    def set_providers(
        self, providers: Sequence[Any] | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        """As in onnxruntime's CPU package, any other provider gets a warning, and the CPU."""
        if isinstance(providers, str):
            raise InputError(f"providers is {providers!r}, expected a list")
        for provider in providers or []:
            name = provider if isinstance(provider, str) else provider[0]
            if name != _CPU:
                warnings.warn(f"the provider {name!r} is not available; brnn_rt runs on the CPU", stacklevel=3)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back to."""


def _node_arg(port: Port) -> NodeArg:
    return NodeArg(port.name, f"tensor({_TYPE_NAMES.get(port.dtype.name, port.dtype.name)})", list(port.shape or ()))


def get_available_providers() -> list[str]:
    return [_CPU]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """brnn_rt writes no log."""


def disable_telemetry_events() -> None:
    """brnn_rt sends none."""

"""Other runtimes, each at its best settings for the latency of one input."""

from __future__ import annotations

import importlib
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..peers import import_onnxruntime, import_openvino
from .cases import Case

# Runs the case, and gives its outputs in order.
Call = Callable[[], Any]


@dataclass(frozen=True)
class Peer:
    package: str
    precision: str
    # From a case and a thread count. None if the case has no form for this peer.
    prepare: Callable[[Case, int], Call | None]

    @property
    def is_installed(self) -> bool:
        return find_spec(self.package) is not None

    @property
    def version(self) -> str:
        # Builds such as onnxruntime-gpu have the same package under another name.
        return version(packages_distributions()[self.package][0])


def _session(path: Path, threads: int, **settings: Any) -> Any:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    settings |= {"intra_op_num_threads": threads, "inter_op_num_threads": 1, "log_severity_level": 4}
    for name, value in settings.items():
        setattr(options, name, value)
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _onnxruntime(case: Case, threads: int) -> Call | None:
    if case.onnx_file is None:
        return None
    session, feeds = _session(case.onnx_file, threads), case.feeds
    names = [output.name for output in session.get_outputs()]
    return lambda: session.run(names, feeds)


def _onnxruntime_int8(case: Case, threads: int) -> Call | None:
    if case.onnx_file is None:
        return None
    basic = import_onnxruntime().GraphOptimizationLevel.ORT_ENABLE_BASIC
    quantise = importlib.import_module("onnxruntime.quantization").quantize_dynamic
    with TemporaryDirectory() as folder:
        folded, quantised = Path(folder, "folded.onnx"), Path(folder, "quantised.onnx")
        # The quantiser skips weights that are computed, so they are folded first.
        _session(case.onnx_file, 1, graph_optimization_level=basic, optimized_model_filepath=str(folded))
        logging.disable(logging.WARNING)
        try:
            # Its integer convolution is slower than its float one, so convolutions stay as they are.
            quantise(folded, quantised, op_types_to_quantize=["LSTM", "MatMul"], extra_options={"DefaultTensorType": 1})
        finally:
            logging.disable(logging.NOTSET)
        return _onnxruntime(replace(case, onnx_file=quantised), threads)


def _openvino(case: Case, threads: int) -> Call | None:
    if case.onnx_file is None:
        return None
    core, feeds = import_openvino().Core(), case.feeds
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        # It would pin the thread that all the runtimes share.
        "ENABLE_CPU_PINNING": False,
    }
    model = core.read_model(case.onnx_file)
    # It is quicker with fixed shapes, where the model can take them.
    with suppress(RuntimeError):
        model.reshape({name: list(array.shape) for name, array in feeds.items()})
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(feeds, share_inputs=True, share_outputs=True).to_tuple()


def _torch(case: Case, threads: int) -> Call | None:
    if case.stack is None:
        return None
    torch = importlib.import_module("torch")
    torch.set_num_threads(threads)
    module, x = case.stack.to_torch(), torch.from_numpy(case.feeds["x"])

    def call() -> Any:
        with torch.inference_mode():
            return module(x)[:1]

    return call


PEERS = {
    "onnxruntime": Peer("onnxruntime", "fp32", _onnxruntime),
    "openvino": Peer("openvino", "fp32", _openvino),
    "torch": Peer("torch", "fp32", _torch),
    "onnxruntime-int8": Peer("onnxruntime", "int8", _onnxruntime_int8),
}

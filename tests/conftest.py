"""Shared helpers: small ONNX models, references, and the corpus (found through BRNN_CORPUS, else skipped)."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import settings
from onnx import helper, numpy_helper

from brnn_rt.tools.peers import import_onnxruntime

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

CORPUS = Path(os.environ["BRNN_CORPUS"]) if os.environ.get("BRNN_CORPUS") else None
GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}


class Net:
    """Builds an ONNX graph: `net.Relu(net.MatMul(net.input("x", ["T", 4]), net.weights(4, 8)))`.

    An operator's inputs are names, None for an absent one, or anything that NumPy takes as a constant.
    """

    def __init__(self, opset=17, seed=0, prefix=""):
        self.opset, self.prefix, self.rng = opset, prefix, np.random.default_rng(seed)
        self.inputs, self.nodes, self.initializers = [], [], []

    def input(self, name, shape, dtype=np.float32):
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape))
        return name

    def constant(self, value):
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray):
            array = array.astype(np.float32)
        self.initializers.append(numpy_helper.from_array(array, f"{self.prefix}c{len(self.initializers)}"))
        return self.initializers[-1].name

    def weights(self, *shape, scale=0.3):
        return self.constant((self.rng.standard_normal(shape) * scale).astype(np.float32))

    def node(self, op, *inputs, outputs=1, **attributes):
        """One output's name, or a list of them."""
        names = ["" if x is None else x if isinstance(x, str) else self.constant(x) for x in inputs]
        label = attributes.pop("name", f"{self.prefix}{op}{len(self.nodes)}")
        results = [f"{label}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(op, names, results, label, **attributes))
        return results[0] if outputs == 1 else results

    def __getattr__(self, op):
        if not op[0].isupper():
            raise AttributeError(op)
        return lambda *inputs, **attributes: self.node(op, *inputs, **attributes)

    def recurrent(self, op, x, width, hidden, *optional, direction="bidirectional", **attributes):
        """An LSTM, GRU or RNN with random weights. `optional` are its inputs from the lengths on."""
        count, rows = 1 + (direction == "bidirectional"), GATES[op] * hidden
        w, r = (self.weights(count, rows, size, scale=size**-0.5) for size in (width, hidden))
        bias = self.weights(count, 2 * rows)
        return self.node(op, x, w, r, bias, *optional, hidden_size=hidden, direction=direction, **attributes)

    def torch_layer(self, op, x, width, hidden, *optional, **attributes):
        """[T, B, width] to [T, B, directions * hidden], as PyTorch exports it."""
        y = self.recurrent(op, x, width, hidden, *optional, **attributes)
        return self.Reshape(self.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, -1])

    def graph(self, *outputs):
        declared = [helper.make_empty_tensor_value_info(name) for name in outputs]
        return helper.make_graph(self.nodes, f"{self.prefix}graph", self.inputs, declared, self.initializers)

    def model(self, *outputs, **named_outputs):
        """Outputs that are given by keyword take that name."""
        self.nodes += [helper.make_node("Identity", [value], [name]) for name, value in named_outputs.items()]
        domains = {node.domain for node in self.nodes} - {""}
        opsets = [helper.make_opsetid("", self.opset), *(helper.make_opsetid(domain, 1) for domain in domains)]
        model = helper.make_model(self.graph(*outputs, *named_outputs), opset_imports=opsets, ir_version=10)
        return onnx.shape_inference.infer_shapes(model)


def run_onnxruntime(model, feeds):
    """The outputs, as a list, of an ONNX model or file, with none of ONNX Runtime's own rewrites."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"]).run(None, feeds)


def assert_close(got, want, tolerance=2e-5):
    """The same shape, the same NaNs and infinities, and |got - want| <= tolerance * max(1, |want|)."""
    got, want = np.asarray(got, np.float64), np.asarray(want, np.float64)
    assert got.shape == want.shape
    finite = np.isfinite(want)
    np.testing.assert_array_equal(got[~finite], want[~finite])
    error = np.abs(got[finite] - want[finite]) / np.maximum(1, np.abs(want[finite]))
    assert error.max(initial=0) <= tolerance


@dataclass
class Case:
    """A folder of the corpus."""

    folder: Path

    @property
    def model(self):
        return self.folder / "model.onnx"

    @property
    def settings(self):
        return json.loads((self.folder / "case.json").read_text())

    def data(self):
        """A list of (inputs by name, right outputs by name)."""
        sets = {}
        with np.load(self.folder / "data.npz") as arrays:
            for key in arrays:
                group, name = key.split("/", 1)
                sets.setdefault(group, {})[name] = arrays[key]
        return [(sets[f"in{index}"], sets[f"out{index}"]) for index in range(len(sets) // 2)]


def corpus_cases(pattern="*/*"):
    """Parameters for pytest.mark.parametrize. Without the corpus there are none, and the test is skipped."""
    folders = sorted(path.parent for path in CORPUS.glob(f"{pattern}/model.onnx")) if CORPUS else []
    return [pytest.param(Case(folder), id=f"{folder.parent.name}/{folder.name}") for folder in folders]


def corpus_case(name):
    """One case, such as "real/pyannote". Skips the test without it."""
    if CORPUS is None or not (CORPUS / name).is_dir():
        pytest.skip(f"BRNN_CORPUS has no {name}")
    return Case(CORPUS / name)

"""ONNX's own node tests, from the installed package: each passes or is refused, and none is answered wrongly."""

import copy
import re
import warnings
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests

import brnn_rt
from brnn_rt.tools import backend
from brnn_rt.tools.convert.lower import supported_operators

OPERATORS = [name for name in supported_operators() if onnx.defs.has(name)]
# Their node tests all take or give sequences, or there are none. test_operators.py covers them.
WITHOUT_OWN_TEST = {name for name in OPERATORS if "Sequence" in name} - {"ReverseSequence"}


@cache
def cases_by_operator():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    grouped = defaultdict(list)
    for case in cases:
        operators = {node.op_type for node in case.model.graph.node}
        if len(operators) == 1:
            grouped[operators.pop()].append(case)
    return grouped


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def with_constants(model, inputs, first):
    """The model with its inputs from `first` on made constant, as they are in exported files."""
    model = copy.deepcopy(model)
    for declared, value in zip(model.graph.input[first:], inputs[first:], strict=True):
        model.graph.initializer.append(numpy_helper.from_array(as_array(value), declared.name))
    return model


@np.errstate(over="ignore")
def fits_float32(case):
    tensors = [as_array(value) for value in case.data_sets[0][0] if isinstance(value, np.ndarray | onnx.TensorProto)]
    return all(np.array_equal(x, x.astype(np.float32)) for x in tensors if x.dtype == np.float64)


def passes(case, model, inputs, outputs):
    """False if the model is refused."""
    try:
        prepared = backend.prepare(model, threads=1, narrow_float64=fits_float32(case))
    except brnn_rt.ModelError as error:
        assert re.search("cannot be converted:\n  [A-Z]|is a float64 model", str(error)), case.name
        return False
    for got, want in zip(prepared.run([as_array(value) for value in inputs]), map(as_array, outputs), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape), case.name
        # The references for float16 round every step, and brnn_rt only the last.
        floor = 1e-3 if want.dtype == np.float16 else 1e-6
        np.testing.assert_allclose(got, want, case.rtol, max(case.atol, floor), err_msg=case.name)
    return True


def results(case):
    """With computed inputs, with constant parameters, and with everything constant and so folded."""
    ((inputs, outputs),) = case.data_sets
    tensors = all(declared.type.HasField("tensor_type") for declared in case.model.graph.input)
    for count in dict.fromkeys([len(inputs), min(1, len(inputs)), 0] if tensors else [len(inputs)]):
        yield passes(case, with_constants(case.model, inputs, count), inputs[:count], outputs)


@pytest.mark.parametrize("operator", OPERATORS)
def test_operator(operator):
    cases = cases_by_operator()[operator]
    # The first few are tried in every form, and the others until one is accepted.
    passed = [any(list(results(case))) for case in cases[:5]] + [any(results(case)) for case in cases[5:]]
    assert any(passed) or operator in WITHOUT_OWN_TEST


def test_no_recurrent_case_is_refused():
    cases = [case for operator in ("LSTM", "GRU", "RNN") for case in cases_by_operator()[operator]]
    assert len(cases) >= 18
    assert all(all(results(case)) for case in cases)


def test_run_node():
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    outputs = backend.run_node(helper.make_node("Transpose", ["x"], ["y"]), [x])
    np.testing.assert_array_equal(outputs["y"], x.T)
    assert backend.supports_device("CPU")
    assert not backend.supports_device("CUDA:0")


def test_the_manual_lists_every_operator():
    manual = (Path(__file__).parents[2] / "docs/models.md").read_text()
    assert {name.rpartition(".")[2] for name in supported_operators()} <= set(re.findall(r"\w+", manual))

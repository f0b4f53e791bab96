"""int16 and int8: their error, their bounds on any input, and the agreement of the two ways to get them."""

import numpy as np
import pytest
from conftest import Net, corpus_case, run_onnxruntime

import brnn_rt
from brnn_rt.tools.convert.conversion import convert_to_bytes

BOUNDS = {"fp32": 1e-5, "int16": 5e-4, "int8": 2e-2}
NARROW = ["int16", "int8"]


def relative_error(got, want):
    return np.linalg.norm(np.float64(got) - want) / np.linalg.norm(np.float64(want))


def stack(op, width=70, hidden=67):
    net = Net()
    attributes = {"linear_before_reset": 1} if op == "GRU" else {}
    first = net.torch_layer(op, net.input("x", ["T", "B", width]), width, hidden, **attributes)
    return net.model(y=net.torch_layer(op, first, 2 * hidden, hidden, **attributes))


def line_reader():
    net = Net()
    x = net.Conv(net.input("x", ["B", 1, 8, "W"]), net.weights(16, 1, 7, 7, scale=0.15), pads=[0, 3, 0, 3])
    x = net.Conv(net.Relu(x), net.weights(32, 16, 3, 3, scale=0.1), pads=[1, 1, 1, 1])
    x = net.Conv(net.Relu(x), net.weights(64, 32, 2, 1, scale=0.15))
    y = net.torch_layer("LSTM", net.Transpose(net.Squeeze(x, [2]), perm=[2, 0, 1]), 64, 32)
    return net.model(y=net.MatMul(y, net.weights(64, 20)))


def dense(weights, precision):
    net = Net()
    model = net.model(y=net.MatMul(net.input("x", ["rows", len(weights)]), net.constant(np.float32(weights))))
    return brnn_rt.load(model.SerializeToString(), precision=precision)


def noise(*shape):
    return np.random.default_rng(1).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize("op", ["LSTM", "GRU"])
def test_error_of_a_stack(op, precision):
    model, x = stack(op), noise(40, 2, 70)
    got = brnn_rt.load(model.SerializeToString(), precision=precision)(x)
    assert relative_error(got, run_onnxruntime(model, {"x": x})[0]) < BOUNDS[precision]


@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize("op", ["LSTM", "GRU", "RNN"])
@pytest.mark.parametrize(("steps", "width", "hidden"), [(61, 25, 100), (30, 300, 149), (130, 97, 263)])
def test_a_lone_row_which_overlaps_its_projection_equals_one_of_a_batch(steps, width, hidden, op, precision):
    model = brnn_rt.load(stack(op, width, hidden).SerializeToString(), precision=precision)
    x = noise(steps, 2, width)
    np.testing.assert_array_equal(model(x[:, :1]), model(x)[:, :1])


@pytest.mark.parametrize("precision", NARROW)
@pytest.mark.parametrize(("model", "x"), [(stack("LSTM"), noise(9, 2, 70)), (line_reader(), noise(2, 1, 8, 30))])
def test_quantising_at_conversion_equals_quantising_at_load(model, x, precision):
    plain, narrow = convert_to_bytes(model), convert_to_bytes(model, precision=precision)
    converted = brnn_rt.load(narrow)
    assert converted.precision == precision
    np.testing.assert_array_equal(converted(x), brnn_rt.load(plain, precision=precision)(x))
    assert 0 < relative_error(converted(x), brnn_rt.load(plain)(x)) < 2 * BOUNDS[precision]
    assert len(narrow) < len(plain) * {"int16": 0.62, "int8": 0.42}[precision]


@pytest.mark.parametrize("precision", NARROW)
@pytest.mark.parametrize("depth", [48, 1001, 60000])
def test_no_sum_saturates_when_inputs_line_up_with_weights(precision, depth):
    weights = np.stack(
        [np.ones(depth), -np.ones(depth), np.resize([1, -1], depth), np.resize([1, 1, -1], depth)] * 4, 1
    )
    x = np.float32(weights.T)
    want = x.astype(np.float64) @ weights
    assert np.abs(dense(weights, precision)(x) - want).max() < 0.02 * depth


@pytest.mark.parametrize("precision", NARROW)
@pytest.mark.parametrize("size", [1e-30, 1e-15, 1e15, 1e30])
def test_each_row_has_a_scale_of_its_own(precision, size):
    weights, x = noise(64, 16), noise(3, 64)
    x[1] *= size
    x[2] = 0
    model = dense(weights, precision)
    got = model(x)
    np.testing.assert_array_equal(got[:1], model(x[:1]))
    assert relative_error(got[1], np.float64(x[1]) @ weights) < BOUNDS[precision]
    assert not got[2].any()


@pytest.mark.parametrize("precision", NARROW)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("place", [0, 17, 49])
def test_a_value_that_is_not_finite_spoils_its_own_row_only(precision, value, place):
    x = noise(3, 50)
    x[1, place] = value
    got = dense(noise(50, 16), precision)(x)
    assert np.isnan(got[1]).all()
    assert np.isfinite(got[[0, 2]]).all()


@pytest.mark.parametrize("precision", NARROW)
@pytest.mark.parametrize("name", ["pyannote", "arabic_diacritizer", "nano_ocr"])
def test_error_of_trained_models(name, precision):
    case = corpus_case(f"real/{name}")
    feeds, outputs = case.data()[0]
    for output, got in brnn_rt.load(case.model, precision=precision).run(feeds).items():
        assert relative_error(got, outputs[output]) < BOUNDS[precision]

"""Quantising at conversion, and files that ONNX Runtime has quantised."""

import importlib

import numpy as np
import onnx
import pytest
from conftest import Net, assert_close, run_onnxruntime

import brnn_rt
from brnn_rt.tools.convert.conversion import build_program, convert_to_bytes
from brnn_rt.tools.peers import import_onnxruntime

X = np.random.default_rng(1).standard_normal((2, 16, 12)).astype(np.float32)


def recogniser(op="LSTM"):
    net = Net()
    x = net.Relu(net.Conv(net.input("x", ["B", 16, "T"]), net.weights(32, 16, 3, scale=0.2), net.weights(32)))
    x = net.torch_layer(op, net.Transpose(x, perm=[2, 0, 1]), 32, 64)
    x = net.Tanh(net.Add(net.MatMul(x, net.weights(128, 64, scale=0.1)), net.weights(64)))
    return net.model(y=net.MatMul(x, net.weights(64, 3)))


def weight_types(program):
    layers = [node for node in program.graph.nodes if node.op in ("conv", "recurrent", "dense")]
    return [program.constants[node.inputs[1]].dtype.name for node in layers]


def relative_error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


@pytest.mark.parametrize("op", ["LSTM", "GRU"])
@pytest.mark.parametrize(("precision", "share", "error"), [("int16", 0.58, 5e-4), ("int8", 0.35, 2e-2)])
def test_at_conversion_equals_at_load(op, precision, share, error):
    plain, small = convert_to_bytes(recogniser(op)), convert_to_bytes(recogniser(op), precision)
    assert len(small) < share * len(plain)
    assert weight_types(build_program(recogniser(op), precision)) == [precision] * 3 + ["float32"]
    model = brnn_rt.load(small)
    assert model.precision == precision
    np.testing.assert_array_equal(model(X), brnn_rt.load(plain, precision=precision)(X))
    assert relative_error(model(X), brnn_rt.load(plain)(X)) < error


def test_a_large_embedding_table_shrinks_too():
    net = Net()
    model = net.model(
        net.torch_layer("RNN", net.Gather(net.weights(9000, 32), net.input("i", ["T", 1], np.int64)), 32, 64)
    )
    plain, small = convert_to_bytes(model), convert_to_bytes(model, "int8")
    assert len(small) < 0.35 * len(plain)
    ids = np.arange(0, 9000, 500)[:, None]
    assert relative_error(brnn_rt.load(small)(ids), brnn_rt.load(plain)(ids)) < 2e-2


def test_a_constant_that_is_also_read_as_data_stays_exact():
    net = Net()
    table = net.weights(64, 64)
    model = net.model(
        net.MatMul(net.input("x", [64]), net.Transpose(table)), net.Gather(table, net.input("i", [], np.int64))
    )
    feeds = {"x": np.ones(64, np.float32), "i": np.array(3)}
    _, row = brnn_rt.load(convert_to_bytes(model, "int8")).run(feeds).values()
    assert_close(row, run_onnxruntime(model, feeds)[1], 0)


@pytest.fixture
def quantiser(tmp_path):
    import_onnxruntime()
    onnx.save(recogniser(), tmp_path / "float.onnx")
    return importlib.import_module("onnxruntime.quantization")


@pytest.mark.parametrize("weight_type", ["QInt8", "QUInt8"])
@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamically_quantised_files(quantiser, tmp_path, weight_type, per_channel):
    path = tmp_path / "int8.onnx"
    quantiser.quantize_dynamic(
        tmp_path / "float.onnx", path, per_channel=per_channel, weight_type=quantiser.QuantType[weight_type]
    )
    program = build_program(path)
    assert program.precision == "int8"
    assert weight_types(program) == ["int8"] * 3 + ["float32"]
    assert {node.op for node in program.graph.nodes} == {"transpose", "conv", "recurrent", "dense"}
    assert relative_error(brnn_rt.load(path)(X), run_onnxruntime(recogniser(), {"x": X})[0]) < 3e-2
    if weight_type == "QInt8":
        (layer,) = (node for node in program.graph.nodes if node.op == "recurrent")
        stored = [onnx.numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer if t.dims == [2, 64, 256]]
        np.testing.assert_array_equal(program.constants[layer.inputs[2]], stored[0].transpose(0, 2, 1))


def test_a_bias_that_an_old_quantiser_adds_to_the_integer_sums():
    net = Net()
    integers, scale, zero = net.DynamicQuantizeLinear(net.input("x", ["B", 16, "T"]), outputs=3)
    w, w_scale = net.rng.integers(0, 256, (16, 16, 3), np.uint8), net.constant(0.002)
    bias = net.Cast(net.Floor(net.Div(net.weights(16), net.Mul(scale, w_scale))), to=6)
    sums = net.Add(net.ConvInteger(integers, w, zero, np.uint8(126)), net.Reshape(bias, [1, -1, 1]))
    model = net.model(net.Mul(net.Cast(sums, to=1), net.Mul(scale, w_scale)))
    assert [node.op for node in build_program(model).graph.nodes] == ["transpose", "conv", "transpose"]
    assert relative_error(brnn_rt.load(model.SerializeToString())(X), run_onnxruntime(model, {"x": X})[0]) < 2e-2


def quantise_statically(quantiser, folder, form, **options):
    class Calibration(quantiser.CalibrationDataReader):
        batches = iter([{"x": X}])

        def get_next(self):
            return next(self.batches, None)

    path = folder / "int8.onnx"
    quantiser.quantize_static(folder / "float.onnx", path, Calibration(), quantiser.QuantFormat[form], **options)
    return path


def test_quantised_operators_without_weights(quantiser, tmp_path):
    net = Net()
    x = net.Conv(net.input("x", ["B", 16, "T"]), net.weights(8, 16, 1))
    x = net.AveragePool(net.Concat(net.LeakyRelu(x), net.Mul(x, net.Sigmoid(x)), axis=1), kernel_shape=[2])
    x = net.Gemm(net.Flatten(net.GlobalAveragePool(x)), net.weights(5, 16), net.weights(5), transB=1)
    onnx.save(net.model(y=net.Softmax(x)), tmp_path / "float.onnx")
    types = {"activation_type": quantiser.QuantType.QUInt8, "reduce_range": True}
    path = quantise_statically(quantiser, tmp_path, "QOperator", **types)
    assert {"QLinearSoftmax", "QLinearConcat", "QGemm"} <= {node.op_type for node in onnx.load(path).graph.node}
    assert_close(brnn_rt.load(path)(X), run_onnxruntime(path, {"x": X})[0], 1.01 / 255)


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_statically_quantised_files(quantiser, tmp_path, form):
    path = quantise_statically(quantiser, tmp_path, form, per_channel=True)
    assert weight_types(build_program(path)) == ["int8", "float32", "int8", "float32"]
    # A last digit can tip a rounding of the activations, which is a step of 1 in 255.
    assert relative_error(brnn_rt.load(path, precision="fp32")(X), run_onnxruntime(path, {"x": X})[0]) < 1e-2
    assert relative_error(brnn_rt.load(path)(X), run_onnxruntime(recogniser(), {"x": X})[0]) < 5e-2

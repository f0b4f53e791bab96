"""Each fusion applies where it should, and the answers are the same with and without it."""

import numpy as np
import pytest
from conftest import Net, assert_close, run_onnxruntime

import brnn_rt
from brnn_rt.tools.convert.conversion import build_program
from brnn_rt.tools.convert.fusions import FUSIONS
from brnn_rt.tools.convert.writer import serialise

END = 2**63 - 1
# (fusion, input shape, builder, the operators that are left with all fusions on)
CASES = []


def case(fusion, shape, operators):
    return lambda build: CASES.append(pytest.param(fusion, shape, build, operators.split(), id=build.__name__))


def batch_norm(net, x, channels):
    return net.BatchNormalization(x, *(net.weights(channels) for _ in range(3)), np.full(channels, 0.7, np.float32))


def directions(net, y):
    return [net.Squeeze(net.Slice(y, [at], [at + 1], [1]), [1]) for at in (0, 1)]


@case("written-out activations", ["B", 6], "unary unary unary")
def gates(net, x):
    x = net.Div(net.Mul(x, net.Clip(net.Add(x, 3.0), 0.0, 6.0)), 6.0)
    x = net.Mul(x, net.Sigmoid(x))
    return net.Mul(net.Mul(x, 0.5), net.Add(net.Erf(net.Div(x, 2**0.5)), 1.0))


@case("written-out normalisation", ["B", "T", 6], "normalise")
def torch_layer_norm(net, x):
    centred = net.Sub(x, net.ReduceMean(x, axes=[-1]))
    deviation = net.Sqrt(net.Add(net.ReduceMean(net.Pow(centred, 2.0), axes=[-1]), 1e-5))
    return net.Relu(net.Add(net.Mul(net.Div(centred, deviation), net.weights(6)), net.weights(6)))


@case("written-out normalisation", ["B", "T", 6], "normalise")
def tensorflow_layer_norm(net, x):
    mean = net.ReduceMean(x, axes=[2])
    centred = net.Sub(x, mean)
    inverse = net.Reciprocal(net.Sqrt(net.Add(net.ReduceMean(net.Mul(centred, centred), axes=[2]), 1e-3)))
    gain = net.Mul(inverse, net.weights(6))
    return net.Add(net.Mul(x, gain), net.Add(net.Mul(net.Neg(mean), gain), net.weights(6)))


@case("written-out normalisation", ["B", 4, "T"], "normalise")
def group_norm_of_one_group(net, x):
    y = net.Reshape(net.InstanceNormalization(net.Reshape(x, [0, 1, -1]), [1.0], [0.0]), net.Shape(x))
    return net.Add(net.Mul(y, net.weights(4, 1)), net.weights(4, 1))


@case("last states", ["T", "B", 4], "recurrent gather gather concat")
def last_outputs(net, x):
    forward, backward = directions(net, net.recurrent("GRU", x, 4, 3))
    return net.Concat(net.Gather(forward, -1), net.Gather(backward, 0), axis=1)


@case("recurrent layouts", ["B", "T", 4], "recurrent recurrent")
def batch_first_stack(net, x):
    y = net.torch_layer("GRU", net.torch_layer("LSTM", net.Transpose(x, perm=[1, 0, 2]), 4, 3), 6, 2)
    return net.Transpose(y, perm=[1, 0, 2])


@case("direction merges", ["T", "B", 4], "recurrent")
def averaged(net, x):
    halves = [net.Transpose(half, perm=[1, 0, 2]) for half in directions(net, net.recurrent("LSTM", x, 4, 3))]
    return net.Div(net.Add(*halves), 2.0)


@case("direction merges", ["T", "B", 4], "recurrent")
def summed_by_a_reduction(net, x):
    return net.ReduceSum(net.recurrent("RNN", x, 4, 3), [1], keepdims=0)


@case("direction merges", ["T", "B", 4], "recurrent concat recurrent concat")
def densely_connected(net, x):
    first = directions(net, net.recurrent("LSTM", x, 4, 3))
    second = directions(net, net.recurrent("LSTM", net.Concat(x, *first, axis=2), 10, 3))
    return net.Concat(*first, *second, axis=2)


@case("views", ["B", "T", 4], "dense")
def flattened_dense(net, x):
    y = net.MatMul(net.Reshape(x, [-1, 4]), net.weights(4, 3))
    return net.Add(net.Reshape(y, net.Concat(net.Shape(x, end=2), [3], axis=0)), net.weights(3))


@case("views", ["B", "T", 4], "matmul")
def attention_scores(net, x):
    return net.MatMul(x, net.Transpose(x, perm=[0, 2, 1]))


@case("biases and scales", ["B", 4], "dense")
def scaled_gemm(net, x):
    y = net.Gemm(net.Div(x, 3.0), net.weights(5, 4), net.weights(5), alpha=0.5, beta=2.0, transB=1)
    return batch_norm(net, y, 5)


@case("activations", ["B", 4], "dense binary")
def residual(net, x):
    return net.Relu(net.Add(x, net.PRelu(net.MatMul(x, net.weights(4, 4)), [0.2])))


@case("splices", [2, 4, 3], "slice slice unary concat")
def cache_update(net, x):
    indices = np.moveaxis(np.indices((2, 2, 3)), 0, -1)
    return net.ScatterND(x, indices, net.Tanh(net.Slice(x, [2], [4], [1])))


@case("layouts", ["B", 3, 4, "T"], "transpose conv reduce conv binary pool normalise conv squeeze recurrent")
def front_end(net, x):
    x = net.Relu(batch_norm(net, net.Conv(x, net.weights(4, 3, 3, 3), pads=[1] * 4), 4))
    x = net.Mul(x, net.Sigmoid(net.Conv(net.GlobalAveragePool(x), net.weights(4, 4, 1, 1))))
    x = net.InstanceNormalization(net.MaxPool(x, kernel_shape=[2, 1], strides=[2, 1]), net.weights(4), net.weights(4))
    x = net.Transpose(net.Squeeze(net.Conv(x, net.weights(5, 4, 2, 1)), [2]), perm=[2, 0, 1])
    return net.torch_layer("LSTM", x, 5, 3)


def channels_first(net, x, build):
    return net.Transpose(build(net.Transpose(x, perm=[0, 2, 1])), perm=[0, 2, 1])


@case("convolution windows", ["B", "T", 3], "conv")
def causal_by_padding(net, x):
    return channels_first(
        net, x, lambda x: net.Conv(net.Pad(x, [0, 0, 4, 0, 0, 0]), net.weights(2, 3, 3), dilations=[2])
    )


@case("convolution windows", ["B", "T", 3], "conv")
def causal_by_cropping(net, x):
    return channels_first(net, x, lambda x: net.Slice(net.Conv(x, net.weights(2, 3, 3), pads=[2, 2]), [0], [-2], [2]))


@case("convolution windows", ["B", "T", 3], "conv")
def transposed_at_stride_one(net, x):
    return channels_first(net, x, lambda x: net.ConvTranspose(x, net.weights(3, 2, 3), pads=[1, 0]))


@case("embedding lookups", ["B", "T"], "cast recurrent")
def small_vocabulary(net, x):
    embedded = net.Gather(net.weights(9, 4), net.Cast(x, to=7))
    return net.torch_layer("GRU", net.Transpose(embedded, perm=[1, 0, 2]), 4, 3, linear_before_reset=1)


@case("negative indices", ["B", "T"], "cast gather")
def keras_embedding(net, x):
    ids = net.Cast(x, to=7)
    negative = net.Less(net.Cast(ids, to=1), 0.0)
    raised = net.Mul(net.Cast(negative, to=7), net.Add(ids, 9))
    return net.Gather(net.weights(9, 4), net.Add(raised, net.Mul(ids, net.Cast(net.Not(negative), to=7))))


@case("single steps", ["B", "T", 4], "shape binary recurrent squeeze")
def last_step_classifier(net, x):
    y = net.torch_layer("LSTM", net.Transpose(x, perm=[1, 0, 2]), 4, 3)
    return net.Gather(net.Transpose(y, perm=[1, 0, 2]), -1, axis=1)


@case("loop invariants", ["B", 4], "dense loop")
def repeated_projection(net, x):
    body = Net(prefix="body/")
    _, running, state = body.input("trip", [], np.int64), body.input("running", [], bool), body.input("state", None)
    graph = body.graph(body.Identity(running), body.Tanh(body.Add(state, body.MatMul(x, body.weights(4, 4)))))
    return net.Loop(3, True, x, body=graph)


@case("reshapes", ["B", 1, 2, 3], "reshape")
def chain_of_views(net, x):
    return net.Unsqueeze(net.Reshape(net.Transpose(x, perm=[0, 2, 1, 3]), [0, 6]), [1])


@pytest.mark.parametrize(("fusion", "shape", "build", "operators"), CASES)
def test_fusion(fusion, shape, build, operators):
    net = Net()
    model = net.model(y=build(net, net.input("x", shape)))
    fused = build_program(model)
    assert sorted(node.op for node in fused.graph.nodes) == sorted(operators)
    assert fused.fusions[fusion]
    feeds = {"x": net.rng.standard_normal([{"B": 2, "T": 7}.get(size, size) for size in shape]).astype(np.float32)}
    for chosen in (FUSIONS, [fusion], set(FUSIONS) - {fusion}, []):
        program = build_program(model, fusions=chosen)
        assert program.fusions.keys() <= set(chosen)
        assert_close(brnn_rt.load(serialise(program)).run(feeds)["y"], run_onnxruntime(model, feeds)[0])


def test_every_fusion_has_a_case():
    assert {param.values[0] for param in CASES} == set(FUSIONS)


def test_the_last_step_of_a_padded_row_is_not_its_final_state():
    net = Net()
    y = net.recurrent("LSTM", net.input("x", ["T", "B", 4]), 4, 3, net.input("lengths", ["B"], np.int32))
    model = net.model(y=net.Gather(directions(net, y)[0], -1))
    feeds = {"x": np.ones((4, 2, 4), np.float32), "lengths": np.array([4, 2], np.int32)}
    assert_close(brnn_rt.load(model.SerializeToString()).run(feeds)["y"], run_onnxruntime(model, feeds)[0])


def test_initial_states_need_no_shape_arithmetic():
    net = Net()
    x = net.input("x", ["T", "B", 4])
    batch = net.Shape(x, start=1, end=2)
    zeros = net.Slice(net.ConstantOfShape(net.Concat([4], batch, [3], axis=0)), [2], [4])
    learned = net.Transpose(net.Tile(net.weights(1, 2, 3), net.Concat(batch, [1, 1], axis=0)), perm=[1, 0, 2])
    program = build_program(net.model(net.torch_layer("LSTM", x, 4, 3, None, zeros, learned)))
    (layer,) = program.graph.nodes
    assert layer.inputs[5] == ""
    assert program.constants[layer.inputs[6]].shape == (2, 1, 3)


def test_merged_reshapes_still_refuse_what_the_source_refuses():
    net = Net()
    model = net.model(net.Reshape(net.Squeeze(net.input("x", ["B", "H", 2, 3]), [1]), [-1, 6]))
    with pytest.raises(brnn_rt.InputError):
        brnn_rt.load(model.SerializeToString())(np.zeros((1, 2, 2, 3)))

"""Convolutions, pooling and matrix products against ONNX Runtime, at sizes on both sides of every tile and block."""

import numpy as np
import pytest
from conftest import Net, assert_close, run_onnxruntime
from hypothesis import given, settings
from hypothesis import strategies as st

import brnn_rt
from brnn_rt.tools.convert.conversion import convert_to_bytes


def check(net, output, tolerance=2e-5, **feeds):
    model = net.model(y=output)
    content = convert_to_bytes(model)
    got = brnn_rt.load(content, threads=1).run(feeds)["y"]
    assert_close(got, run_onnxruntime(model, feeds)[0], tolerance)
    np.testing.assert_array_equal(brnn_rt.load(content, threads=3).run(feeds)["y"], got)


def noise(net, *shape):
    return net.rng.standard_normal(shape).astype(np.float32)


@st.composite
def windows(draw):
    """Attributes, and spatial sizes that the window fits in."""
    axes = draw(st.integers(1, 2))
    kernel, strides, dilations = (
        [draw(st.sampled_from(choices)) for _ in range(axes)] for choices in ([3, 1, 2, 5], [1, 2, 3], [1, 1, 2])
    )
    pads = [draw(st.integers(0, size - 1)) for size in kernel * 2]
    extras = [draw(st.sampled_from([3, 0, 1, 8, 21, 60] if axis == axes - 1 else [2, 0, 5])) for axis in range(axes)]
    sizes = [(size - 1) * dilation + 1 + extra for size, dilation, extra in zip(kernel, dilations, extras, strict=True)]
    return {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "pads": pads}, sizes


# Groups, and each group's input and output channels.
CHANNELS = st.sampled_from(
    [(1, 1, 5), (1, 3, 16), (1, 17, 35), (2, 4, 9), (5, 1, 1), (19, 1, 1), (32, 1, 1), (3, 1, 2)]
)


@settings(max_examples=80)
@given(windows(), CHANNELS, st.integers(1, 3), st.booleans())
def test_convolution(window, channels, batch, has_bias):
    (attributes, sizes), (groups, inputs, outputs), net = window, channels, Net()
    kernel = attributes["kernel_shape"]
    w = net.weights(groups * outputs, inputs, *kernel, scale=(inputs * np.prod(kernel)) ** -0.5)
    bias = net.weights(groups * outputs) if has_bias else None
    x = noise(net, batch, groups * inputs, *sizes)
    check(net, net.Relu(net.Conv(net.input("x", x.shape), w, bias, group=groups, **attributes)), x=x)


@pytest.mark.parametrize(
    ("inputs", "outputs", "batch", "height", "width", "pads"),
    [
        (16, 16, 1, 3, 3, [0, 0, 0, 0]),
        (19, 33, 2, 7, 13, [1, 1, 1, 1]),
        (64, 48, 3, 9, 150, [2, 0, 0, 1]),
        (256, 256, 1, 4, 18, [1, 1, 1, 1]),
        (300, 300, 2, 3, 7, [1, 1, 1, 1]),  # wide enough for the smaller tiles
    ],
)
def test_winograd_convolution(inputs, outputs, batch, height, width, pads):
    net = Net()
    w, x = net.weights(outputs, inputs, 3, 3, scale=(9 * inputs) ** -0.5), noise(net, batch, inputs, height, width)
    check(net, net.LeakyRelu(net.Conv(net.input("x", x.shape), w, net.weights(outputs), pads=pads)), x=x)


@settings(max_examples=30)
@given(windows(), CHANNELS)
def test_transposed_convolution(window, channels):
    (attributes, sizes), (groups, inputs, outputs), net = window, channels, Net()
    w = net.weights(groups * inputs, outputs, *attributes["kernel_shape"])
    x = noise(net, 2, groups * inputs, *sizes)
    attributes |= {"group": groups, "output_padding": [stride - 1 for stride in attributes["strides"]]}
    check(net, net.ConvTranspose(net.input("x", x.shape), w, net.weights(groups * outputs), **attributes), x=x)


@settings(max_examples=50)
@given(windows(), st.sampled_from([1, 8, 21]), st.sampled_from(["max", "average", "padded average"]), st.integers(0, 1))
def test_pooling(window, channels, kind, ceil_mode):
    (attributes, sizes), net = window, Net(opset=22)
    x = noise(net, 2, channels, *sizes)
    if kind != "max":
        attributes["count_include_pad"] = int(kind != "average")
    op = "MaxPool" if kind == "max" else "AveragePool"
    check(net, net.node(op, net.input("x", x.shape), ceil_mode=ceil_mode, **attributes), x=x)


def test_max_pooling_shows_nan():
    net = Net()
    model = net.model(y=net.MaxPool(net.input("x", [1, 1, 9]), kernel_shape=[3], strides=[3]))
    x = np.array([[[np.nan, 1, 2, 3, 4, 5, 6, 7, np.nan]]], np.float32)
    assert_close(brnn_rt.load(model.SerializeToString())(x), [[[np.nan, 5, np.nan]]])


@settings(max_examples=40)
@given(*(st.sampled_from(sizes) for sizes in ([1, 2, 3, 5, 7, 50, 401], [1, 6, 33, 300], [1, 8, 17, 100, 1100])))
def test_dense(rows, depth, columns):
    net = Net()
    product = net.MatMul(net.input("x", ["rows", depth]), net.weights(depth, columns, scale=depth**-0.5))
    check(net, net.Tanh(net.Add(product, net.weights(columns))), x=noise(net, rows, depth))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((7, 9), (9, 19)),
        ((3, 1, 5, 9), (2, 9, 40)),
        ((9,), (4, 9, 3)),
        ((2, 5, 9), (9,)),
        ((9,), (9,)),
        ((3, 0), (0, 2)),
    ],
)
def test_product_of_two_inputs(left, right):
    net = Net()
    check(net, net.MatMul(net.input("a", left), net.input("b", right)), a=noise(net, *left), b=noise(net, *right))


@pytest.mark.parametrize("op", ["LSTM", "GRU", "RNN"])
@pytest.mark.parametrize(
    ("direction", "batch", "width", "hidden"),
    [("bidirectional", 1, 150, 133), ("forward", 1, 40, 390), ("reverse", 53, 9, 21), ("bidirectional", 3, 70, 70)],
)
def test_recurrent_layers_over_several_blocks(op, direction, batch, width, hidden):
    net = Net()
    attributes = {"linear_before_reset": int(batch == 1)} if op == "GRU" else {}
    y = net.torch_layer(op, net.input("x", ["T", "B", width]), width, hidden, direction=direction, **attributes)
    check(net, y, x=noise(net, 61, batch, width))


@pytest.mark.parametrize("op", ["LSTM", "GRU", "RNN"])
@pytest.mark.parametrize(("width", "hidden"), [(21, 200), (70, 321), (900, 384)])
def test_a_wide_layer_gives_the_same_bits_alone_in_a_batch_and_in_pieces(op, width, hidden):
    net = Net()
    attributes = {"linear_before_reset": 1} if op == "GRU" else {}
    y = net.torch_layer(op, net.input("x", ["T", "B", width]), width, hidden, direction="forward", **attributes)
    x = noise(net, 263, 3, width)
    check(net, y, x=x[:, :1])
    model = brnn_rt.load(net.model(y=y).SerializeToString(), threads=1)
    alone = model(x[:, :1])
    np.testing.assert_array_equal(model(x)[:, :1], alone)
    for chunk in (1, 7):
        stream = model.stream(chunk=chunk, lookahead=0)
        np.testing.assert_array_equal(np.concatenate([stream.push(x[:, :1]), stream.flush()]), alone)

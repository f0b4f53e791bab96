"""Small models and files for the tests of the tools, and a way to run the commands."""

import contextlib
import io
import sys
from dataclasses import dataclass
from unittest import mock

import numpy as np
import onnx
from conftest import Net
from onnx import numpy_helper
from PIL import Image

from brnn_rt.tools import cli, demo

LOUD, QUIET = "loud", "quiet"


@dataclass
class Outcome:
    status: int
    out: str
    err: str


def brnn(*arguments, stdin=b"", entry=cli.main):
    """Runs a command in this process."""
    out, err, source = io.StringIO(), io.StringIO(), io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin)))
    with (
        mock.patch.multiple(sys, argv=["brnn", *map(str, arguments)], stdin=source, excepthook=sys.excepthook),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            entry()
        except SystemExit as stop:
            return Outcome(stop.code, out.getvalue(), err.getvalue())
    raise AssertionError("the command did not exit")


def saved(model, path):
    onnx.save(model, path)
    return path


def head(net, x, width, classes, name="head"):
    return net.LogSoftmax(net.Add(net.MatMul(x, net.weights(width, classes), name=name), net.weights(classes)), axis=-1)


def stack(width=6, classes=5, cells=("LSTM", "GRU"), names=("first", "second"), hidden=8):
    """x [batch, time, width] to y [batch, time, classes]."""
    net = Net()
    x = net.Transpose(net.input("x", ["batch", "time", width]), perm=[1, 0, 2])
    for cell, name in zip(cells, names, strict=False):
        x, width = net.torch_layer(cell, x, width, hidden, name=name), 2 * hidden
    return net.model(y=head(net, net.Transpose(x, perm=[1, 0, 2]), width, classes))


def crnn(shape=("batch", 1, 8, "width"), classes=5):
    """A picture of height 8, through two padded convolutions, to y [time, batch, classes]."""
    net = Net()
    x = net.Conv(net.input("image", list(shape)), net.weights(4, shape[1], 3, 3), pads=[1] * 4, name="conv1")
    x = net.MaxPool(net.Relu(x), kernel_shape=[2, 2], strides=[2, 2])
    x = net.Relu(net.Conv(x, net.weights(6, 4, 4, 3), pads=[0, 1, 0, 1], name="conv2"))
    x = net.torch_layer("LSTM", net.Transpose(net.Squeeze(x, [2]), perm=[2, 0, 1]), 6, 8, name="lstm")
    return net.model(y=head(net, x, 16, classes))


def tagger(tokens=37, classes=4):
    """ids [batch, time], lengths and an initial state to y [batch, time, classes] and the final state."""
    net = Net()
    ids = net.input("ids", ["batch", "time"], np.int64)
    lengths, state = net.input("lengths", ["batch"], np.int32), net.input("state", [2, "batch", 8])
    x = net.Transpose(net.Gather(net.weights(tokens, 6, scale=1), ids), perm=[1, 0, 2])
    y, final = net.recurrent("GRU", x, 6, 8, lengths, state, outputs=2)
    merged = net.Reshape(net.Transpose(y, perm=[2, 0, 1, 3]), [0, 0, -1])
    return net.model(y=head(net, merged, 16, classes), final=final)


def loudness():
    """Raw audio to the scores of QUIET and LOUD for each 80 samples, through a BiRNN that changes nothing."""
    net = Net()
    level = net.AveragePool(net.Abs(net.input("audio", ["batch", 1, "samples"])), kernel_shape=[80], strides=[80])
    w, r = np.ones((2, 1, 1), np.float32), np.zeros((2, 1, 1), np.float32)
    y = net.RNN(net.Transpose(level, perm=[2, 0, 1]), w, r, hidden_size=1, direction="bidirectional")
    merged = net.Reshape(net.Transpose(y, perm=[2, 0, 1, 3]), [0, 0, -1])
    return net.model(y=net.Add(net.MatMul(merged, [[0.0, 20.0], [0.0, 20.0]]), [6.0, 0.0]))


def tone_between(start, end, seconds=1.0, rate=8000):
    time = np.arange(round(seconds * rate)) / rate
    return 0.5 * np.sin(2 * np.pi * 400 * time) * ((time >= start) & (time < end))


def altered(model, node_name, change=0.05):
    """The model with other weights in one node."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    name = next(node for node in copy.graph.node if node.name == node_name).input[1]
    tensor = next(tensor for tensor in copy.graph.initializer if tensor.name == name)
    weights = numpy_helper.to_array(tensor)
    noise = np.random.default_rng(1).standard_normal(weights.shape, np.float32)
    tensor.CopyFrom(numpy_helper.from_array(weights * (1 + np.float32(change) * noise), name))
    return copy


def demo_line():
    """The demo's picture, and its text."""
    with np.load(demo.LINE) as line:
        return Image.fromarray(line["pixels"]), str(line["text"])

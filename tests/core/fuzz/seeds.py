"""Writes seeds for the fuzzer into a folder: `PYTHONPATH=tests python tests/core/fuzz/seeds.py FOLDER`."""

import hashlib
import sys
from pathlib import Path

import numpy as np
from conftest import GATES, Net
from hypothesis import given
from random_programs import STEPS, graphs, single_nodes
from random_programs.sketch import examples

from brnn_rt.tools.convert.conversion import convert_to_bytes

MAX_BYTES = 16_000


def front(net, kind):
    """[T, B, 3], from the model's input."""
    if kind == "embedding":
        return net.Transpose(net.Gather(net.weights(5, 3), net.input("ids", ["B", "T"], np.int64)), perm=[1, 0, 2])
    x = net.input("x", ["B", 3, "T"])
    if kind == "convolution":
        x = net.MaxPool(net.Conv(x, net.weights(3, 3, 3), pads=[1, 1]), kernel_shape=[2], strides=[2])
    elif kind == "upsampling":
        x = net.ConvTranspose(x, net.weights(3, 3, 2), strides=[2])
    elif kind == "global":
        x = net.InstanceNormalization(x, net.weights(3), net.weights(3))
    return net.Transpose(x, perm=[2, 0, 1])


def streamable_models():
    for kind in ("plain", "embedding", "convolution", "upsampling", "global"):
        for op in GATES:
            net = Net()
            x = front(net, kind)
            lengths = net.input("lengths", ["B"], np.int32) if op == "GRU" else None
            state = net.input("state", [2, 1, 2]) if op == "RNN" else None
            y = net.torch_layer(op, x, 3, 2, lengths, state)
            if op == "LSTM":
                y = net.Add(y, net.torch_layer(op, y, 4, 4, direction="forward"))
            yield net.model(y=net.LogSoftmax(net.MatMul(y, net.weights(4, 3))), mean=net.ReduceMean(y, axes=[0]))


def main(folder):
    def keep(content):
        if len(content) <= MAX_BYTES:
            (folder / hashlib.sha256(content).hexdigest()[:16]).write_bytes(content)

    def keep_sketch(sketch):
        # The fuzzer makes up the inputs, and would seldom hit on valid shapes and indices.
        for name in [name for name, array in sketch.feeds.items() if array.dtype.kind != "f"]:
            sketch.constants[name] = sketch.feeds.pop(name)
        keep(sketch.file())

    folder.mkdir(parents=True, exist_ok=True)
    for model in streamable_models():
        for precision in ("fp32", "int16", "int8"):
            keep(convert_to_bytes(model, precision=precision))
    for name, step in STEPS.items():
        count = 150 if name in ("recurrent", "conv") else 20
        examples(count)(given(single_nodes(step, max_elements=100))(keep_sketch))()
    examples(60)(given(graphs())(keep_sketch))()


if __name__ == "__main__":
    main(Path(sys.argv[1]))

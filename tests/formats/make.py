"""Writes the current format version's files, once: `PYTHONPATH=tests python tests/formats/make.py`.

Files of a released version are never made again, since they stand for those that users have.
"""

from pathlib import Path

import numpy as np
from conftest import Net, run_onnxruntime

import brnn_rt
from brnn_rt.tools.convert.writer import FORMAT_VERSION

if __name__ == "__main__":
    net = Net()
    x = net.Transpose(net.input("x", ["batch", "time", 16]), perm=[0, 2, 1])
    x = net.Relu(net.Conv(x, net.weights(16, 16, 3, scale=0.15), net.weights(16), pads=[1, 1]))
    x = net.torch_layer("LSTM", net.Transpose(x, perm=[2, 0, 1]), 16, 16)
    x = net.torch_layer("GRU", x, 32, 24, linear_before_reset=1)
    x = net.Add(net.MatMul(net.Transpose(x, perm=[1, 0, 2]), net.weights(48, 16)), net.weights(16))
    model = net.model(y=net.LogSoftmax(x))

    stem = Path(__file__).with_name(f"v{FORMAT_VERSION}")
    for precision in ("fp32", "int16", "int8"):
        brnn_rt.convert(model, f"{stem}_{precision}.brnn", precision)
    # Raw little-endian float32 of shape [1, 20, 16], which C reads as easily as Python.
    example = net.rng.standard_normal((1, 20, 16)).astype("<f4")
    example.tofile(f"{stem}_x.f32")
    np.asarray(run_onnxruntime(model, {"x": example})[0], "<f4").tofile(f"{stem}_y.f32")

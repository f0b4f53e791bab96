"""What the tests of streams share: the rules for windows in plain float64, and ways to feed a stream."""

from dataclasses import dataclass

import numpy as np
from conftest import GATES, Net

import brnn_rt
from brnn_rt.tools.convert.conversion import convert_to_bytes


def load(model, precision=None, threads=1, **options):
    return brnn_rt.load(convert_to_bytes(model, **options), threads=threads, precision=precision)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def cut(array, sizes, axis=0):
    """Blocks of these sizes, then one with the rest."""
    return np.split(array, np.minimum(np.cumsum(sizes, dtype=int), array.shape[axis]), axis)


def stream_all(stream, array, sizes=()):
    parts = [stream.push(block) for block in cut(array, sizes, stream.input_axes[0])]
    return np.concatenate([*parts, stream.flush()], stream.output_axes[0])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@dataclass
class Direction:
    op: str
    w: np.ndarray
    r: np.ndarray
    bias: np.ndarray
    is_reverse: bool

    def run(self, x, state):
        """The outputs for [T, B, I], and the state after each step."""
        h, c = state or (np.zeros((x.shape[1], self.r.shape[1])),) * 2
        outputs, states = np.zeros((len(x), *h.shape)), [None] * len(x)
        for step in range(len(x))[:: -1 if self.is_reverse else 1]:
            fed, fed_back = x[step] @ self.w.T + self.bias, h @ self.r.T
            if self.op == "LSTM":
                i, o, f, g = np.split(fed + fed_back, 4, -1)
                c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
                h = sigmoid(o) * np.tanh(c)
            elif self.op == "GRU":
                z, r, _ = np.split(sigmoid(fed + fed_back), 3, -1)
                h = z * h + (1 - z) * np.tanh(np.split(fed, 3, -1)[2] + r * np.split(fed_back, 3, -1)[2])
            else:
                h = np.tanh(fed + fed_back)
            outputs[step], states[step] = h, (h, c)
        return outputs, states


class Stack:
    """Recurrent layers on [T, B, WIDTH], under a dense layer, as an ONNX model and in NumPy."""

    WIDTH = 3

    def __init__(self, op, directions, head=None, hidden=5):
        net, width, self.layers, self.head = Net(), self.WIDTH, [], head
        x = net.input("x", ["T", "B", width])
        for direction in directions:
            count, rows = 1 + (direction == "bidirectional"), GATES[op] * hidden
            w, r, bias = (0.5 * noise(count, rows, size, seed=len(net.nodes) + size) for size in (width, hidden, 1))
            both_biases = np.concatenate([bias[..., 0], 0 * bias[..., 0]], 1)
            options = {"linear_before_reset": 1} if op == "GRU" else {}
            y = net.node(op, x, w, r, both_biases, hidden_size=hidden, direction=direction, **options)
            x, width = net.Reshape(net.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, count * hidden]), count * hidden
            self.layers.append(
                [Direction(op, w[d], r[d], bias[d, :, 0], d == 1 or direction == "reverse") for d in range(count)]
            )
        self.dense = noise(width, 4)
        y = net.MatMul(x, self.dense)
        self.onnx = net.model(y=net.node(head, y, axis=-1) if head else y)

    def _window(self, x, carried, saved_step):
        for number, layer in enumerate(self.layers):
            results = [each.run(x, None if each.is_reverse else carried.get(number)) for each in layer]
            if not layer[0].is_reverse:
                carried[number] = results[0][1][saved_step]
            x = np.concatenate([outputs for outputs, _ in results], -1)
        y = x @ self.dense
        return np.exp(y) / np.exp(y).sum(-1, keepdims=True) if self.head else y

    def streamed(self, x, chunk, lookahead, history=None, blend=False):
        sums, counts, carried = np.zeros((*x.shape[:2], 4)), np.zeros((len(x), 1, 1)), {}
        for start in range(0, len(x), chunk):
            first, end = max(start - (history or 0), 0), min(start + chunk, len(x))
            window = x[first : end + lookahead].astype(np.float64)
            y = self._window(window, carried if history is None else {}, end - 1 - first)
            used = range(first, first + len(y)) if blend else range(start, end)
            sums[used] += y[used.start - first : used.stop - first]
            counts[used] += 1
        return np.log(sums / counts) if self.head == "LogSoftmax" else sums / counts

"""Random ONNX graphs, made of the pieces that the converter's passes look for."""

import numpy as np
from conftest import Net

END = 2**63 - 1
# Sizes that are left open. A value's shape holds these letters and numbers.
FREE = ("B", "T")


class RandomGraph:
    def __init__(self, seed):
        self.net = Net(seed=seed)
        self.rng = self.net.rng
        rank = self.pick(3, 3, 4)
        shape = [self.pick("B", "B", 1, 2), *(self.pick(1, 2, 3, 4, 6) for _ in range(rank - 1))]
        shape[self.between(1, rank)] = self.pick("T", "T", 5)
        self.input_shape = shape
        self.values = [(self.net.input("x", shape), tuple(shape))]
        steps = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        steps += [self.add_transpose, self.add_conv, self.add_recurrent] * 2
        wanted = self.between(3, 14)
        while len(self.values) < wanted:
            made = self.pick(*steps)(*(self.values[-1] if self.rng.random() < 0.8 else self.pick(*self.values)))
            if made and 2 <= len(made[1]) <= 5:
                self.values.append((made[0], tuple(made[1])))
        self.model = self.net.model(
            *dict.fromkeys([self.values[-1][0], self.pick(*self.values[1:], *self.values[-1:] * 9)[0]])
        )

    def feeds(self, batch, steps):
        shape = [{"B": batch, "T": steps}.get(size, size) for size in self.input_shape]
        return {"x": self.rng.standard_normal(shape).astype(np.float32)}

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def between(self, low, high):
        return int(self.rng.integers(low, high))

    def fixed_axis(self, shape):
        return self.pick(*([axis for axis, size in enumerate(shape) if size not in FREE] or [None]))

    def add_transpose(self, x, shape):
        perm = self.rng.permutation(len(shape)).tolist()
        if self.pick(False, True):
            perm = [1, 0, *range(2, len(shape))]
        return self.net.Transpose(x, perm=perm), [shape[axis] for axis in perm]

    def add_activation(self, x, shape):
        net = self.net
        forms = [
            lambda: net.node(self.pick("Relu", "Tanh", "Abs", "Sigmoid", "LeakyRelu"), x),
            lambda: net.Div(net.Mul(x, net.Clip(net.Add(x, self.pick(3.0, 2.0)), 0.0, 6.0)), self.pick(6.0, 5.0)),
            lambda: net.Mul(net.Sigmoid(net.Mul(x, self.pick(1.0, 1.7))), x),
            lambda: net.Mul(net.Mul(x, net.Add(net.Erf(net.Div(x, 2**0.5)), 1.0)), 0.5),
            lambda: net.PRelu(x, [0.3]),
            lambda: net.Softmax(x, axis=self.between(-len(shape), len(shape))),
            lambda: net.CumSum(x, self.between(0, len(shape))),
        ]
        return self.pick(*forms)(), shape

    def add_constant(self, x, shape):
        sizes = [1 if size in FREE or self.rng.random() < 0.6 else size for size in shape][
            self.between(0, len(shape) + 1) :
        ]
        pair = [x, self.rng.uniform(0.5, 1.5, sizes).astype(np.float32)]
        op = self.pick("Add", "Sub", "Mul", "Div")
        return self.net.node(op, *(pair if op == "Div" else pair[:: self.pick(1, -1)])), shape

    def add_combination(self, x, shape):
        def fits(other):
            return len(other) <= len(shape) and all(a in (1, b) for a, b in zip(other[::-1], shape[::-1], strict=False))

        y = self.pick(*(name for name, other in self.values if fits(other)))
        return self.net.node(self.pick("Add", "Sub", "Max"), *[x, y][:: self.pick(1, -1)]), shape

    def add_concat(self, x, shape):
        axis = self.fixed_axis(shape)
        if axis is None:
            return None
        rest = shape[:axis], shape[axis + 1 :]
        fitting = [(y, s) for y, s in self.values if len(s) == len(shape) and (s[:axis], s[axis + 1 :]) == rest]
        y, other = self.pick(*(value for value in fitting if value[1][axis] not in FREE))
        joined = self.net.Concat(x, y, axis=axis - self.pick(0, len(shape)))
        return joined, (*rest[0], shape[axis] + other[axis], *rest[1])

    def add_slice(self, x, shape):
        axis = self.between(0, len(shape))
        if shape[axis] in FREE:
            return self.net.Slice(x, [-1], [-END], [axis], [-1]), shape
        start, end, step = self.between(-4, 3), self.pick(END, -1, 1, 2, 3, -END), self.pick(1, 1, 1, 2, -1)
        count = len(range(shape[axis])[max(start, -shape[axis]) : end : step])
        if not count or (step < 0 and end == END):
            return None
        return self.net.Slice(x, [start], [end], [axis], [step]), (*shape[:axis], count, *shape[axis + 1 :])

    def add_pick(self, x, shape):
        net, axis, index = self.net, self.between(0, len(shape)), self.pick(0, -1)
        sliced = net.Squeeze(net.Slice(x, [index], [END if index else 1], [axis]), [axis])
        return self.pick(sliced, net.Gather(x, index, axis=axis)), shape[:axis] + shape[axis + 1 :]

    def add_assignment(self, x, shape):
        depth = self.between(1, len(shape) + 1)
        if any(size in FREE for size in shape):
            return None
        starts = [self.between(0, size) for size in shape[:depth]]
        sizes = [self.between(0, size - start) + 1 for start, size in zip(starts, shape, strict=False)]
        indices = np.moveaxis(np.indices(sizes), 0, -1) + starts
        return self.net.ScatterND(x, indices, self.net.Tanh(self.net.GatherND(x, indices))), shape

    def add_pad(self, x, shape):
        pads = [0 if size in FREE or axis < 2 else self.between(0, 3) for _ in "<>" for axis, size in enumerate(shape)]
        padded = [size if size in FREE else size + sum(pads[axis :: len(shape)]) for axis, size in enumerate(shape)]
        return self.net.Pad(x, pads, self.pick(0.0, 0.0, 1.0), mode=self.pick("constant", "constant", "edge")), padded

    def add_reduction(self, x, shape):
        axes, keep = sorted({self.between(0, len(shape)) for _ in range(2)}), self.pick(0, 1)
        y = self.net.node(self.pick("ReduceMean", "ReduceMax"), x, axes=axes, keepdims=keep)
        return y, [1 if axis in axes else size for axis, size in enumerate(shape) if keep or axis not in axes]

    def add_normalisation(self, x, shape):
        net, first = self.net, self.between(1, len(shape))
        if shape[1] not in FREE and self.pick(False, True):
            variance = self.rng.uniform(0.5, 2, shape[1]).astype(np.float32)
            return net.BatchNormalization(x, *(net.weights(shape[1]) for _ in range(3)), variance), shape
        axes = list(range(first, self.between(first, len(shape)) + 1))
        centred = net.Sub(x, net.ReduceMean(x, axes=axes))
        return net.Div(centred, net.Sqrt(net.Add(net.ReduceMean(net.Pow(centred, 2.0), axes=axes), 0.1))), shape

    def add_view(self, x, shape):
        net, axis = self.net, self.between(0, len(shape))
        pair = shape[axis : axis + 2]
        if shape[axis] == 1 and self.pick(False, True):
            return net.Squeeze(x, [axis]), shape[:axis] + shape[axis + 1 :]
        if len(pair) < 2 or any(size in FREE for size in pair) or self.rng.random() < 0.3:
            return net.Unsqueeze(x, [axis]), (*shape[:axis], 1, *shape[axis:])
        target = net.Concat(
            net.Shape(x, end=axis), [self.pick(-1, pair[0] * pair[1])], net.Shape(x, start=axis + 2), axis=0
        )
        return net.Reshape(x, target), (*shape[:axis], pair[0] * pair[1], *shape[axis + 2 :])

    def add_dense(self, x, shape):
        width = self.pick(1, 3, 4)
        return shape[-1] not in FREE and (self.net.MatMul(x, self.net.weights(shape[-1], width)), (*shape[:-1], width))

    def add_conv(self, x, shape):
        if len(shape) not in (3, 4) or shape[1] in FREE:
            return None
        op, windows, sizes = self.pick("Conv", "Conv", "ConvTranspose", "MaxPool"), [], []
        for size in shape[2:]:
            taps, stride, dilation = self.pick(1, 2, 3), 1 if size in FREE else self.pick(1, 2), self.pick(1, 1, 2)
            reach = (taps - 1) * dilation
            begin = self.between(0, taps if op == "MaxPool" else reach + 1)
            end = reach - begin if size in FREE else self.between(0, taps)
            windows.append((taps, stride, dilation, begin, end))
            if size not in FREE and op == "ConvTranspose":
                size = (size - 1) * stride + reach + 1 - begin - end
            elif size not in FREE:
                size = (size + begin + end - reach - 1) // stride + 1
            if (size not in FREE and size < 1) or (op == "MaxPool" and dilation > 1):
                return None
            sizes.append(size)
        kernel, strides, dilations, begins, ends = zip(*windows, strict=True)
        window = {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "pads": begins + ends}
        if op == "MaxPool":
            return self.net.MaxPool(x, **window), (*shape[:2], *sizes)
        groups = self.pick(1, shape[1])
        outputs = groups * self.pick(1, 2)
        channels = (outputs, shape[1] // groups) if op == "Conv" else (shape[1], outputs // groups)
        bias = self.pick(None, self.net.weights(outputs))
        y = self.net.node(op, x, self.net.weights(*channels, *kernel), bias, group=groups, **window)
        return y, (shape[0], outputs, *sizes)

    def add_recurrent(self, x, shape):
        if len(shape) != 3 or shape[2] in FREE:
            return None
        net, hidden = self.net, self.pick(1, 2, 3)
        direction = self.pick("forward", "reverse", "bidirectional", "bidirectional")
        count = 1 + (direction == "bidirectional")
        sizes = net.Concat([count], net.Shape(x, start=1, end=2), [hidden], axis=0)
        state = self.pick(None, net.ConstantOfShape(sizes), net.Expand(net.weights(count, 1, hidden), sizes))
        y = net.recurrent(self.pick("LSTM", "GRU", "RNN"), x, shape[2], hidden, None, state, direction=direction)
        halves = [net.Squeeze(net.Slice(y, [at], [at + 1], [1]), [1]) for at in (0, count - 1)][:: self.pick(1, 1, -1)]
        joined = net.Reshape(net.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, -1])
        return self.pick(
            (y, (shape[0], count, shape[1], hidden)),
            (joined, (*shape[:2], count * hidden)),
            (net.Concat(*halves, axis=2), (*shape[:2], 2 * hidden)),
            (net.node(self.pick("Add", "Mul"), *halves), (*shape[:2], hidden)),
            (net.Div(net.Add(*halves), 2.0), (*shape[:2], hidden)),
            (
                net.Add(net.Slice(joined, [0], [hidden], [2]), net.Slice(joined, [-hidden], [END], [2])),
                (*shape[:2], hidden),
            ),
            (net.Gather(halves[0], self.pick(0, -1)), (shape[1], hidden)),
        )

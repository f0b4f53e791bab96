"""A program under construction, with the value that each name must have."""

import os
from dataclasses import dataclass

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

import brnn_rt
from brnn_rt.tools.convert.program import Graph, Node, Port, Program
from brnn_rt.tools.convert.writer import serialise

DTYPES = ["float32", "int64", "bool"]
# Around the widths of vectors, and of the blocks that kernels and threads work in.
SIZES = [2, 3, 1, 4, 5, 7, 8, 9, 15, 16, 17, 0, 33, 64, 70, 131, 300, 1100, 4200, 40000]


def examples(count):
    """Seeded settings. BRNN_EXAMPLES multiplies the number of examples."""
    return settings(
        max_examples=max(1, round(count * float(os.environ.get("BRNN_EXAMPLES", "1")))),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


@dataclass
class Value:
    name: str
    array: np.ndarray
    # The core holds exactly these numbers, so that a step such as floor cannot turn rounding into a large error.
    exact: bool = True

    @property
    def dtype(self):
        return "float32" if self.array.dtype.kind == "f" else self.array.dtype.name

    @property
    def shape(self):
        return self.array.shape

    @property
    def rank(self):
        return self.array.ndim


class Sketch:
    def __init__(self, draw, max_elements, precision="fp32"):
        self.draw = draw
        self.max_elements = max_elements
        self.precision = precision
        self.seed = draw(st.integers(0, 2**16))
        self.rng = np.random.default_rng(self.seed)
        self.feeds, self.constants, self.nodes, self.outputs = {}, {}, [], []
        self.names = 0
        self.rounding = 0

    def __repr__(self):
        tensors = [f"{name}: {array.dtype}{list(array.shape)}" for name, array in (self.feeds | self.constants).items()]
        return "\n".join([*tensors, *map(str, self.nodes), f"outputs: {[value.name for value in self.outputs]}"])

    def integer(self, least, most):
        """Hypothesis favours small values, so they are rotated at random; but not with seed 0, which it shrinks to."""
        count = most - least + 1
        rotation = int(self.rng.integers(count)) if self.seed else 0
        return least + (self.draw(st.integers(0, count - 1)) + rotation) % count

    def flag(self):
        return self.integer(0, 1) == 1

    def pick(self, options):
        return options[self.integer(0, len(options) - 1)]

    def shuffled(self, items):
        return list(self.draw(st.permutations(items)))

    def signed(self, axis, rank):
        return axis - rank if self.flag() else axis

    def axes(self, rank):
        return [axis for axis in self.shuffled(range(rank)) if self.flag()]

    def shape(self, ranks=range(6), empty=True):
        sizes, room = [], self.max_elements
        for _ in range(self.pick(ranks)):
            sizes.append(self.pick([size for size in SIZES if size <= room and (size or empty)]))
            room //= max(sizes[-1], 1)
        return tuple(self.shuffled(sizes))

    def broadcasting_to(self, shape):
        return tuple(1 if self.flag() else size for size in shape[self.integer(0, len(shape)) :])

    def random(self, shape, dtype):
        if dtype == "float32":
            return self.rng.standard_normal(shape).astype(np.float32)
        return self.rng.integers(-9, 10, shape) if dtype == "int64" else self.rng.random(shape) < 0.5

    def name(self):
        self.names += 1
        return f"v{self.names}"

    def given(self, array, dtype=None, origin=None):
        """The array as a constant, an input, or a computed value, whose memory the next node may take."""
        array = np.asarray(array, dtype)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        value = Value(self.name(), array.astype(np.float64) if array.dtype.kind == "f" else array)
        origin = origin or self.pick(["constant", "input", "computed"])
        (self.constants if origin == "constant" else self.feeds)[value.name] = array
        if origin == "computed":
            return self.add("where", [self.given(True), value, value], value.array, exact=True)[0]
        return value

    def fresh(self, shape, dtype):
        return self.given(self.random(shape, dtype))

    def operand(self, x, dtypes=DTYPES, ranks=range(6), exact=False, empty=True):
        """x if it is of this kind, or else a new value that is."""
        if x and x.dtype in dtypes and x.rank in ranks and (x.exact or not exact) and (x.array.size or empty):
            return x
        return self.fresh(self.shape(ranks, empty), self.pick(dtypes))

    def add(self, op, inputs, *results, exact=None, **attrs):
        """A result of None is an output that nobody reads. Unless `exact` says, results are as exact as inputs."""
        exact = all(value.exact for value in inputs if value) if exact is None else exact
        arrays = [None if result is None else np.asarray(result) for result in results]
        outputs = [None if a is None else Value(self.name(), a, exact or a.dtype.kind != "f") for a in arrays]
        names = [[value.name if value else "" for value in values] for values in (inputs, outputs)]
        self.nodes.append(Node(op, *names, {key: value for key, value in attrs.items() if value is not None}))
        return [value for value in outputs if value]

    def expect_roundings(self, count):
        """Says that float32 itself may cost a result this many half-ulps, as in a very long sum or product."""
        self.rounding = max(self.rounding, count * 2**-24)

    def file(self):
        graph = Graph(list(self.feeds), [value.name for value in self.outputs], self.nodes)
        inputs = [Port(name, array.dtype.name, list(array.shape)) for name, array in self.feeds.items()]
        outputs = [Port(f"out{index}", value.dtype, None) for index, value in enumerate(self.outputs)]
        return serialise(Program(inputs, outputs, graph, self.constants))

    def run(self, threads=1):
        feeds = {name: array.copy() for name, array in self.feeds.items()}
        results = list(brnn_rt.load(self.file(), threads=threads, precision=self.precision).run(feeds).values())
        for name, array in feeds.items():
            np.testing.assert_array_equal(array, self.feeds[name], "an input was overwritten")
        return results

    def check(self, tolerance):
        """The error is relative to the largest finite value of an output, or to 1."""
        results = self.run()
        for got, want in zip(results, self.outputs, strict=True):
            assert (got.dtype.name, got.shape) == (want.dtype, want.shape)
            if want.exact:
                np.testing.assert_array_equal(got, want.array)
            else:
                scale = np.abs(want.array[np.isfinite(want.array)]).max(initial=1)
                np.testing.assert_allclose(got, want.array, rtol=0, atol=max(tolerance, self.rounding) * scale)
        return results

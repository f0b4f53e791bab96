"""What the tests of the lifts share."""

from pathlib import Path

from conftest import assert_close, run_onnxruntime

import brnn_rt
from brnn_rt.tools.convert.conversion import build_program
from brnn_rt.tools.convert.writer import serialise

FIXTURES = Path(__file__).parent / "fixtures"
SHORT = {"forward": ">", "reverse": "<", "bidirectional": "<>"}


class Converted:
    def __init__(self, source):
        self.source, self.program = source, build_program(source)
        self.model = brnn_rt.load(serialise(self.program), threads=1)
        self.nodes = self.program.graph.nodes
        self.ops = [node.op for node in self.nodes]
        self.notes = " ".join(self.program.notes)

    @property
    def layers(self):
        """Such as "lstm<> gru> loop"."""
        return " ".join(
            node.attrs["cell"] + SHORT[node.attrs["direction"]] if node.op == "recurrent" else "loop"
            for node in self.nodes
            if node.op in ("recurrent", "loop")
        )

    @property
    def reverses(self):
        steps = [self.program.constants[node.inputs[4]] for node in self.nodes if node.op == "slice"]
        return "reverse_sequence" in self.ops or any((step < 0).any() for step in steps)

    def assert_as_written(self, feeds):
        for got, want in zip(self.model.run(feeds).values(), run_onnxruntime(self.source, feeds), strict=True):
            assert_close(got, want)

    def assert_as_saved(self, case):
        for feeds, expected in case.data():
            for name, got in self.model.run(feeds).items():
                assert_close(got, expected[name])


def frames(net, *shape):
    return net.rng.standard_normal(shape, "float32")

"""Steps for the control operators."""

import numpy as np

from brnn_rt.tools.convert.program import Graph, Node


def require(s, x):
    x = s.operand(x)
    return s.add("require", [x, s.given(np.ones(s.integer(0, 3), bool))], x.array, message="unmet")


def branch(s, x):
    x, condition = s.operand(x, ["float32"]), s.fresh(s.pick([(), (1,)]), "bool")
    negating = Graph(["a"], ["b", "a"], [Node("unary", ["a"], ["b"], {"fn": "neg"})])
    graphs = {"then": negating, "else": Graph(["a"], ["a", "a"], [])}
    result = -x.array if condition.array.all() else x.array
    return s.add("if", [condition, x], result, x.array if s.flag() else None, **graphs)


def loop(s, x):
    """Adds a step to x on each trip, until the count or the condition ends it, and stacks the sums so far."""
    x = s.operand(x, ["float32"], range(4))
    step, last_trip = s.fresh(s.broadcasting_to(x.shape), "float32"), s.integer(0, 40)
    count, starts = s.pick([(s.integer(-1, 40), None), (None, True), (s.integer(0, 40), True), (9, False)])
    trips = max(0, min(40 + 1 if count is None else count, {None: 40, True: last_trip + 1, False: 0}[starts]))
    nodes = [
        Node("binary", ["sum", "step"], ["next"], {"fn": "add"}),
        Node("binary", ["trip", "last"], ["more"], {"fn": "less"}),
    ]
    body = Graph(["trip", "going", "sum", "step", "last"], ["more", "next", "next", "trip"], nodes)
    sums = x.array + np.arange(trips + 1).reshape(-1, *[1] * x.rank) * step.array
    inputs = [None if value is None else s.given(value) for value in (count, starts)]
    results = sums[-1], sums[1:] if s.flag() else None, np.arange(trips) if s.flag() else None
    scanned = [{"dtype": "float32", "shape": x.shape}, {"dtype": "int64", "shape": []}]
    inputs += [x, step, s.given(last_trip)]
    return s.add("loop", inputs, *results, exact=False, body=body, carried=1, scanned=scanned)


STEPS = [require, branch, loop]

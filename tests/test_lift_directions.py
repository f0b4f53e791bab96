"""Layers between reversals, and forward and reverse layers on one input."""

import numpy as np
import pytest
from conftest import Net
from lifted import Converted, frames


def flip(net, x, axis=0):
    return net.Slice(x, [-1], [-(2**63) + 1], [axis], [-1])


def forward(net, x, *optional, op="GRU", width=3, hidden=4, direction="forward", **attributes):
    return net.Squeeze(net.recurrent(op, x, width, hidden, *optional, direction=direction, **attributes), [1])


def start():
    net = Net()
    return net, net.input("x", ["T", "B", 3])


def check(net, *outputs, layers, reverses=False, **feeds):
    converted = Converted(net.model(*outputs))
    assert sorted(converted.layers.split()) == sorted(layers.split())
    assert converted.reverses == reverses
    converted.assert_as_written({"x": frames(net, 6, 3, 3), **feeds})


@pytest.mark.parametrize("op", ["LSTM", "GRU", "RNN"])
def test_a_layer_between_reversals_runs_in_reverse(op):
    net, x = start()
    check(net, flip(net, forward(net, flip(net, x), op=op)), layers=f"{op.lower()}<")


def test_reversals_cancel_across_layers_and_residuals():
    net, x = start()
    low = net.Tanh(net.MatMul(forward(net, flip(net, x)), net.weights(4, 3)))
    high = net.Add(net.MatMul(forward(net, low), net.weights(4, 3)), low)
    check(net, flip(net, net.Softmax(high, axis=-1)), flip(net, low), layers="gru< gru<")


@pytest.mark.parametrize("between", ["CumSum", "Softmax"])
def test_reversals_do_not_cancel_across_a_node_that_spans_time(between):
    net, x = start()
    y = forward(net, flip(net, x))
    y = net.CumSum(y, 0) if between == "CumSum" else net.Softmax(y, axis=0)
    check(net, flip(net, y), layers="gru<", reverses=True)


def test_a_reversed_batch_is_no_reversed_sequence():
    net, x = start()
    check(net, forward(net, flip(net, x, axis=1)), layers="gru>", reverses=True)


def test_a_sum_with_the_unreversed_input_is_not_turned():
    net, x = start()
    check(net, forward(net, net.Add(flip(net, x), x)), layers="gru>", reverses=True)


@pytest.mark.parametrize("layer_has_lengths", [True, False])
def test_reversal_of_each_row_needs_the_same_lengths_in_the_layer(layer_has_lengths):
    net, x = start()
    lengths = net.input("lengths", ["B"], np.int64)
    given = [net.Cast(lengths, to=6)] if layer_has_lengths else []

    def flip_rows(value):
        return net.ReverseSequence(value, lengths, time_axis=0, batch_axis=1)

    y = net.Concat(forward(net, x, *given), flip_rows(forward(net, flip_rows(x), *given)), axis=2)
    layers = "gru<>" if layer_has_lengths else "gru> gru>"
    check(net, y, layers=layers, reverses=not layer_has_lengths, lengths=np.array([6, 2, 4]))


@pytest.mark.parametrize("position", [0, -1])
def test_one_end_of_a_reversed_output(position):
    net, x = start()
    check(net, net.Gather(forward(net, flip(net, x)), position, axis=0), layers="gru<")


def test_a_pair_keeps_each_direction_its_activations_and_state():
    net, x = start()
    h0 = net.input("h0", [1, "B", 4])
    ahead = forward(net, x, None, h0, activations=["HardSigmoid", "Relu"])
    check(net, ahead, forward(net, x, direction="reverse"), layers="gru<>", h0=frames(net, 1, 3, 4))


@pytest.mark.parametrize("difference", [{"hidden": 5}, {"linear_before_reset": 1}, {"clip": 0.5}])
def test_unlike_layers_stay_apart(difference):
    net, x = start()
    check(net, forward(net, x), forward(net, x, direction="reverse", **difference), layers="gru> gru<")


def test_a_layer_that_starts_from_the_other_stays_apart():
    net, x = start()
    _, final = net.recurrent("GRU", x, 3, 4, direction="forward", outputs=2)
    check(net, forward(net, x, None, final, direction="reverse"), layers="gru> gru<")

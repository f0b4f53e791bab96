"""Every attribute and input is honoured, or refused by name."""

import numpy as np
import pytest
from conftest import Net, assert_close
from onnx import helper

import brnn_rt
from brnn_rt.tools.convert.conversion import build_program, convert_to_bytes


def refusal(model):
    with pytest.raises(brnn_rt.ModelError) as caught:
        build_program(model)
    return str(caught.value)


def test_every_unsupported_node_is_named_at_once():
    net, branch, other = Net(), Net(prefix="then/"), Net(prefix="else/")
    x = net.Det(net.Det(net.input("x", [2, 2, 2, 2]), name="first"), name="second")
    x = net.GlobalAveragePool(net.Mystery(x, domain="com.example", name="custom"), name="innocent")
    graphs = {"then_branch": branch.graph(branch.Asin(x, name="nested")), "else_branch": other.graph(other.Neg(x))}
    x = net.Relu(net.If(net.input("flag", [], bool), **graphs), name="odd", slope=2.0)
    net.Acos(x, name="unread")
    assert refusal(net.model(x)).splitlines()[1:] == [
        "  Det 'first', 'second': the operator is not supported",
        "  com.example.Mystery 'custom': the operator is not supported",
        "  Asin 'nested': the operator is not supported",
        "  Relu 'odd': attribute 'slope' is not supported",
    ]


@pytest.mark.parametrize(
    ("op", "attributes", "cause"),
    [
        ("LSTM", {"clip": 0.0}, "clip=0.0"),
        ("GRU", {"clip": -1.0}, "clip=-1.0"),
        ("LSTM", {"layout": 2}, "layout=2"),
        ("GRU", {"input_forget": 1}, "input_forget"),
        ("LSTM", {"activations": ["Relu"]}, "activations has 1 entries, and 6"),
        ("RNN", {"activations": ["Mish", "Tanh"]}, "'Mish'"),
        ("RNN", {"activations": ["Affine", "Tanh"]}, "Affine needs a finite value in activation_alpha"),
        ("RNN", {"activations": ["ScaledTanh", "Tanh"], "activation_alpha": [1.0]}, "activation_beta"),
        ("RNN", {"direction": "sideways"}, "direction='sideways'"),
    ],
)
def test_recurrent_attributes(op, attributes, cause):
    net = Net()
    assert cause in refusal(net.model(net.recurrent(op, net.input("x", ["T", 1, 4]), 4, 3, **attributes)))


def test_weights_of_the_wrong_shape():
    net = Net()
    model = net.model(net.recurrent("GRU", net.input("x", ["T", 1, 5]), 4, 3))
    assert "W has the shape [2, 9, 4], and [2, 9, 5] is needed" in refusal(model)


def test_an_output_that_is_not_computed():
    net = Net()
    _, indices = net.MaxPool(net.input("x", [1, 1, 4]), kernel_shape=[2], outputs=2)
    assert "output 1 is not supported" in refusal(net.model(indices))


def test_a_cycle():
    net = Net()
    net.Add(net.input("x", [1]), "Neg1_0")
    assert "nothing computes before it" in refusal(net.model(net.Neg("Add0_0")))


@pytest.mark.parametrize(("opset", "cause"), [(6, "its form in opset 6"), (999, "its opset is 999")])
def test_opsets_out_of_range(opset, cause):
    net = Net()
    y = net.Add(net.input("x", [1]), 1.0)
    assert cause in refusal(helper.make_model(net.graph(y), opset_imports=[helper.make_opsetid("", opset)]))


def test_float64_is_refused_unless_asked_for():
    net = Net()
    model = net.model(net.MatMul(net.input("x", [2], np.float64), np.eye(2) / 3))
    assert "narrow_float64" in refusal(model)
    y = brnn_rt.load(convert_to_bytes(model, narrow_float64=True))([3.0, 6.0])
    assert y.dtype == np.float64
    assert_close(y, [1, 2])

"""Forms that ONNX's node tests lack: open sizes, old opsets, sequences and control flow."""

import numpy as np
import pytest
from conftest import Net, assert_close, run_onnxruntime
from onnx import helper, numpy_helper

import brnn_rt
from brnn_rt.tools.convert.conversion import build_program
from brnn_rt.tools.convert.writer import serialise

RUNTIME = {"domain": "com.microsoft"}
RNG = np.random.default_rng(0)


def check(net, *outputs, shapes=((2, 4, 5), (3, 4, 8)), **feeds):
    """Compares with ONNX Runtime, and gives the main graph's operators."""
    model = net.model(*outputs)
    program = build_program(model)
    loaded = brnn_rt.load(serialise(program), threads=1)
    for shape in shapes:
        feeds["x"] = RNG.standard_normal(shape).astype(np.float32)
        for got, want in zip(loaded.run(feeds).values(), run_onnxruntime(model, feeds), strict=True):
            assert got.dtype == want.dtype
            assert_close(got, want)
    return [node.op for node in program.graph.nodes]


def start(opset=17):
    net = Net(opset)
    return net, net.input("x", ["B", 4, "T"])


FORMS = {
    "softmax over several axes": (11, lambda n, x: n.Softmax(x)),
    "attributes of old": (
        7,
        lambda n, x: n.Clip(n.Pad(n.Slice(x, starts=[1], ends=[9]), pads=[1] * 6, value=2.0), max=1.0),
    ),
    "top k": (9, lambda n, x: n.TopK(x, k=2, outputs=2)[1]),
    "upsample": (7, lambda n, x: n.Upsample(x, scales=[1.0, 1.0, 2.5])),
    "resize down": (10, lambda n, x: n.Resize(x, [1.0, 1.0, 0.6])),
    "resize nearest": (13, lambda n, x: n.Resize(x, None, [1.0, 2.0, 1.5], nearest_mode="floor")),
    "resize linear": (13, lambda n, x: n.Resize(n.Unsqueeze(x, [1]), None, [1.0, 1.0, 1.5, 2.0], mode="linear")),
    "fused conv": (
        17,
        lambda n, x: n.FusedConv(
            x, n.weights(4, 4, 1), n.weights(4), x, activation="Clip", activation_params=[-1.0, 0.5], **RUNTIME
        ),
    ),
    "fused gemm": (
        17,
        lambda n, x: n.FusedGemm(
            n.Reshape(x, [-1, 4]), n.weights(4, 3), activation="LeakyRelu", activation_alpha=0.2, **RUNTIME
        ),
    ),
    "fused matmul": (
        17,
        lambda n, x: n.FusedMatMul(x, x, transBatchA=1, transBatchB=1, transA=1, alpha=0.5, **RUNTIME),
    ),
    "fused gelus": (
        17,
        lambda n, x: n.BiasGelu(n.Reshape(n.QuickGelu(x, **RUNTIME), [-1, 4]), n.weights(4), **RUNTIME),
    ),
    "skip layer norm": (
        17,
        lambda n, x: n.SkipLayerNormalization(
            *(n.Reshape(y, [0, -1, 4]) for y in (x, n.Abs(x))), *(n.weights(4) for _ in range(3)), **RUNTIME
        ),
    ),
    "flatten": (13, lambda n, x: n.Flatten(x, axis=-1)),
    "uneven split": (18, lambda n, x: n.Split(x, axis=2, num_outputs=2, outputs=2)[1]),
    "same padding": (17, lambda n, x: n.Conv(x, n.weights(3, 4, 4), auto_pad="SAME_LOWER", strides=[2])),
    "ceil pooling": (17, lambda n, x: n.Shape(n.MaxPool(x, kernel_shape=[2], strides=[2], ceil_mode=1))),
    "group norm": (21, lambda n, x: n.GroupNormalization(x, n.weights(4), n.weights(4), num_groups=2)),
    "video convolution": (
        17,
        lambda n, x: n.Conv(
            n.Reshape(n.Transpose(n.Tile(x, [1, 6, 1]), perm=[0, 2, 1]), [0, 1, -1, 6, 4]),
            n.weights(2, 1, 3, 2, 3),
            n.weights(2),
            strides=[2, 1, 1],
            pads=[1, 0, 1, 2, 1, 0],
            dilations=[2, 1, 1],
        ),
    ),
    "einsum scores": (17, lambda n, x: n.Einsum(x, x, equation="bct,bcs->bts")),
    "einsum weights": (17, lambda n, x: n.Einsum(x, n.weights(4, 2, 3), equation="bct,chd->bhtd")),
    "einsum biaffine": (17, lambda n, x: n.Einsum(x, n.weights(3, 4, 4), x, equation="bix,oij,bjy->boxy")),
    "einsum pooling": (17, lambda n, x: n.Einsum(x, n.ReduceMax(x, axes=[1], keepdims=0), equation="...ct,...t->...c")),
    "one hot": (17, lambda n, x: n.OneHot(n.ArgMax(x, axis=1), 4, [0.0, 1.0], axis=1)),
    "non-zero": (17, lambda n, x: n.NonZero(n.Relu(x))),
    "triangle": (17, lambda n, x: n.Trilu(x, 1, upper=0)),
    "narrow integers": (17, lambda n, x: n.Mul(n.Cast(n.Abs(n.Mul(x, 40.0)), to=2), np.uint8(3))),
    "int32 hash": (
        17,
        lambda n, x: n.Div(n.Add(n.Mul(n.Cast(n.Mul(x, 1e5), to=6), np.int32(65599)), np.int32(2**30)), np.int32(7)),
    ),
    "integer power": (17, lambda n, x: n.Mod(n.Pow(n.Cast(n.Mul(x, 1e4), to=7), 2.0), 10)),
    "spectrum": (17, lambda n, x: n.STFT(n.Reshape(x, [0, -1, 1]), 3, n.weights(8), 8)),
    "unbind and stack": (
        17,
        lambda n, x: n.ConcatFromSequence(n.SplitToSequence(x, axis=2, keepdims=0), axis=0, new_axis=1),
    ),
    "unbind and join": (17, lambda n, x: n.ConcatFromSequence(n.SplitToSequence(x, axis=2), axis=1)),
    "item of a split": (17, lambda n, x: n.SequenceAt(n.SplitToSequence(x, 3, axis=1), -1)),
    "list": (
        17,
        lambda n, x: n.ConcatFromSequence(
            n.SequenceErase(n.SequenceInsert(n.SequenceConstruct(x, n.Abs(x)), n.Neg(x), 0), 1), axis=-1
        ),
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_form(name):
    opset, build = FORMS[name]
    net, x = start(opset)
    assert check(net, build(net, x))


@pytest.mark.parametrize("end", [2**31 - 1, 2**63 - 1, -(2**63)])
def test_a_slice_backwards_to_an_open_end(end):
    net, x = start()
    assert check(net, net.Slice(x, [-1], [end], [2], [-1]))


def test_a_scalar_reduced_as_pytorch_writes_it():
    net = Net()
    model = helper.make_model(net.graph(net.ReduceMax(net.input("x", []), keepdims=0)))
    model.graph.node[0].input.append("axes")
    model.graph.initializer.append(numpy_helper.from_array(np.array([0]), "axes"))
    assert brnn_rt.load(model.SerializeToString())(3.0) == 3


def test_gelu_as_keras_writes_it():
    net, x = start()
    gelu = net.Mul(net.Mul(x, 0.5), net.Erfc(net.Mul(net.Neg(x), 0.5**0.5)))
    program = build_program(helper.make_model(net.graph(gelu)))
    assert [node.attrs["fn"] for node in program.graph.nodes] == ["gelu"]


def loop_body(*carried):
    body = Net(prefix="body/", seed=1)
    body.input("trip", [], np.int64)
    body.input("running", [], bool)
    for name in carried:
        body.input(name, None)
    return body


def test_a_loop_that_appends_to_a_list():
    net, x = start()
    steps = net.SplitToSequence(x, axis=2, keepdims=0)
    body = loop_body("total")
    body.inputs.append(helper.make_tensor_sequence_value_info("list", 1, None))
    total = body.Max(body.Mul("total", 0.5), body.SequenceAt(steps, "trip"))
    graph = body.graph(body.Identity("running"), total, body.SequenceInsert("list", total))
    first = net.ReduceMean(x, axes=[2], keepdims=0)
    _, items = net.Loop(net.SequenceLength(steps), True, first, net.SequenceEmpty(), body=graph, outputs=2)
    assert check(net, net.ConcatFromSequence(items, axis=1, new_axis=1)).count("loop") == 1


def test_a_loop_whose_carried_value_grows():
    net, x = start()
    body = loop_body("grown")
    size = body.Gather(body.Shape("grown"), 1)
    graph = body.graph(body.Less(size, 12), body.Concat("grown", x, axis=1), size)
    grown, sizes = net.Loop(10, None, x, body=graph, outputs=2)
    assert "loop" in check(net, grown, sizes, net.Shape(grown))


def test_a_loop_with_no_trips_keeps_its_types():
    net, x = start()
    body = loop_body("state")
    graph = body.graph(body.Identity("running"), body.Neg("state"), body.Shape("state"))
    state, shapes = net.Loop(net.input("trips", [], np.int64), True, x, body=graph, outputs=2)
    x = np.ones((1, 4, 2), np.float32)
    state, shapes = brnn_rt.load(serialise(build_program(net.model(state, shapes))))(x, 0)
    assert (shapes.dtype, shapes.shape) == (np.int64, (0, 3))
    assert_close(state, x)


def test_scan_in_both_directions():
    net, x = start()
    body = Net(prefix="body/")
    state = body.Max(body.Mul(body.input("state", None), 0.9), body.input("step", None))
    settings = {
        "scan_input_axes": [2],
        "scan_input_directions": [1],
        "scan_output_axes": [1],
        "scan_output_directions": [1],
    }
    first = net.ReduceMin(x, axes=[2], keepdims=0)
    outputs = net.Scan(first, x, body=body.graph(state, body.Neg(state)), num_scan_inputs=1, outputs=2, **settings)
    assert "loop" in check(net, *outputs)


def branches(net, condition, build_then, build_else):
    first, second = Net(prefix="then/"), Net(prefix="else/")
    return net.If(condition, then_branch=first.graph(build_then(first)), else_branch=second.graph(build_else(second)))


def test_an_if_on_a_known_size_is_inlined():
    net, x = start()
    y = branches(net, net.Equal(net.Gather(net.Shape(x), 1), 4), lambda n: n.Relu(x), lambda n: n.Asin(x))
    assert check(net, y) == ["unary"]


def test_an_if_on_an_open_size_stays():
    net, x = start()
    y = branches(net, net.Equal(net.Gather(net.Shape(x), 0), 2), lambda n: n.Add(x, 1.0), lambda n: n.Unsqueeze(x, [0]))
    assert "if" in check(net, net.Tanh(y))


def test_the_only_branch_that_can_run_is_inlined_behind_a_check():
    net, x = start()
    y = branches(net, net.Less(net.Gather(net.Shape(x), 0), 4), lambda n: n.Neg(x), lambda n: n.Unsqueeze(x, [0]))
    y = net.MaxPool(net.Abs(y), kernel_shape=[2])
    assert "if" not in check(net, y)
    with pytest.raises(brnn_rt.InputError, match="branch"):
        brnn_rt.load(serialise(build_program(net.model(y))))(np.zeros((4, 4, 3)))


def test_nodes_out_of_order_and_outputs_that_no_node_computes():
    net, x = start()
    y = net.Neg(net.Relu(x))
    net.nodes.reverse()
    assert check(net, y, x, net.Identity(y), net.Identity([1, 2])) == ["unary", "unary"]


def test_computed_shapes_of_an_empty_input():
    net = Net()
    x = net.input("x", ["B", "T", "N", 2])
    rows = net.Reshape(x, net.Concat(net.ReduceProd(net.Shape(x, end=2)), net.Shape(x, start=2), axis=0))
    y = net.Reshape(net.ReduceSum(rows, [1]), net.Concat(net.Shape(x, end=2), [-1], axis=0))
    assert brnn_rt.load(net.model(y).SerializeToString())(np.zeros((2, 0, 3, 2))).shape == (2, 0, 2)


def test_axes_that_share_a_name_need_not_be_equal():
    net = Net()
    x = net.input("x", ["?", "?"])
    assert check(net, net.Reshape(x, net.Gather(net.Shape(x), [1, 0])), shapes=[(2, 3)])

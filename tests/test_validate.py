import json
import pickle

import numpy as np
import pytest
from conftest import Net, corpus_case, run_onnxruntime
from user_files import altered, brnn, crnn, saved, stack, tagger

import brnn_rt
from brnn_rt.tools.convert.conversion import convert_to_bytes
from brnn_rt.tools.pipeline import generate_inputs
from brnn_rt.tools.validate.metrics import TOLERANCES, compare_arrays

X = np.random.default_rng(0).standard_normal((2, 9, 6), np.float32)


def load(model, precision="fp32"):
    return brnn_rt.load(convert_to_bytes(model, precision))


@pytest.mark.parametrize("precision", ["fp32", "int16", "int8"])
@pytest.mark.parametrize("build", [stack, crnn, tagger])
def test_a_right_conversion_passes_at_several_sizes(build, precision):
    result = brnn_rt.validate(load(build(), precision), build())
    assert result.passed, str(result)
    assert len({case.name for case in result.cases}) == 4
    assert result.first_diverging_layer is None


@pytest.mark.parametrize(
    ("build", "layer"), [(stack, "first"), (stack, "second"), (stack, "head"), (crnn, "conv1"), (crnn, "conv2")]
)
def test_altered_weights_fail_and_their_layer_is_named(tmp_path, build, layer):
    brnn_rt.convert(altered(build(), layer), tmp_path / "model.brnn")
    outcome = brnn("validate", tmp_path / "model.brnn", "--reference", saved(build(), tmp_path / "model.onnx"))
    assert outcome.status == 1
    assert f"First layer that diverges: {layer} " in outcome.out


@pytest.mark.parametrize("precision", ["int16", "int8"])
def test_altered_weights_fail_in_narrow_precisions(precision):
    result = brnn_rt.validate(load(altered(stack(), "second", 0.1), precision), stack())
    assert not result.passed
    assert result.first_diverging_layer.node == "second"


def test_the_assert_helper_raises_with_the_findings():
    assert brnn_rt.assert_matches(load(stack()), stack(), X).passed
    with pytest.raises(AssertionError, match="First layer that diverges: second"):
        brnn_rt.assert_matches(load(altered(stack(), "second")), stack(), X)


def test_errors_are_those_of_their_definitions():
    difference = compare_arrays("y", np.array([0.5, 10.0, -np.inf]), np.array([0.4, 8.0, -np.inf]))
    assert difference.max_error == pytest.approx(0.25)
    assert difference.rms_error == pytest.approx(np.sqrt((0.01 + 4) / (0.16 + 64)))


@pytest.mark.parametrize("want", [[1.0, np.nan], [1.0, np.inf], [[1.0, 2.0]]])
def test_nan_infinity_or_another_shape_never_pass(want):
    assert not TOLERANCES["int8"].allows(compare_arrays("y", np.array([1.0, 2.0]), np.array(want)))


def test_a_given_tolerance_replaces_the_default(tmp_path):
    source = saved(stack(), tmp_path / "model.onnx")
    assert brnn("validate", source, "-r", source, "--precision", "int8").status == 0
    assert brnn("validate", source, "-r", source, "--precision", "int8", "--tolerance", "1e-5").status == 1
    assert brnn("validate", source, "-r", source, "--tolerance", "nan").status == 2


def test_json_is_strict_even_when_shapes_differ(tmp_path):
    np.savez(tmp_path / "saved.npz", x=X, y=np.zeros(3))
    outcome = brnn("validate", saved(stack(), tmp_path / "model.onnx"), "-r", tmp_path / "saved.npz", "--json")
    found = json.loads(outcome.out, parse_constant=pytest.fail)
    assert (outcome.status, found["passed"]) == (1, False)
    assert "(3,)" in found["outputs"][0]["problem"]


def test_saved_outputs_in_each_form(tmp_path):
    model, (y,) = load(stack()), run_onnxruntime(stack(), {"x": X})
    np.savez(tmp_path / "both.npz", x=X, y=y)
    np.savez(tmp_path / "sets.npz", **{"in0/x": X, "out0/y": y, "in1/x": X[:1], "out1/y": y[:1]})
    np.savez(tmp_path / "outputs.npz", y)
    assert brnn_rt.validate(model, tmp_path / "both.npz").passed
    assert len(brnn_rt.assert_matches(model, tmp_path / "sets.npz").cases) == 2
    assert brnn_rt.validate(model, tmp_path / "outputs.npz", X).passed
    assert not brnn_rt.validate(model, tmp_path / "outputs.npz", X + 0.1).passed
    with pytest.raises(brnn_rt.InputError, match="outputs only"):
        brnn_rt.validate(model, tmp_path / "outputs.npz")


def test_a_function_is_a_reference_in_python_and_on_the_command_line(tmp_path):
    net = Net()
    source = saved(net.model(y=net.Tanh(net.input("x", ["T", 3]))), tmp_path / "tanh.onnx")
    (tmp_path / "mine.py").write_text("from numpy import sin, tanh\n")
    assert brnn_rt.validate(source, np.tanh).passed
    assert brnn("validate", source, "-r", f"{tmp_path}/mine.py:tanh").status == 0
    assert brnn("validate", source, "-r", f"{tmp_path}/mine.py:sin").status == 1
    assert brnn("validate", source, "-r", f"{tmp_path}/mine.py:absent").status == 2


@pytest.mark.filterwarnings("ignore")
def test_a_pytorch_module_and_its_exported_program(tmp_path):
    torch = pytest.importorskip("torch")
    module = torch.nn.LSTM(6, 4, 2, batch_first=True, bidirectional=True, dropout=0.5)
    example, source = (torch.from_numpy(X),), tmp_path / "model.onnx"
    torch.onnx.export(module, example, source, input_names=["x"], dynamic_axes={"x": {0: "B", 1: "T"}}, dynamo=False)
    assert len(brnn_rt.assert_matches(source, module).outputs) == 3
    assert module.training
    torch.export.save(torch.export.export(module.eval(), example), tmp_path / "model.pt2")
    assert brnn_rt.validate(source, tmp_path / "model.pt2", X, allow_pickle=True).passed


class Marks:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("name", ["model.pt", "model.pt2", "model.h5", "model.pkl", "model.npy", "objects.npz"])
def test_no_reference_is_unpickled(tmp_path, name):
    (tmp_path / name).write_bytes(pickle.dumps(Marks(tmp_path / "mark")))
    np.savez(tmp_path / "objects.npz", y=np.array([Marks(tmp_path / "mark")]))
    with pytest.raises(brnn_rt.InputError, match=name):
        brnn_rt.validate(load(stack()), tmp_path / name)
    assert not (tmp_path / "mark").exists()


def test_an_empty_row_and_an_empty_input_do_not_fail_a_right_model():
    model = load(tagger())
    feeds = generate_inputs(model, 5, 2) | {"lengths": np.array([5, 0])}
    nothing = {"ids": np.zeros((0, 5), int), "lengths": np.zeros(0, int), "state": np.zeros((2, 0, 8))}
    assert "empty" in brnn_rt.assert_matches(model, tagger(), [feeds, nothing]).notes[0]


def test_the_reference_gets_arrays_in_its_own_type_and_byte_order():
    assert brnn_rt.validate(load(stack()), stack(), X.astype(">f8")).passed


def test_true_answers_give_the_character_error_rate_and_the_accuracy(tmp_path):
    best = run_onnxruntime(stack(), {"x": X[:1]})[0][0].argmax(axis=1)
    brnn_rt.convert(stack(), tmp_path / "tags.brnn", labels=list("abcde"))
    truth = " ".join(["?", *("abcde"[tag] for tag in best[1:])])
    assert brnn_rt.validate(tmp_path / "tags.brnn", stack(), X[:1], truth=[truth]).accuracy.model == 8 / 9

    brnn_rt.convert(stack(), tmp_path / "text.brnn", labels=list("bcde"))
    text = "".join("abcde"[tag] for tag, last in zip(best, [0, *best], strict=False) if tag not in (0, last))
    result = brnn_rt.validate(tmp_path / "text.brnn", stack(), X[:1], truth=[text + "??"])
    assert result.accuracy.model == 2 / (len(text) + 2)
    assert (result.outputs[0].edits, result.outputs[0].symbols) == (0, len(text))


WINDOWS = [{}, {"history": 0}, {"history": 5}, {"history": 3, "blend": True}]


def gated_front():
    """Padded convolutions around a mean over all of time, as in PP-OCR."""
    net = Net()
    x = net.Conv(net.input("x", ["batch", 3, "time"]), net.weights(4, 3, 5), pads=[2, 2], strides=[2])
    x = net.Conv(net.Mul(x, net.Sigmoid(net.GlobalAveragePool(x))), net.weights(4, 4, 3), pads=[1, 1])
    return net.model(y=net.torch_layer("LSTM", net.Transpose(x, perm=[2, 0, 1]), 4, 3))


def between_reversals():
    """A backward layer as Keras and ELMo write it, under a forward one."""
    net = Net()
    x = net.Add(net.weights(4), net.Slice(net.input("x", ["time", "batch", 4]), [-1], [-(2**62)], [0], [-1]))
    x = net.Slice(net.torch_layer("GRU", x, 4, 3, direction="forward"), [-1], [-(2**62)], [0], [-1])
    return net.model(y=net.torch_layer("LSTM", x, 3, 3, direction="forward"))


@pytest.mark.parametrize("scheme", WINDOWS, ids=str)
@pytest.mark.parametrize("build", [stack, crnn, tagger, gated_front, between_reversals])
def test_a_stream_has_two_errors_and_only_the_runtimes_counts(build, scheme):
    result = brnn_rt.assert_matches(load(build()), build(), chunk=4, lookahead=1, sizes=[(18, 2), (5, 1)], **scheme)
    assert result.stream.against_reference[0].rms_error < 1e-5
    assert result.stream.against_whole[0].rms_error > 1e-3


def test_a_stream_that_parts_from_the_reference_on_its_windows_fails():
    def right_only_when_whole(x):
        return run_onnxruntime(stack(), {"x": x})[0] + (x.shape != X.shape)

    result = brnn_rt.validate(load(stack()), right_only_when_whole, X, chunk=4, lookahead=1, history=0)
    assert result.tolerance.allows(result.outputs[0])
    assert not result.passed


def test_what_onnxruntime_refuses_is_spelled_out_for_it():
    net = Net()
    x, state = net.input("x", ["batch", "time", 4]), net.input("h", ["batch", 1, 3])
    weights = net.weights(1, 3, 4, scale=2), net.weights(1, 3, 3), None, None
    y, final = net.RNN(x, *weights, state, layout=1, activations=["ThresholdedRelu"], outputs=2)
    source = net.model(y=y, final=final)
    assert brnn_rt.validate(load(source), source, sizes=[(3, 2)]).passed


def test_any_reference_runs_on_windows_with_history_and_says_when_it_cannot():
    def reference(x):
        return run_onnxruntime(stack(), {"x": x})

    assert brnn_rt.assert_matches(load(stack()), reference, X, chunk=4, lookahead=1, history=2).stream.against_reference
    result = brnn_rt.assert_matches(load(stack()), reference, X, chunk=4, lookahead=1)
    assert not result.stream.against_reference
    assert "--history" in result.notes[0]


def test_generated_inputs_cover_the_table_and_keep_to_the_lengths():
    feeds = generate_inputs(load(tagger(tokens=37)), steps=200, batch=5)
    assert set(feeds["ids"].flat) == set(range(37))
    assert feeds["lengths"].max() == 200 > feeds["lengths"].min() > 0
    assert feeds["state"].shape == (2, 5, 8)


def test_generated_inputs_find_a_height_that_is_not_declared():
    model = load(crnn(["?", 3, "?", "?"]))
    assert model.run(generate_inputs(model, steps=20, batch=2))["y"].shape == (20, 2, 5)


@pytest.mark.parametrize("name", ["real/pyannote", "real/ppocr_v2", "exports/torch_dynamo__bilstm2_tf"])
def test_real_models_pass_on_generated_inputs(name):
    source = corpus_case(name).model
    assert brnn_rt.validate(source, source, sizes=[(1, 1), (13, 2)]).passed


def test_a_model_that_normalises_over_time_is_not_failed_for_a_single_step(tmp_path):
    net = Net()
    x = net.input("x", ["T", "B", 6])
    centred = net.Sub(x, net.ReduceMean(x, axes=[0]))
    deviation = net.Sqrt(net.ReduceMean(net.Mul(centred, centred), axes=[0]))
    path = saved(net.model(y=net.torch_layer("LSTM", net.Div(centred, deviation), 6, 5)), tmp_path / "model.onnx")
    result = brnn_rt.validate(path, path)
    assert result.passed
    assert any("single step" in note for note in result.notes)

"""`brnn tune`."""

import json

import numpy as np
import pytest
from conftest import Net, run_onnxruntime
from user_files import brnn, demo_line, head, saved, stack

from brnn_rt.tools import demo


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("tune"), np.random.default_rng(0)
    (folder / "inputs").mkdir()
    for steps in (40, 23):
        np.save(folder / f"inputs/{steps}.npy", rng.standard_normal((1, steps, 6), np.float32))
    return saved(stack(), folder / "model.onnx"), folder / "inputs"


def tune(*arguments, status=0):
    outcome = brnn("tune", *arguments, "--json")
    assert outcome.status == status, outcome.err
    return json.loads(outcome.out)


def test_agreement_is_that_of_windows_cut_by_hand(files):
    model, inputs = files
    options = ["--chunk", 4, "--lookahead", 1, "--history", 2, "--scheme", "history", "--precision", "fp32"]
    (trial,) = tune(model, inputs, *options, "--min-agreement", 0)["trials"]
    same = []
    for x in map(np.load, inputs.iterdir()):
        whole = run_onnxruntime(model, {"x": x})[0].argmax(2)[0]
        for start in range(0, x.shape[1], 4):
            first = max(0, start - 2)
            window = run_onnxruntime(model, {"x": x[:, first : start + 5]})[0].argmax(2)[0]
            same += list(window[start - first :][:4] == whole[start : start + 4])
    assert trial["agreement"] == pytest.approx(np.mean(same))
    assert trial["agreement"] < 1


def test_it_recommends_the_lowest_latency_that_agrees(files):
    report = tune(*files, "--min-agreement", 0.9)
    enough = [trial for trial in report["trials"] if trial["agreement"] >= 0.9]
    assert report["measure"] == "frames"
    assert report["recommended"] in enough
    assert report["recommended"]["latency_steps"] == min(trial["latency_steps"] for trial in enough)
    assert report["recommended"]["latency_steps"] > min(trial["latency_steps"] for trial in report["trials"])
    assert {trial["precision"] for trial in report["trials"]} == {"fp32", "int16", "int8"}
    assert all(trial["window"]["chunk"] + trial["window"]["lookahead"] < 40 for trial in report["trials"])


def test_it_says_when_nothing_is_good_enough(files, tmp_path):
    outcome = brnn(
        "tune", *files, "--chunk", "2,3", "--measure", "values", "--min-agreement", 1, "--chart", tmp_path / "c.png"
    )
    assert outcome.status == 1
    assert "No setting reaches 100.00%" in outcome.out
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")


def test_a_window_that_holds_every_input_is_flagged(files):
    assert "longer ones may agree less" in brnn("tune", *files, "--chunk", 64, "--lookahead", 0).out


def test_the_recommended_options_read_the_line(tmp_path):
    picture, text = demo_line()
    picture.save(tmp_path / "line.png")
    outcome = brnn("tune", demo.MODEL, tmp_path, "--min-agreement", 1, "--chunk", "4,8", "--scheme", "carried")
    assert "share of characters" in outcome.out
    options = outcome.out.split("Recommended: ")[1].splitlines()[0].split()
    assert brnn("run", demo.MODEL, tmp_path / "line.png", *options).out.strip() == text


def test_a_forward_model_needs_no_look_ahead(files, tmp_path):
    net = Net()
    x = net.Transpose(net.input("x", ["batch", "time", 6]), perm=[1, 0, 2])
    model = net.model(y=head(net, net.torch_layer("GRU", x, 6, 8, direction="forward"), 8, 5))
    chosen = tune(saved(model, tmp_path / "forward.onnx"), files[1], "--min-agreement", 1)["recommended"]
    assert chosen["window"] == {"chunk": 1, "lookahead": 0, "history": None, "blend": False}


def test_a_model_that_cannot_stream_says_so(files, tmp_path):
    net = Net()
    y = net.torch_layer("GRU", net.input("x", ["time", "batch", 6]), 6, 8)
    outcome = brnn(
        "tune", saved(net.model(y=net.ReduceMean(y, axes=[0], keepdims=0)), tmp_path / "pool.onnx"), files[1]
    )
    assert outcome.status == 2
    assert "cannot stream" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--chunk", "0"], "--chunk"),
        (["--lookahead", "1,x"], "'x'"),
        (["--scheme", "other"], "carried"),
        (["--measure", "text"], "frames or values"),
        (["--min-agreement", "nan"], "--min-agreement"),
        (["missing.npy"], "missing.npy"),
    ],
)
def test_bad_usage_is_refused(files, arguments, words):
    outcome = brnn("tune", *files, *arguments)
    assert outcome.status == 2
    assert words in outcome.err

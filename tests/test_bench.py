"""What `brnn bench` measures and reports. No test depends on how long anything takes."""

import json
import statistics
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import assert_close, run_onnxruntime
from user_files import altered, brnn, crnn, saved, stack, tagger

import brnn_rt
from brnn_rt.tools.bench import operations, peers, scores, startup, timing
from brnn_rt.tools.bench.stacks import Stack

SMALL = "lstm:5x2x6x7x2"


@pytest.fixture(autouse=True)
def few_repeats(monkeypatch):
    monkeypatch.setattr(timing, "_BLOCKS", 2)
    monkeypatch.setattr(timing, "_MOST_NAPS", 1)
    monkeypatch.setattr(startup, "_ROUNDS", 1)


def bench(*arguments, status=0, peers="onnxruntime"):
    outcome = brnn("bench", *arguments, "--peers", peers, "--seconds", 0, "--json")
    assert outcome.status == status, outcome.err
    return json.loads(outcome.out)


def results(record):
    return {(result["runtime"], result["precision"]): result for result in record["results"]}


@pytest.mark.parametrize("cell", ["LSTM", "GRU", "RNN"])
def test_the_stacks_compute_what_pytorch_does(cell):
    torch = pytest.importorskip("torch")
    sizes = Stack(cell, 5, 3, 6, 7, 2)
    with torch.inference_mode():
        want = sizes.to_torch()(torch.from_numpy(sizes.input()))[0]
    assert_close(run_onnxruntime(sizes.to_onnx(), {"x": sizes.input()})[0], want.numpy())


def test_every_precision_and_thread_count_is_checked_and_compared():
    report = bench(SMALL, "gru:4x1x3x9x1", "--threads", "1,2", peers="onnxruntime,onnxruntime-int8")
    assert [(run["case"], run["threads"]) for run in report["runs"]][:3] == [
        (SMALL, 1),
        (SMALL, 2),
        ("gru:4x1x3x9x1", 1),
    ]
    found = results(report["runs"][0])
    errors = [found["brnn_rt", precision]["rms_error"] for precision in ("fp32", "int16", "int8")]
    assert errors[0] < 1e-5 < errors[1] < 5e-4 < errors[2] < 2e-2
    ours = found["brnn_rt", "int8"]
    assert ours["ratio"] == found["onnxruntime", "fp32"]["median_ms"] / ours["median_ms"]
    assert ours["ratio_to_int8"] == found["onnxruntime-int8", "int8"]["median_ms"] / ours["median_ms"]
    mean = next(mode for mode in report["means"] if (mode["precision"], mode["threads"]) == ("int16", 2))
    ratios = [results(run)["brnn_rt", "int16"]["ratio"] for run in report["runs"] if run["threads"] == 2]
    assert (mean["geometric_mean"], mean["lowest"]) == (pytest.approx(statistics.geometric_mean(ratios)), min(ratios))


def test_the_ratio_is_against_the_fastest_float_peer_that_is_right():
    rows = [
        ("brnn_rt", "fp32", 2, True),
        ("a", "fp32", 8, True),
        ("b", "fp32", 6, True),
        ("c", "fp32", 1, False),
        ("d", "int8", 1, True),
    ]
    record = {
        "results": [dict(zip(("runtime", "precision", "median_ms", "is_right"), row, strict=True)) for row in rows]
    }
    assert scores.add_ratios(record, "median_ms")["results"][0]["ratio"] == 3


def test_calls_alternate():
    order = []
    timing.time_calls([lambda: order.append("a"), lambda: order.append("b")], 0)
    assert "".join(order).replace("aa", "a").replace("bb", "b") == "abab"


def test_a_wrong_output_fails(tmp_path):
    (tmp_path / "other.brnn").write_bytes(brnn_rt.load(altered(stack(), "first").SerializeToString()).to_bytes())
    source = saved(stack(), tmp_path / "source.onnx")
    report = bench(tmp_path / "other.brnn", "--reference", source, "--precision", "fp32", status=1)
    assert [result["is_right"] for result in report["runs"][0]["results"]] == [False, True]


def test_a_peer_that_fails_is_reported_and_the_rest_go_on(monkeypatch):
    def refuse(case, threads):
        raise RuntimeError("no such operator")

    monkeypatch.setitem(peers.PEERS, "openvino", peers.Peer("onnxruntime", "fp32", refuse))
    run = bench("tiny", "--precision", "fp32", peers="openvino,onnxruntime")["runs"][0]
    assert run["failures"] == {"openvino": "no such operator"}
    assert list(results(run)) == [("brnn_rt", "fp32"), ("onnxruntime", "fp32")]


def test_a_folder_of_models_runs_on_their_own_inputs(tmp_path):
    for name, model in (("own", stack()), ("random", tagger())):
        (tmp_path / name).mkdir()
        saved(model, tmp_path / name / "model.onnx")
    np.savez(tmp_path / "own/data.npz", **{"in0/x": np.ones((3, 11, 6))})
    own, other = bench(tmp_path, "--profile", "--precision", "fp32")["profiles"]
    assert (own["case"], other["case"]) == ("own", "random")
    first = next(node for node in own["nodes"] if node["name"] == "first")
    assert first["multiply_adds"] == 3 * 11 * 2 * 4 * 8 * (6 + 8)


@pytest.mark.parametrize("window", [[], ["--chunk", 4, "--lookahead", 2, "--history", 3, "--blend"]])
def test_streams_are_checked_against_the_peer(tmp_path, window):
    report = bench(SMALL, saved(crnn(), tmp_path / "crnn.onnx"), "--streams", 3, "--precision", "fp32", *window)
    assert [record["case"] for record in report["streams"]][2:] == ["crnn, 1 stream", "crnn, 3 streams"]
    assert all(0 < record["results"][0]["rms_error"] < 1e-5 for record in report["streams"])


def test_startup_is_measured_in_fresh_processes():
    ours, theirs = bench("tiny", "--startup")["startup"]
    assert (ours["runtime"], theirs["runtime"]) == ("brnn_rt", "onnxruntime")
    assert 0 < ours["added_peak_mib"] < theirs["added_peak_mib"]


def test_each_operation_runs_at_each_size(monkeypatch):
    def in_this_process(arguments):
        outcome = brnn(*arguments[3:])
        assert outcome.status == 0, outcome.err

    monkeypatch.setattr(operations, "_USUAL", Stack("LSTM", 3, 1, 4, 4, 1))
    monkeypatch.setattr(operations, "run_python", in_this_process)
    records = {record["operation"]: record for record in bench("--operations")["operations"]}
    assert {"load", "convert", "run", "stream", "ctc_beam", "viterbi", "brnn run", "brnn validate"} <= set(records)
    assert all({"tiny_ms", "usual_ms", "tenfold_ms"} <= set(record) for record in records.values())


def test_the_table_the_file_and_the_chart_agree(tmp_path):
    model, report, chart = saved(stack(), tmp_path / "<b>$x_$.onnx"), tmp_path / "report.json", tmp_path / "chart.svg"
    outcome = brnn("bench", model, "tiny", "--peers", "onnxruntime", "--seconds", 0, "-o", report)
    mean = json.loads(report.read_text())["means"][0]["geometric_mean"]
    assert f"{mean:.2f}x" in outcome.out
    assert brnn("bench", "--from", report, "--chart", chart).status == 0
    assert f"{mean:.1f}x" in chart.read_text()
    assert ElementTree.parse(chart).getroot().tag.endswith("svg")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nothing"], "no such file"),
        (["lstm:1x2"], "STEPSxBATCH"),
        (["lstm:1x1x1x99999x9"], "would pass"),
        (["--threads", "1,0"], "--threads"),
        (["--precision", "fp64"], "fp64"),
        (["--peers", "other"], "other"),
        (["--input", "x.npy"], "model file"),
        (["--chart", "chart.txt"], ".svg"),
        (["--from", __file__, "--chart", "chart.svg"], "not a report"),
        ([__file__, "-o", __file__], "overwritten"),
    ],
)
def test_bad_usage_is_refused(arguments, words):
    outcome = brnn("bench", *arguments)
    assert outcome.status == 2
    assert words in outcome.err

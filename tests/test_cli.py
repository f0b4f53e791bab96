import json
import select
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from conftest import assert_close, run_onnxruntime
from user_files import LOUD, QUIET, altered, brnn, crnn, demo_line, loudness, saved, stack, tone_between

import brnn_rt
from brnn_rt.tools import cli, demo
from brnn_rt.tools.convert import conversion

X = np.random.default_rng(0).standard_normal((1, 9, 6), np.float32)
EXTRAS = ["onnx", "onnxruntime", "typer", "rich", "PIL", "soundfile", "soxr", "matplotlib", "jinja2", "rapidfuzz"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(stack(), "model.onnx")
    np.save("x.npy", X)
    return tmp_path


@pytest.fixture
def listener():
    brnn_rt.convert(loudness(), "listener.brnn", labels=[QUIET, LOUD], sample_rate=8000, check=False)
    return "listener.brnn"


def without(packages, *arguments):
    code = f"import sys; sys.modules.update(dict.fromkeys({packages})); from brnn_rt.tools.cli import main; main()"
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=120)


def test_the_demo_reads_its_line_twice_with_numpy_alone():
    done, (_, text) = without(EXTRAS, "demo"), demo_line()
    assert done.returncode == 0, done.stderr
    assert f"Batch   {text}\n" in done.stdout
    assert f"Stream  {text}\n" in done.stdout
    assert done.stdout.count("latency") == 2
    assert demo.MODEL.stat().st_size <= 1_500_000


def test_other_commands_name_the_extra_that_they_need():
    done = without(EXTRAS, "convert", "model.onnx")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "brnn_rt[tools]" in done.stderr


def test_only_an_onnx_file_needs_onnx():
    stored, source = (without(["onnx"], "inspect", model) for model in (demo.MODEL, "model.onnx"))
    assert (stored.returncode, source.returncode) == (0, 2)
    assert "brnn_rt[tools]" in source.stderr


def test_help_lists_every_command():
    outcome = brnn("--help")
    assert outcome.status == 0
    assert all(name in outcome.out for name in ("convert", "validate", "run", "inspect", "tune", "bench", "demo"))


def test_convert_model_summarises_and_checks(folder):
    outcome = brnn("model.onnx", "--precision", "int8", entry=cli.convert_model)
    assert outcome.status == 0
    assert all(part in outcome.out for part in ("BiLSTM", "Fusions", "Streams: yes", "Check: agrees"))
    assert brnn_rt.load(folder / "model.brnn").precision == "int8"


def test_a_conversion_that_fails_its_check_keeps_the_old_file(folder, monkeypatch):
    (folder / "model.brnn").write_bytes(b"old")
    lower, wrong = conversion.lower, conversion.read_source(altered(stack(), "second"))
    monkeypatch.setattr(conversion, "lower", lambda _, *rest: lower(wrong, *rest))
    outcome = brnn("convert", "model.onnx")
    assert (outcome.status, (folder / "model.brnn").read_bytes()) == (1, b"old")
    assert "First layer that diverges: second" in outcome.err
    assert brnn("convert", "model.onnx", "--no-check").status == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("convert absent.onnx", "absent.onnx"),
        ("convert model.onnx -o model.onnx", "model.onnx"),
        ("convert model.onnx -o nowhere/model.brnn", "folder does not exist"),
        ("convert model.onnx --labels absent.txt", "absent.txt"),
        ("convert model.onnx --crf x.npy", "x.npy"),
        ("convert model.onnx --blank last", "--labels"),
        ("convert model.onnx --image-height 7", "takes 6"),
        ("convert model.onnx --mean 127.5", "0-1"),
        ("convert model.onnx --std 0", "std"),
        ("validate model.onnx -r absent.onnx", "absent.onnx"),
        ("validate model.onnx -r model.onnx --chunk 0", "chunk"),
        ("validate x.npy -r model.onnx", "x.npy"),
        ("run model.onnx absent.png", "no such file"),
        ("run model.onnx model.onnx", "expected arrays"),
        ("run model.onnx x.npy -o x.npy", "overwritten"),
        ("run model.onnx x.npy --chunk -1", "chunk"),
        ("run model.onnx -", "--sample-rate"),
        ("inspect .", "cannot load"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(arguments, message):
    outcome = brnn(*arguments.split())
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err


def test_run_prints_a_pictures_text_and_nothing_else():
    picture, text = demo_line()
    picture.save("line.png")
    assert brnn("run", demo.MODEL, "line.png").out == f"{text}\n"


def test_a_bad_file_is_reported_and_the_others_go_on(folder):
    picture, text = demo_line()
    (folder / "scans" / "more").mkdir(parents=True)
    for name in ("a.png", "more/c.png"):
        picture.save(folder / "scans" / name)
    for name in ("b.png", "notes.txt", "._a.png"):
        (folder / "scans" / name).write_bytes((folder / "scans/a.png").read_bytes()[:200])
    outcome = brnn("run", demo.MODEL, "scans")
    assert (outcome.status, outcome.out) == (2, f"scans/a.png\t{text}\nscans/more/c.png\t{text}\n")
    assert "scans/b.png" in outcome.err
    assert "1 of 3" in outcome.err
    brnn("run", demo.MODEL, "scans", "-o", "read.jsonl")
    records = [json.loads(line) for line in (folder / "read.jsonl").read_text().splitlines()]
    assert [(record.get("text"), "error" in record) for record in records] == [
        (text, False),
        (None, True),
        (text, False),
    ]


def test_json_has_null_for_nan():
    np.save("nan.npy", X[:, :1] * np.nan)
    assert json.loads(brnn("run", "model.onnx", "nan.npy", "--json").out)["outputs"] == {"y": [[[None] * 5]]}


def test_run_writes_arrays(folder):
    (want,) = run_onnxruntime(stack(), {"x": X})
    np.savez("x.npz", x=X[:, :4])
    assert brnn("run", "model.onnx", "x.npy", "-o", "y.npy").status == 0
    assert_close(np.load("y.npy"), want)
    assert_close(json.loads(brnn("run", "model.onnx", "x.npy", "--json").out)["outputs"]["y"], want)
    assert brnn("run", "model.onnx", "x.npy", "x.npz", "-o", "out").status == 0
    assert [np.load(f"out/{name}.npz")["y"].shape[1] for name in ("x.npy", "x.npz")] == [9, 4]
    assert brnn("run", "model.onnx", "x.npz", "-o", ".").status == 2
    assert np.load("x.npz").files == ["x"]


@pytest.mark.parametrize("window", [[], ["--chunk", 8, "--lookahead", 2]], ids=str)
def test_raw_audio_on_standard_input_gives_what_its_file_gives(listener, window):
    soundfile.write("tone.wav", tone_between(0.3, 0.7), 8000)
    want = brnn("run", listener, "tone.wav").out
    assert f"0.300\t0.700\t{LOUD}\t" in want
    assert brnn("run", listener, "-", *window, stdin=soundfile.read("tone.wav", dtype="int16")[0].tobytes()).out == want
    stereo = np.repeat(tone_between(0.3, 0.7, rate=16000), 2).astype("<f4").tobytes()
    raw = ["--raw-format", "f32", "--raw-rate", 16000, "--raw-channels", 2]
    assert f"0.300\t0.700\t{LOUD}\t" in brnn("run", listener, "-", *window, *raw, stdin=stereo).out


def test_a_wav_file_is_not_taken_for_raw_audio(listener, folder):
    soundfile.write("tone.wav", tone_between(0, 1), 44100)
    assert "not raw samples" in brnn("run", listener, "-", stdin=(folder / "tone.wav").read_bytes()).err


def test_live_results_come_before_the_input_ends(listener):
    command = [sys.executable, "-c", "from brnn_rt.tools.cli import main; main()", "run", listener, "-", "--chunk", "4"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write((tone_between(0.3, 1) * 32767).astype("<i2").tobytes())
        process.stdin.flush()
        assert select.select([process.stdout], [], [], 60)[0]
        assert process.stdout.readline().startswith(f"0.000\t0.300\t{QUIET}".encode())
        process.communicate()
    assert process.returncode == 0


def test_a_label_cannot_drive_the_terminal():
    brnn_rt.convert("model.onnx", "model.brnn", labels=["\x1b[2J[red]"] * 5)
    assert "\\x1b[2J[red]" in brnn("run", "model.brnn", "x.npy").out


def test_inspect_counts_layers_and_measures_the_front_end():
    saved(crnn(), "crnn.onnx")
    facts = json.loads(brnn("inspect", "crnn.onnx", "--json", "--steps", 10).out)
    assert (facts["stride"], facts["receptive_field"], facts["inputs"][0]["time_axis"]) == (2, 8, 3)
    lstm = next(layer for layer in facts["layers"] if layer["name"] == "lstm")
    assert lstm["multiply_adds"] == 10 * 2 * 4 * 8 * (6 + 8)
    text = brnn("inspect", "crnn.onnx").out
    assert all(part in text for part in ("bidirectional LSTM 6 -> 8", "conv 3x3 1 -> 4", brnn_rt.isa()))

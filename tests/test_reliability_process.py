"""What docs/reliability.md promises about threads, signals, fork and memory."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import Net

import brnn_rt

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
pytestmark = pytest.mark.parametrize("precision", ["fp32", "int16", "int8"])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """One-layer BiLSTMs, by their number of units."""
    paths = {units: tmp_path_factory.mktemp("bilstm") / "model.brnn" for units in (32, 256)}
    for units, path in paths.items():
        net = Net()
        x = net.Transpose(net.input("x", ["batch", "time", 16]), perm=[1, 0, 2])
        brnn_rt.convert(net.model(y=net.Transpose(net.torch_layer("LSTM", x, 16, units), perm=[1, 0, 2])), path)
    return paths


@pytest.fixture
def probe(files, precision):
    def run(name, units=32):
        command = [sys.executable, Path(__file__).with_name("process_probes.py"), name, files[units], precision]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=120).stdout)

    return run


def test_one_model_serves_many_threads(files, precision):
    model = brnn_rt.load(files[32], threads=2, precision=precision)
    rng = np.random.default_rng(0)
    inputs = [rng.standard_normal((1 + index % 3, 20 + 7 * index, 16), np.float32) for index in range(64)]

    def use(x):
        stream = model.stream(chunk=16, lookahead=4)
        with pytest.raises(brnn_rt.InputError, match=rf"got \[1, {x.shape[1]}, 3\]"):
            model(x[:1, :, :3])
        return model(x), stream.push(x), stream.flush(), *model.run_many([x[:1], x[:1, :9]])

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(use, inputs))
    np.testing.assert_equal(together, [use(x) for x in inputs])


def test_using_one_stream_from_two_threads_is_an_error_and_loses_nothing(files, precision):
    model = brnn_rt.load(files[32], threads=1, precision=precision)
    shared, alone = model.stream(), model.stream()
    block = np.random.default_rng(0).standard_normal((1, 3001, 16), np.float32)
    refusals, pushed = [], []

    def push_until_a_clash(_):
        while not refusals and len(pushed) < 1000:
            try:
                pushed.append(shared.push(block))
            except brnn_rt.InputError as error:
                refusals.append(str(error))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(push_until_a_clash, range(2)))
    assert "one thread at a time" in refusals[0]
    want = [alone.push(block) for _ in pushed]
    assert sorted(y.tobytes() for y in pushed) == sorted(y.tobytes() for y in want)
    np.testing.assert_array_equal(shared.flush(), alone.flush())


def test_a_model_works_and_can_be_freed_after_fork(probe):
    assert probe("fork") == {"statuses": [0, 0, 0, 0], "still_right": True}


@linux_only
def test_ctrl_c_stops_a_long_call(probe):
    figures = probe("interrupt", units=256)
    assert figures["share_done"] < 0.4
    assert figures["still_right"]


@linux_only
def test_workers_sleep_between_calls(probe):
    figures = probe("idle")
    assert figures["workers"] == 1
    assert figures["cpu_share"] < 0.1


@linux_only
def test_a_long_call_needs_little_beyond_its_output_and_keeps_little(probe):
    for figures in probe("long_call").values():
        assert figures["peak_beyond_output_mib"] < 64
        assert figures["kept_mib"] < 64


@linux_only
@pytest.mark.parametrize("work", ["changing_shapes", "long_stream"])
def test_steady_work_does_not_grow_the_process(probe, work):
    assert probe(work)["growth_mib"] < 4


@linux_only
def test_running_out_of_memory_is_an_error(probe):
    assert probe("out_of_memory") == {"error": "OutOfMemoryError", "still_right": True}

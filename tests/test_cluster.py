"""`brnn run --dask`, on a cluster of two worker processes on the loopback interface."""

import os
import signal
import socket
from functools import partial

import numpy as np
import pytest
from user_files import brnn, saved, stack

import brnn_rt
from brnn_rt.tools.pipeline import predict

distributed = pytest.importorskip("distributed")
cluster = pytest.importorskip("brnn_rt.tools.cluster")


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    folder = tmp_path_factory.mktemp("workers")
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, local_directory=folder, **settings) as local:
        yield local.scheduler_address


@pytest.fixture
def model(tmp_path):
    return brnn_rt.load(saved(stack(), tmp_path / "model.onnx"), threads=1)


@pytest.fixture
def files(tmp_path):
    (tmp_path / "inputs").mkdir()
    paths, rng = [tmp_path / f"inputs/{index:02}.npy" for index in range(30)], np.random.default_rng(0)
    for path in paths:
        np.save(path, rng.standard_normal((1, rng.integers(1, 200), 6), np.float32))
    return paths


def test_the_command_gives_what_it_gives_alone(address, model, files, tmp_path):
    files[3].write_text("not an array")
    np.save(files[7], np.zeros((1, 4, 5)))
    arguments = ["run", tmp_path / "model.onnx", files[0].parent, tmp_path / "missing.npy", "--json"]
    spread, alone = brnn(*arguments, "--dask", address), brnn(*arguments)
    assert "3 of 31 files failed" in spread.err
    assert spread == alone


def test_a_killed_worker_loses_nothing_and_each_gets_the_model_once(address, model, files, tmp_path):
    def job(marker, model, path):
        if path.name == "12.npy" and not marker.exists():
            marker.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        model.uses = getattr(model, "uses", 0) + 1
        return predict(model, path), os.getpid(), model.uses

    results = list(cluster.map_files(address, model, partial(job, tmp_path / "killed"), files))
    assert (tmp_path / "killed").exists()
    for path, (answer, _, _) in zip(files, results, strict=True):
        np.testing.assert_array_equal(answer.outputs["y"], model(np.load(path)))
    # A second copy of the model in one process would count from 1 again.
    assert len({(process, uses) for _, process, uses in results}) == len(files)
    with distributed.Client(address, set_as_default=False) as client:
        kept = client.run(lambda dask_worker: [name for name in dask_worker.plugins if "brnn_rt" in name])
    assert not any(kept.values())


def test_a_scheduler_that_is_not_there_is_named(model, files, monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(brnn_rt.InputError, match=r"cannot reach a Dask scheduler at 127\.0\.0\.1"):
            next(cluster.map_files(f"127.0.0.1:{closed.getsockname()[1]}", model, predict, files))


def test_a_cluster_without_workers_is_not_waited_for(model, files, monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 3)
    with (
        distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as empty,
        pytest.raises(brnn_rt.Error, match="no worker"),
    ):
        next(cluster.map_files(empty.scheduler_address, model, predict, files))

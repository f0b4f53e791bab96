"""Spreads files over a Dask cluster. The workers need brnn_rt, but not the files: those are sent to them."""

from __future__ import annotations

import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import distributed

from brnn_rt import Error, InputError, Model

from .pipeline.files import naming

Result = TypeVar("Result")
Job = Callable[[Model, Path], Result]
# How long a cluster may be out of reach, or without workers.
PATIENCE_SECONDS = 30
# Files under way for each of the cluster's threads: enough to keep it busy, and few enough to bound memory.
_FILES_PER_THREAD = 4


class _Resident(distributed.WorkerPlugin):
    """The scheduler hands this to each worker once, also to those that join or restart later."""

    def __init__(self, model: Model) -> None:
        self.model = model


def map_files(address: str, model: Model, job: Job[Result], paths: Iterable[Path]) -> Iterator[Result | Error]:
    """`job(model, path)` for each file in order, or else the error that names the file."""
    with _connect(address) as client:
        name = f"brnn_rt-{uuid.uuid4().hex}"
        _wait_for_a_worker(client)
        try:
            try:
                client.register_plugin(_Resident(model), name)
            except Exception as error:
                raise Error(
                    f"the cluster's workers cannot load the model; do they have brnn_rt[dask]? {error}"
                ) from error
            under_way: deque[tuple[Path, Any]] = deque()
            threads = 1
            for path in paths:
                under_way.append((path, _submit(client, name, job, path)))
                if len(under_way) > _FILES_PER_THREAD * threads:
                    # The cluster may have grown.
                    threads = max(1, sum(client.nthreads().values()))
                while len(under_way) > _FILES_PER_THREAD * threads:
                    yield _collect(client, *under_way.popleft())
            while under_way:
                yield _collect(client, *under_way.popleft())
        finally:
            # A cluster that is gone, or that never took the model, has nothing to give up.
            with suppress(Exception):
                client.unregister_worker_plugin(name)


def _connect(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=PATIENCE_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error


def _wait_for_a_worker(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=PATIENCE_SECONDS)
    except TimeoutError:
        raise Error(f"the cluster has had no worker for {PATIENCE_SECONDS} seconds") from None


def _submit(client: Any, name: str, job: Job[Result], path: Path) -> Any:
    try:
        with naming(path):
            content = path.read_bytes()
    except InputError as error:
        return error
    with warnings.catch_warnings():
        # The remedy that it suggests, scattering, would lose the file with a worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(_work, name, job, path, content, pure=False)


def _collect(client: Any, path: Path, future: Any) -> Any:
    if isinstance(future, Error):
        return future
    while True:
        try:
            return future.result(timeout=PATIENCE_SECONDS)
        except TimeoutError:
            _wait_for_a_worker(client)
        except distributed.KilledWorker:
            return Error(f"{path}: each worker that was given this file died")
        except CancelledError as error:
            raise Error(f"the cluster gave up the work: {error}") from error


def _work(name: str, job: Job[Result], path: Path, content: bytes) -> Result | Error:
    worker: Any = distributed.get_worker()
    with TemporaryDirectory() as folder:
        copy = Path(folder, path.name)
        try:
            copy.write_bytes(content)
            return job(worker.plugins[name].model, copy)
        except Error as error:
            return type(error)(str(error).replace(str(copy), str(path)))
        except Exception as error:
            return Error(f"{path}: {type(error).__name__} on the worker {worker.address}: {error}")

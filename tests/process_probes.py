"""Measurements that need a process of their own: `python tests/process_probes.py PROBE MODEL PRECISION` prints JSON.

The model takes [batch, time, features] and gives one output.
"""

import json
import os
import re
import resource
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np

import brnn_rt

MIB = 2**20


def status(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def mebibytes(field):
    return status(field) / 1024


def frames(model, steps, batch=1):
    return np.full((batch, steps, model.inputs[0].shape[2]), 0.5, np.float32)


def long_call(model):
    figures = {}
    for steps in (50_000, 500_000):
        x = frames(model, steps)
        before, start = mebibytes("VmRSS"), time.process_time()
        output = model(x).nbytes / MIB
        figures[steps] = {
            "cpu_seconds": time.process_time() - start,
            "peak_beyond_output_mib": mebibytes("VmHWM") - before - output,
            "kept_mib": mebibytes("VmRSS") - before,
        }
    return figures


def changing_shapes(model):
    model(frames(model, 250, 8))
    before = mebibytes("VmRSS")
    for call in range(2000):
        model(frames(model, 1 + call // 8, 1 + call % 8))
    return {"growth_mib": mebibytes("VmRSS") - before}


def long_stream(model):
    stream, block = model.stream(chunk=32, lookahead=8), frames(model, 50)
    stream.push(block)
    before = mebibytes("VmRSS")
    for _ in range(3000):
        stream.push(block)
    return {"growth_mib": mebibytes("VmRSS") - before}


def idle(model):
    threads = status("Threads")
    model(frames(model, 5000))
    before = time.process_time()
    time.sleep(0.2)
    return {"workers": status("Threads") - threads, "cpu_share": (time.process_time() - before) / 0.2}


def out_of_memory(model):
    small, large = frames(model, 5), frames(model, 1_000_000)
    want, limits = model(small), resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (int((mebibytes("VmSize") + 100) * MIB), limits[1]))
    try:
        model(large)
    except brnn_rt.Error as error:
        return {"error": type(error).__name__, "still_right": np.array_equal(model(small), want)}
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
    return {"error": None}


def interrupt(model):
    """Ctrl-C during a call. Had the call gone on to its end, its output would have filled the memory that it takes."""
    x = frames(model, 200_000)
    want, before = model(x[:, :5]), mebibytes("VmHWM")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        model(x)
    except KeyboardInterrupt:
        return {
            "share_done": (mebibytes("VmHWM") - before) * MIB / (want[0, 0].nbytes * x.shape[1]),
            "still_right": np.array_equal(model(x[:, :5]), want),
        }
    return {}


def fork(loaded):
    """Children use and free a model whose workers, and another caller, are busy in the parent."""
    models = [brnn_rt.load(loaded.to_bytes(), threads=2, precision=loaded.precision)]
    x = frames(loaded, 2000)
    want, done = models[0](x), threading.Event()

    def keep_calling():
        while not done.is_set():
            loaded(x)

    caller = threading.Thread(target=keep_calling)
    caller.start()
    statuses = []
    for uses in (0, 1, 1, 2):
        if (child := os.fork()) == 0:
            signal.alarm(30)
            right = all(np.array_equal(model(x), want) for model in [loaded, *models] * uses)
            models.clear()
            os._exit(0 if right else 1)
        statuses.append(os.waitpid(child, 0)[1])
    done.set()
    caller.join()
    return {"statuses": statuses, "still_right": np.array_equal(models[0](x), want)}


if __name__ == "__main__":
    probe, path, precision = sys.argv[1:]
    print(json.dumps(globals()[probe](brnn_rt.load(path, threads=2, precision=precision))))

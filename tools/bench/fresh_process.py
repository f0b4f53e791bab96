"""A script that prints what a runtime costs a process that has imported only NumPy.

Arguments: the runtime, its model file, pickled inputs and a thread count. It imports only what NumPy does, so that each
runtime pays for the rest itself.
"""

# ruff: noqa: PTH118, PTH120, PTH123
import os
import pickle
import re
import sys
import time
from functools import partial
from typing import Any


def memory_mib(field: str) -> float:
    # getrusage would count the parent's memory too.
    with open("/proc/self/status") as status:
        return int(re.findall(rf"{field}:\s*(\d+)", status.read())[0]) / 1024


def measure(runtime: str, model_file: str, inputs_file: str, threads: str) -> dict[str, float]:
    with open(inputs_file, "rb") as inputs:
        feeds = pickle.load(inputs)  # which imports NumPy
    # By path, because importing it would import this runtime too.
    peers: dict[str, Any] = {}
    with open(os.path.join(os.path.dirname(__file__), os.pardir, "peers.py"), "rb") as source:
        exec(source.read(), peers)
    before, start = memory_mib("VmRSS"), time.perf_counter()
    if runtime == "brnn_rt":
        import brnn_rt

        run = partial(brnn_rt.load(model_file, int(threads)).run, feeds)
    else:
        onnxruntime = peers["import_onnxruntime"]()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = int(threads), 4
        run = partial(onnxruntime.InferenceSession(model_file, options).run, None, feeds)
    loaded = time.perf_counter()
    run()
    return {
        "import_and_load_ms": (loaded - start) * 1e3,
        "first_run_ms": (time.perf_counter() - loaded) * 1e3,
        "added_peak_mib": memory_mib("VmHWM") - before,
    }


if __name__ == "__main__":
    print(measure(*sys.argv[1:]))

"""A script that prints what a runtime costs a process that has imported only NumPy.

Arguments: the runtime, its model file, an archive of inputs and a thread count.
"""

import json
import re
import runpy
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np


def memory_mib(field: str) -> float:
    # getrusage would count the parent's memory too.
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(runtime: str, model_file: str, inputs_file: str, threads: str) -> dict[str, float]:
    with np.load(inputs_file) as archive:
        feeds = dict(archive)
    # By path, because importing it would import this runtime too.
    import_onnxruntime = runpy.run_path(str(Path(__file__).parents[1] / "peers.py"))["import_onnxruntime"]
    before, start = memory_mib("VmRSS"), time.perf_counter()
    if runtime == "brnn_rt":
        import brnn_rt

        run = partial(brnn_rt.load(model_file, int(threads)).run, feeds)
    else:
        onnxruntime = import_onnxruntime()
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
    print(json.dumps(measure(*sys.argv[1:])))

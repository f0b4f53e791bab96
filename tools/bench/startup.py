"""Import, load and one run in fresh processes, beside ONNX Runtime."""

from __future__ import annotations

import ast
import pickle
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from brnn_rt import Error

from .cases import Case
from .race import OURS, Record, Settings

_ROUNDS = 9


def time_startup(case: Case, settings: Settings, scratch: Path) -> Iterator[Record]:
    files = {OURS: scratch / "model.brnn"}
    files[OURS].write_bytes(case.content)
    if case.onnx_file and "onnxruntime" in settings.peers:
        files["onnxruntime"] = case.onnx_file
    inputs = scratch / "inputs.pickle"
    inputs.write_bytes(pickle.dumps(dict(case.feeds)))
    script = Path(__file__).with_name("fresh_process.py")
    for threads in settings.threads:
        rounds = [
            {
                name: ast.literal_eval(run_python(["-P", script, name, file, inputs, str(threads)]))
                for name, file in files.items()
            }
            for _ in range(_ROUNDS)
        ]
        for name, measures in rounds[0].items():
            medians = {measure: statistics.median(each[name][measure] for each in rounds) for measure in measures}
            yield {"case": case.name, "threads": threads, "runtime": name, **medians}


def run_python(arguments: Sequence[str | Path]) -> str:
    """What a new interpreter prints."""
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)
    if result.returncode:
        raise Error(f"a timed process ended with status {result.returncode}: {result.stderr.strip()[-500:]}")
    return result.stdout

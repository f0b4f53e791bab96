"""Checks a build of examples/c/live.c, given as a command: it must read the demo's line."""

import subprocess
import sys

import numpy as np

import brnn_rt
from brnn_rt.tools.demo import LINE, MODEL, WINDOW

metadata = brnn_rt.load(MODEL).metadata
with np.load(LINE) as line:
    columns, text = (line["pixels"].T / 127.5 - 1).astype(np.float32), str(line["text"])
command = [*sys.argv[1:], *map(str, (MODEL, WINDOW.chunk, WINDOW.lookahead, metadata["blank"]))]
printed = subprocess.run(command, input=columns.tobytes(), stdout=subprocess.PIPE, check=True).stdout
reading = "".join(metadata["labels"][int(row.split()[1])] for row in printed.splitlines())
print(reading)
if reading != text:
    sys.exit(f"expected: {text}")

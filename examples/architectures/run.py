"""Exports each architecture, converts it, and validates it against its framework's own outputs."""

from __future__ import annotations

import importlib
import multiprocessing
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import typer
from cases import Array
from rich.console import Console
from rich.table import Table

import brnn_rt
from brnn_rt.decode import ctc_greedy, viterbi
from brnn_rt.tools.validate import validate

TOLERANCE = 2e-5


class Framework(StrEnum):
    TORCH = "torch"
    KERAS = "keras"


def best_tags(emissions: Array) -> list[list[int]]:
    transitions = np.random.default_rng(0).normal(0, 0.1, (emissions.shape[-1],) * 2)
    return [path.tags for path in viterbi(emissions, transitions)]


def best_symbols(scores: Array) -> list[list[int]]:
    return [hypothesis.ids for hypothesis in ctc_greedy(scores)]


DECODERS: dict[str, Callable[[Array], list[list[int]]]] = {"char_word_crf": best_tags, "crnn_ctc": best_symbols}


def export_all(framework: Framework, folder: Path) -> None:
    models = importlib.import_module(f"{framework}_models")
    for name in models.MODELS:
        models.export(name, folder / name)


def describe_layers(model: brnn_rt.Model) -> str:
    nodes = model.program["graph"]["nodes"]
    prefixes = {"bidirectional": "Bi", "forward": "", "reverse": "reverse "}
    kinds = Counter(
        prefixes[node["attrs"]["direction"]] + node["attrs"]["cell"].upper() if node["op"] == "recurrent" else "Loop"
        for node in nodes
        if node["op"] in ("recurrent", "loop")
    )
    return ", ".join(f"{count} {kind}" for kind, count in kinds.items())


def check(case: Path, converted: Path) -> tuple[list[str], bool]:
    """A row of the table, and whether the case passed."""
    brnn_rt.convert(case / "model.onnx", converted)
    model = brnn_rt.load(converted)
    result = validate(model, case / "data.npz", tolerance=TOLERANCE)
    passed, decoded = result.passed, ""
    with np.load(case / "data.npz") as saved:
        samples = [[saved[f"in{index}/{port.name}"] for port in model.inputs] for index in range(len(result.cases))]
        if decode := DECODERS.get(case.name):
            same = all(decode(model(*x)) == decode(saved[f"out{index}/y"]) for index, x in enumerate(samples))
            passed, decoded = passed and same, "same" if same else "differs"
    lengths = " ".join(str(length) for length in sorted(x[0].shape[1] for x in samples))
    error = max(output.max_error for output in result.outputs)
    return [case.name, describe_layers(model), lengths, f"{error:.1e}", decoded, "pass" if passed else "FAIL"], passed


def main(
    framework: Annotated[list[Framework] | None, typer.Option(help="Export only this framework's models.")] = None,
    folder: Annotated[Path | None, typer.Option(help="Keep the exports here.")] = None,
    export: Annotated[bool, typer.Option(help="With --no-export, check what is in --folder already.")] = True,
) -> None:
    with TemporaryDirectory() as scratch:
        folder = folder or Path(scratch)
        for name in (framework or list(Framework)) if export else []:
            # A process each, since PyTorch and TensorFlow can clash in one.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                try:
                    pool.submit(export_all, name, folder).result()
                except ModuleNotFoundError as error:
                    raise typer.BadParameter(f"{error}; see requirements.txt", param_hint="--framework") from error
        rows = [check(file.parent, Path(scratch, "model.brnn")) for file in sorted(folder.glob("*/model.onnx"))]
    if not rows:
        raise typer.BadParameter("it holds no exports", param_hint="--folder")
    table = Table("Architecture", "Runs as", "Lengths", "Max error", "Decoded", "Result")
    for cells, _ in rows:
        table.add_row(*cells)
    Console().print(table)
    raise typer.Exit(0 if all(passed for _, passed in rows) else 1)


if __name__ == "__main__":
    typer.run(main)

"""Where the answers of `brnn run` go: the terminal, JSON Lines or array files."""

from __future__ import annotations

import io
import json
import os
import sys
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from brnn_rt import Error, InputError, Model

from ..arrays import Array, Arrays
from ..atomic import write_atomically
from ..display import complain, printable
from ..pipeline import Answer, Segment, read_answer
from ..pipeline.answers import Reader
from ..pipeline.files import check_destination, naming
from ..pipeline.windows import join_blocks


class Results(ExitStack):
    def __init__(
        self, model: Model, source: Path, files: list[Path], output: Path | None, as_json: bool, is_named: bool = False
    ) -> None:
        """Refuses a destination that would lose data before anything has run."""
        super().__init__()
        self._model = model
        self._is_named = is_named
        self._json: TextIO | None = sys.stdout if as_json else None
        self._destinations: dict[Path, Path] = {}
        suffix = output.suffix.lower() if output and not output.is_dir() else ""
        if output and suffix in (".jsonl", ".json", ".ndjson"):
            check_destination(output, [source, *files])
            with naming(output):
                self._json = self.enter_context(output.open("w", encoding="utf-8"))
        elif output and suffix in (".npy", ".npz"):
            if len(files) > 1:
                raise InputError(f"{output} cannot hold the arrays of {len(files)} inputs; give a folder")
            if suffix == ".npy" and len(model.outputs) > 1:
                raise InputError(f"{output} cannot hold the model's {len(model.outputs)} outputs; give an .npz file")
            check_destination(output, [source, *files])
            self._destinations = {files[0]: output}
        elif output and suffix in (".txt", ".csv", ".tsv"):
            raise InputError(f"--output takes an .npz, .npy or .jsonl file, or a folder; for text, use > {output}")
        elif output:
            self._destinations = _mirror(files, output)

    def add(self, file: Path, answer: Answer) -> None:
        if file in self._destinations:
            _save(self._destinations[file], answer.outputs)
        if self._json:
            self._write_json({"file": str(file), **self._record(answer)})
            return
        prefix = f"{printable(file)}\t" if self._is_named else ""
        if answer.text is not None:
            lines = [printable(line) for line in answer.text.split("\n")]
        elif answer.segments is not None:
            has_rows = any(segment.row for segment in answer.segments)
            lines = [f"{segment.row}\t" * has_rows + self._line(segment) for segment in answer.segments]
        else:
            lines = [] if self._destinations else _preview(answer.outputs)
        print("".join(f"{prefix}{line}\n" for line in lines), end="", flush=True)

    def add_failure(self, file: Path, error: Error) -> None:
        complain(error if str(file) in str(error) else f"{file}: {error}")
        if self._json:
            self._write_json({"file": str(file), "error": str(error)})

    def add_live(self, blocks: Iterator[Arrays], beam: int | None) -> None:
        """Prints each result as soon as it is final, and keeps nothing unless the arrays are to be saved."""
        if self._destinations:
            (file,) = self._destinations
            self.add(file, read_answer(self._model, join_blocks(self._model, list(blocks)), beam=beam))
        elif "scores" not in self._model.metadata:
            for outputs in blocks:
                if any(array.size for array in outputs.values()):
                    self.add(Path("-"), Answer(outputs))
        else:
            reader = Reader(self._model, beam)
            end = "" if reader.gives_text else "\n"
            for segment in reader.segments(reader.rows(outputs)[0] for outputs in blocks):
                if self._json:
                    self._write_json(asdict(segment))
                else:
                    print(printable(segment.label) if reader.gives_text else self._line(segment), end=end, flush=True)
            if reader.gives_text and not self._json:
                print()

    def _line(self, segment: Segment) -> str:
        span = "{:.3f}\t{:.3f}" if isinstance(segment.end, float) else "{}\t{}"
        return f"{span.format(segment.start, segment.end)}\t{printable(segment.label)}\t{segment.confidence:.2f}"

    def _record(self, answer: Answer) -> dict[str, Any]:
        if answer.segments is None:
            return {"outputs": {name: _as_list(array) for name, array in answer.outputs.items()}}
        text = {} if answer.text is None else {"text": answer.text}
        return text | {"segments": [vars(segment) for segment in answer.segments]}

    def _write_json(self, record: dict[str, Any]) -> None:
        print(json.dumps(record), file=self._json, flush=True)


def _mirror(files: list[Path], folder: Path) -> dict[Path, Path]:
    """An .npz file for each input, at the same place in `folder` as the input has among the others."""
    full = {file: file.parent.resolve() / ("stdin" if file.name == "-" else file.name) for file in files}
    root = os.path.commonpath([path.parent for path in full.values()])
    stems = Counter(path.with_suffix("") for path in full.values())
    # a.png and a.jpg must not both become a.npz.
    keeps_suffixes = max(stems.values()) > 1
    names = {file: path if keeps_suffixes else path.with_suffix("") for file, path in full.items()}
    destinations = {file: folder / f"{path.relative_to(root)}.npz" for file, path in names.items()}
    inputs = {file.resolve() for file in files}
    if clash := next((path for path in destinations.values() if path.resolve() in inputs), None):
        raise InputError(f"{clash} is one of the inputs; give --output another folder")
    with naming(folder):
        for parent in {path.parent for path in destinations.values()}:
            parent.mkdir(parents=True, exist_ok=True)
    return destinations


def _save(path: Path, outputs: Arrays) -> None:
    content = io.BytesIO()
    if path.suffix.lower() == ".npy":
        (array,) = outputs.values()
        np.save(content, array)
    else:
        # Not np.savez, which takes an output named "file" or "allow_pickle" for its own argument.
        with zipfile.ZipFile(content, "w") as archive:
            for name, array in outputs.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array)
    write_atomically(path, content.getvalue())


def _preview(outputs: Arrays) -> list[str]:
    lines = []
    for name, array in outputs.items():
        values = np.array2string(array, max_line_width=120, precision=4, suppress_small=True, threshold=200)
        lines += [f"{printable(name)}: {array.dtype} {list(array.shape)}", *values.split("\n")]
    return lines


def _as_list(array: Array) -> Any:
    """JSON has neither NaN nor infinity: they are null."""
    return np.ma.masked_array(array, ~np.isfinite(array)).tolist()

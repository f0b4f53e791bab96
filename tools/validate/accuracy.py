"""Answers against the true ones."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from rapidfuzz.distance import Levenshtein

from brnn_rt import InputError, Model

from ..arrays import Arrays
from ..pipeline.answers import Reader
from ..pipeline.files import PathLike, naming, read_lines
from .result import Accuracy


class Scorer:
    """Takes one true line for each sequence: its text, its label, or its frames' labels with spaces between."""

    def __init__(self, model: Model, truth: PathLike | Sequence[str]) -> None:
        if "scores" not in model.metadata:
            raise InputError("true answers need a model with labels; convert it with --labels")
        self._reader = Reader(model)
        self._labels = model.metadata["labels"]
        if isinstance(truth, str | os.PathLike):
            with naming(truth):
                truth = read_lines(Path(truth))
        self._truth = list(truth)
        self._answers: dict[str, list[Sequence[str]]] = {}

    def add(self, who: str, outputs: Arrays, feeds: Arrays) -> None:
        answers = self._answers.setdefault(who, [])
        for scores in self._reader.rows(outputs, feeds):
            if self._reader.gives_text:
                answers.append("".join(segment.label for segment in self._reader.segments([scores])))
            else:
                answers.append([self._labels[best] if best >= 0 else "-" for best in self._reader.best_classes(scores)])

    def result(self) -> Accuracy:
        count = len(self._answers["model"])
        if len(self._truth) < count or any(self._truth[count:]):
            raise InputError(f"there are {len(self._truth)} true answers for {count} sequences; expected one for each")
        scores = {who: self._score(answers) for who, answers in self._answers.items()}
        return Accuracy("character error rate" if self._reader.gives_text else "accuracy", **scores)

    def _score(self, answers: list[Sequence[str]]) -> float:
        if self._reader.gives_text:
            return sum(map(Levenshtein.distance, answers, self._truth)) / max(1, sum(map(len, self._truth)))
        right = 0
        for number, (answer, line) in enumerate(zip(answers, self._truth, strict=False), 1):
            labels = [line.strip()] if len(answer) == 1 else line.split()
            if len(labels) != len(answer):
                raise InputError(f"true answer {number} has {len(labels)} labels, but there are {len(answer)} frames")
            right += sum(map(str.__eq__, answer, labels))
        return right / max(1, sum(map(len, answers)))

"""Runs a validation from its inputs to its result."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import brnn_rt
from brnn_rt import InputError, Model

from ..arrays import Arrays
from ..pipeline import Window, read_answer, run_windows
from ..pipeline.files import PathLike, check_destination, naming
from ..pipeline.windows import with_full_lengths
from .accuracy import Scorer
from .cases import SIZES, Case, allow_for_empty_rows, generated_cases, given_cases
from .failure import ReferenceFailed
from .layers import first_diverging, layer_errors
from .metrics import MARGIN, Difference, Tolerance, compare_arrays, compare_outputs, pool, tolerance_for
from .references import OnnxReference, Reference, open_reference
from .result import CaseResult, StreamResult, Validation
from .windows import run_on_windows


def validate(
    model: Model | PathLike,
    reference: Any,
    inputs: Any = None,
    *,
    chunk: int | None = None,
    lookahead: int | None = None,
    history: int | None = None,
    blend: bool = False,
    tolerance: float | None = None,
    rms_tolerance: float | None = None,
    truth: PathLike | Sequence[str] | None = None,
    sizes: Sequence[tuple[int, int]] | None = None,
    seed: int = 0,
    allow_pickle: bool = False,
    report: PathLike | None = None,
    name: str = "model",
    watch: Callable[[Iterable[Case]], Iterable[Case]] = iter,
) -> Validation:
    """Compares a model with a reference, on `inputs` or on random ones of these `sizes`, each (steps, rows).

    `reference` is an ONNX file, a PyTorch or Keras model, a function, or saved outputs. `inputs` is a file, a folder,
    an array, a tuple or dictionary of arrays, or a list of those. With `chunk`, a stream is checked too. `report` is
    an HTML page to write. `name` stands for a loaded model, and `watch` may wrap the loop over the inputs.
    """
    if report is not None:
        check_destination(Path(report), [model, reference, truth, *(inputs if isinstance(inputs, list) else [inputs])])
    name = Path(model).name if isinstance(model, str | os.PathLike) else name
    model = model if isinstance(model, Model) else brnn_rt.load(model)
    window = Window.from_options(chunk, lookahead, history, blend)
    if window:
        window.check(model)
    if truth is not None and inputs is None:
        raise InputError("true answers need the inputs that they belong to")
    opened = open_reference(reference, model, allow_pickle)
    given = _given_tolerance(tolerance, rms_tolerance)
    result = Validation(name, opened.name, model.precision, given or _usual_tolerance(model, opened))
    if inputs is not None:
        cases = given_cases(model, opened, inputs, result.notes)
    else:
        # Enough steps for several windows.
        long = [(3 * window.chunk + window.lookahead + 5, 1)] if window else []
        cases = generated_cases(model, opened, list(sizes or [*SIZES, *long]), seed, result.notes)

    # Rounding's effect differs a thousandfold between models, so a fixed bound could hide wrong weights in most.
    is_narrow = {model.precision, model.program["precision"]} != {"fp32"}
    twin = opened.twin if isinstance(opened, OnnxReference) and is_narrow and not given else None
    validator = _Validator(model, opened, result, window, None if truth is None else Scorer(model, truth), twin)
    for case in watch(cases):
        with naming(case.name):
            validator.add(case)
    worst = validator.finish(explain=report is not None)
    if report is not None:
        from .page import write_page

        write_page(Path(report), result, model, worst.case, worst.got, validator.longest)
    return result


def assert_matches(model: Model | PathLike, reference: Any, inputs: Any = None, **options: Any) -> Validation:
    """`validate` for a test suite: a failure raises AssertionError with the whole result as its message."""
    __tracebackhide__ = True
    result = validate(model, reference, inputs, **options)
    if not result.passed:
        raise AssertionError(str(result))
    return result


@dataclass(frozen=True)
class _Run:
    case: Case
    got: Arrays
    # Failures first, then by size of error.
    badness: tuple[bool, float]


class _Validator:
    """Keeps only the worst and the longest input, so that memory does not grow with their number."""

    def __init__(
        self,
        model: Model,
        reference: Reference,
        result: Validation,
        window: Window | None,
        scorer: Scorer | None,
        twin: Model | None,
    ) -> None:
        self._model = model
        self._reference = reference
        self._result = result
        self._window = window
        self._scorer = scorer
        self._twin = twin
        self._expected: list[list[Difference]] = []
        self._worst: _Run | None = None
        self._streamed: list[list[Difference]] = []
        self._windowed: list[list[Difference]] | None = []
        self.longest: Arrays = {}

    def add(self, case: Case) -> None:
        got = self._model.run(case.feeds)
        case = Case(case.name, case.feeds, allow_for_empty_rows(self._model, case, got))
        differences = compare_outputs(self._model, got, case.want)
        comparable = not any(difference.problem for difference in differences)
        texts = [self._text(outputs, case.feeds) if comparable else None for outputs in (got, case.want)]
        outcome = CaseResult(case.name, differences, *texts)
        self._result.cases.append(outcome)
        run = _Run(case, got, (not all(map(self._result.tolerance.allows, differences)), outcome.worst.rms_error))
        if self._worst is None or run.badness > self._worst.badness:
            self._worst = run
        self.longest = max(self.longest, case.feeds, key=lambda feeds: sum(array.size for array in feeds.values()))
        if self._twin:
            self._add_expected(self._twin, case)
        if self._scorer:
            self._scorer.add("model", got, case.feeds)
            self._scorer.add("reference", case.want, case.feeds)
        if self._window:
            self._add_stream(with_full_lengths(self._model, case.feeds), self._window)

    def finish(self, explain: bool) -> _Run:
        result, worst = self._result, self._worst
        if worst is None:
            raise InputError(f"there is nothing to compare: {'; '.join(result.notes) or 'no inputs were given'}")
        result.outputs = pool(case.outputs for case in result.cases)
        compared = {difference.name for difference in result.outputs}
        if missing := [port.name for port in self._model.outputs if port.name not in compared]:
            result.notes.append(f"not compared, since the reference does not give them: {', '.join(missing)}")
        if self._scorer:
            result.accuracy = self._scorer.result()
        if self._window:
            stream = self._window.open(self._model, worst.case.feeds)
            result.stream = StreamResult(
                self._window,
                result.tolerance,
                stream.latency_steps,
                stream.latency_samples,
                self._model.program["time"]["global_nodes"],
                pool(self._windowed or []),
                pool(self._streamed),
            )
        if expected := pool(self._expected):
            least = tolerance_for("fp32").rms_error or 0
            fitted = max(least, MARGIN * max(difference.rms_error for difference in expected))
            result.tolerance = replace(result.tolerance, rms_error=min(fitted, result.tolerance.rms_error or 0))
        has_failed = not all(map(result.tolerance.allows, result.outputs))
        if (has_failed or explain) and isinstance(self._reference, OnnxReference):
            bound = _usual_tolerance(self._model, self._reference).rms_error or math.inf
            result.layers = layer_errors(self._model, self._reference, worst.case.feeds, bound)
            result.first_diverging_layer = first_diverging(result.layers, bound) if has_failed else None
        return worst

    def _add_expected(self, twin: Model, case: Case) -> None:
        assert isinstance(self._reference, OnnxReference)
        got = self._reference.to_model_names(twin.run(self._reference.to_graph_names(case.feeds)))
        self._expected.append([compare_arrays(name, got[name], case.want[name]) for name in got if name in case.want])

    def _add_stream(self, feeds: Arrays, window: Window) -> None:
        streamed = run_windows(self._model, feeds, window)
        self._streamed.append(compare_outputs(self._model, streamed, self._model.run(feeds)))
        if self._scorer:
            self._scorer.add("stream", streamed, feeds)
        if self._windowed is None:
            return
        try:
            want = run_on_windows(self._model, self._reference, feeds, window)
            self._windowed.append(compare_outputs(self._model, streamed, want))
        except ReferenceFailed as failure:
            self._windowed = None
            self._result.notes.append(f"the reference was not run on the stream's windows: {failure}")

    def _text(self, outputs: Arrays, feeds: Arrays) -> str | None:
        try:
            return read_answer(self._model, outputs, feeds).text
        except InputError:
            # NaN, or a reference that lacks the labelled output.
            return None


def _usual_tolerance(model: Model, reference: Reference) -> Tolerance:
    return tolerance_for(model.precision, model.program["precision"], reference.precision)


def _given_tolerance(max_error: float | None, rms_error: float | None) -> Tolerance | None:
    if max_error is None and rms_error is None:
        return None
    for bound in (max_error, rms_error):
        if bound is not None and not 0 <= bound < math.inf:
            raise InputError(f"a tolerance must be a number of at least 0, not {bound}")
    return Tolerance(max_error, rms_error)

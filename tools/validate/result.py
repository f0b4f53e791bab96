"""What a validation found, as data and as text."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, field
from typing import Any

from ..display import printable, table
from ..pipeline import Window
from .metrics import Difference, Tolerance


@dataclass(frozen=True)
class CaseResult:
    name: str
    outputs: list[Difference]
    text: str | None = None
    reference_text: str | None = None

    @property
    def worst(self) -> Difference:
        return max(self.outputs, key=lambda difference: difference.rms_error)


@dataclass(frozen=True)
class LayerError:
    node: str
    op: str
    value: str
    rms_error: float
    # The same in a fresh conversion of the reference.
    expected_error: float | None = None

    def __str__(self) -> str:
        return f"{self.node or self.value} ({self.op}), RMS error {self.rms_error:.1e}"


@dataclass(frozen=True)
class StreamResult:
    window: Window
    tolerance: Tolerance
    latency_steps: int
    latency_samples: int
    # These see only their window.
    global_nodes: list[str]
    # The stream against the reference on the same windows: the runtime's error. Empty if the reference can't do that.
    against_reference: list[Difference]
    # The stream against the whole sequence: the price of the windows.
    against_whole: list[Difference]


@dataclass(frozen=True)
class Accuracy:
    """Against the true answers: the character error rate for CTC, else the share of right labels."""

    measure: str
    model: float
    reference: float
    stream: float | None = None

    def __str__(self) -> str:
        values = {"model": self.model, "reference": self.reference, "stream": self.stream}
        shown = ", ".join(f"{who} {value:.2%}" for who, value in values.items() if value is not None)
        return f"{self.measure.capitalize()} against the true answers: {shown}"


@dataclass
class Validation:
    model: str
    reference: str
    precision: str
    tolerance: Tolerance
    outputs: list[Difference] = field(default_factory=list)
    cases: list[CaseResult] = field(default_factory=list)
    layers: list[LayerError] = field(default_factory=list)
    first_diverging_layer: LayerError | None = None
    stream: StreamResult | None = None
    accuracy: Accuracy | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        stream = self.stream
        is_stream_right = not stream or all(map(stream.tolerance.allows, stream.against_reference))
        return is_stream_right and all(map(self.tolerance.allows, self.outputs))

    def __bool__(self) -> bool:
        return self.passed

    def sections(self) -> list[tuple[str, list[list[str]]]]:
        """Titled tables, each with its header first."""
        sections = [("Whole sequences against the reference", _rows(self.outputs, self.tolerance))]
        if self.stream and self.stream.against_reference:
            title = "Stream against the reference on the same windows"
            sections.append((title, _rows(self.stream.against_reference, self.stream.tolerance)))
        if self.stream:
            sections.append(("Stream against the whole sequence", _rows(self.stream.against_whole, None)))
        return sections

    def remarks(self) -> list[str]:
        remarks = [str(self.accuracy)] if self.accuracy else []
        if stream := self.stream:
            latency = f"{stream.latency_steps} steps ({stream.latency_samples} input samples)"
            remarks.append(f"Stream: {stream.window}; latency {latency}")
            if stream.global_nodes:
                remarks.append(f"Nodes that span all of time see only their window: {', '.join(stream.global_nodes)}")
        remarks += [f"Note: {note}" for note in self.notes]
        if not all(map(self.tolerance.allows, self.outputs)):
            remarks.append(f"Worst input: {max(self.cases, key=lambda case: case.worst.rms_error).name}")
        if self.first_diverging_layer:
            remarks.append(f"First layer that diverges: {self.first_diverging_layer}")
        return remarks

    def verdict(self) -> str:
        outcome = "PASS: within" if self.passed else "FAIL: past"
        return f"{outcome} the tolerance ({self.tolerance}) on {len(self.cases)} input{'s' * (len(self.cases) != 1)}"

    def __str__(self) -> str:
        parts = [printable(f"{self.model} ({self.precision}) against {self.reference}")]
        parts += [f"{title}\n{table(rows)}" for title, rows in self.sections()]
        parts.append("\n".join(map(printable, [*self.remarks(), self.verdict()])))
        return "\n\n".join(parts)

    def to_json(self) -> dict[str, Any]:
        """Plain data for `json.dumps`. An error that has no finite value is None."""
        plain: dict[str, Any] = _plain(vars(self))
        return {"passed": self.passed, **plain}


def _plain(value: Any) -> Any:
    if isinstance(value, Difference):
        return value.to_json()
    if isinstance(value, Window | Tolerance):
        return asdict(value)
    if isinstance(value, CaseResult | LayerError | StreamResult | Accuracy):
        return _plain(vars(value))
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_plain(part) for part in value]
    return None if value == math.inf else value


def _rows(differences: list[Difference], tolerance: Tolerance | None) -> list[list[str]]:
    rows = [["output", "max error", "RMS error", "best class agrees", "character errors", ""]]
    for one in differences:
        verdict = "" if tolerance is None else "ok" if tolerance.allows(one) else "FAIL"
        rows.append([
            one.name,
            f"{one.max_error:.1e}",
            f"{one.rms_error:.1e}",
            "" if one.agreement is None else f"{one.agreement:.2%}",
            "" if one.edits is None else f"{one.edits} in {one.symbols} ({one.character_error_rate:.2%})",
            ": ".join(filter(None, [verdict, one.problem])),
        ])  # fmt: skip
    used = [column for column in range(len(rows[0])) if any(row[column] for row in rows[1:])]
    return [[row[column] for column in used] for row in rows]

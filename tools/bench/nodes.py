"""Where a model's time goes."""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator

from .cases import Case
from .race import Record, Settings, peak

_LEAST_RUNS = 5


def profile_nodes(case: Case, settings: Settings) -> Iterator[Record]:
    for threads, model in ((count, model) for count in settings.threads for model in settings.load(case, count)):
        precision, runs = model.precision, [model.profile(case.feeds)]
        deadline = time.perf_counter() + settings.seconds
        while len(runs) < _LEAST_RUNS or time.perf_counter() < deadline:
            runs.append(model.profile(case.feeds))
        nodes = []
        for description, costs in zip(model.program["graph"]["nodes"], zip(*runs, strict=True), strict=True):
            seconds, work = statistics.median(cost.seconds for cost in costs), costs[0].multiply_adds
            attributes = description.get("attrs", {})
            is_float = attributes.get("keep_float") or description["op"] == "matmul"
            most = peak("fp32" if is_float else precision) * threads * seconds
            details = (attributes[key] for key in ("cell", "fn", "kernel", "groups") if key in attributes)
            nodes.append(
                {
                    "name": costs[0].name,
                    "op": costs[0].op,
                    "details": " ".join(map(str, details)),
                    "median_ms": seconds * 1e3,
                    "multiply_adds": work,
                    "share_of_peak": work / most if work and most else None,
                }
            )
        yield {"case": case.name, "threads": threads, "precision": precision, "nodes": nodes}

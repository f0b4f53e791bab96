"""Ratios and their means, from the timings."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

from .race import OURS, Record


def add_ratios(record: Record, statistic: str) -> Record:
    """Gives each of this runtime's results its speed against the fastest right peer in float32, and in int8."""
    peers = [result for result in record["results"] if result["runtime"] != OURS]
    floats = [result for result in peers if result["precision"] == "fp32" and result["is_right"]]
    # A quantised peer counts whatever its error, which is reported beside it.
    integers = [result for result in peers if result["precision"] == "int8"]
    for result in own_results(record):
        for key, rivals in (("ratio", floats), ("ratio_to_int8", integers if result["precision"] == "int8" else [])):
            result[key] = min((rival[statistic] / result[statistic] for rival in rivals), default=None)
    return record


def own_results(record: Record) -> list[Record]:
    return [result for result in record["results"] if result["runtime"] == OURS]


def means(records: Sequence[Record]) -> list[Record]:
    """For each precision and thread count, over the cases that a peer ran."""
    modes: dict[tuple[str, int], dict[str, Record]] = {}
    for record in records:
        for result in own_results(record):
            if result["ratio"]:
                modes.setdefault((result["precision"], record["threads"]), {})[record["case"]] = result
    summaries = []
    for (precision, threads), cases in modes.items():
        ratios = {case: result["ratio"] for case, result in cases.items()}
        to_int8 = [result["ratio_to_int8"] for result in cases.values() if result["ratio_to_int8"]]
        summaries.append(
            {
                "precision": precision,
                "threads": threads,
                "cases": len(cases),
                "geometric_mean": statistics.geometric_mean(ratios.values()),
                "lowest": min(ratios.values()),
                "lowest_case": min(ratios, key=ratios.__getitem__),
                "geometric_mean_to_int8": statistics.geometric_mean(to_int8) if to_int8 else None,
                "worst_rms_error": max(result["rms_error"] or 0 for result in cases.values()),
            }
        )
    return summaries

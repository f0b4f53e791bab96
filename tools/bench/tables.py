"""The measurements as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..display import printable, quantity, table
from .race import OURS, Record

_SLOWEST_NODES = 25


def machine_text(machine: Record) -> str:
    peaks = ", ".join(f"{rate / 1e9:.1f} in {precision}" for precision, rate in machine["peaks"].items())
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    return f"{machine['processor']}, {machine['isa']}; one core's peak GMAC/s: {peaks}\n{versions}"


def race_text(record: Record) -> str:
    rows = [["runtime", "precision", "median ms", "p99 ms", "best ms", "RMS error", "of peak", "speed", ""]]
    for result in record["results"]:
        remarks = [] if result["is_right"] else ["WRONG OUTPUT" if result["runtime"] == OURS else "outputs differ"]
        if result.get("ratio_to_int8"):
            remarks.append(f"{_ratio(result['ratio_to_int8'])} the int8 peer")
        rows.append(
            [
                result["runtime"],
                result["precision"],
                *(_time(result[key]) for key in ("median_ms", "p99_ms", "best_ms")),
                "-" if result["rms_error"] is None else f"{result['rms_error']:.1e}",
                _share(result["share_of_peak"]),
                _ratio(result.get("ratio")),
                ", ".join(remarks),
            ]
        )
    title = "; ".join(filter(None, [_title(record), record.get("window"), f"checked against {record['reference']}"]))
    failures = (printable(f"  {name} cannot run it: {reason}") for name, reason in record["failures"].items())
    return "\n".join([title, table(rows), *failures])


def means_text(means: Sequence[Record]) -> str:
    rows = [["precision", "threads", "cases", "geometric mean", "lowest", "worst RMS error", "against the int8 peer"]]
    rows += [
        [
            *(mode[key] for key in ("precision", "threads", "cases")),
            _ratio(mode["geometric_mean"]),
            f"{_ratio(mode['lowest'])} ({mode['lowest_case']})",
            f"{mode['worst_rms_error']:.1e}",
            _ratio(mode["geometric_mean_to_int8"]),
        ]
        for mode in means
    ]
    return f"Speed against the fastest float32 peer in each case\n{table(rows)}"


def profile_text(record: Record) -> str:
    nodes = record["nodes"]
    total = sum(node["median_ms"] for node in nodes) or 1
    slowest = sorted(nodes, key=lambda node: -node["median_ms"])[:_SLOWEST_NODES]
    rows = [["node", "operator", "ms", "of the time", "multiply-adds", "of peak"]]
    rows += [
        [
            node["name"],
            f"{node['op']} {node['details']}",
            _time(node["median_ms"]),
            _share(node["median_ms"] / total),
            quantity(node["multiply_adds"]) if node["multiply_adds"] else "",
            _share(node["share_of_peak"]),
        ]
        for node in slowest
    ]
    counts = Counter(node["op"] for node in nodes)
    times = {op: sum(node["median_ms"] for node in nodes if node["op"] == op) for op in counts}
    totals = [["operator", "nodes", "ms", "of the time"]]
    totals += [
        [op, str(counts[op]), _time(times[op]), _share(times[op] / total)]
        for op in sorted(times, key=lambda op: -times[op])
    ]
    title = (
        f"{_title(record)}, {record['precision']}: {_time(total)} ms; the slowest {len(slowest)} of {len(nodes)} nodes"
    )
    return f"{title}\n{table(rows)}\n\n{table(totals)}"


def startup_text(records: Sequence[Record]) -> str:
    rows = [["case", "threads", "runtime", "import and load, ms", "first run, ms", "added peak memory, MiB"]]
    rows += [
        [
            *(record[key] for key in ("case", "threads", "runtime")),
            *(f"{record[key]:.1f}" for key in ("import_and_load_ms", "first_run_ms", "added_peak_mib")),
        ]
        for record in records
    ]
    return f"In a fresh process that has imported NumPy\n{table(rows)}"


def operations_text(records: Sequence[Record]) -> str:
    rows = [["operation", "threads", "tiny, ms", "usual, ms", "ten times, ms", "growth"]]
    rows += [
        [
            record["operation"],
            record["threads"],
            *(_time(record[key]) for key in ("tiny_ms", "usual_ms", "tenfold_ms")),
            _ratio(record["tenfold_ms"] / record["usual_ms"]),
        ]
        for record in records
    ]
    return f"Operations by size\n{table(rows)}"


def _title(record: Record) -> str:
    return f"{printable(record['case'])}, {record['threads']} thread{'s' * (record['threads'] > 1)}"


def _time(milliseconds: float) -> str:
    return f"{milliseconds:.0f}" if milliseconds >= 100 else f"{milliseconds:#.3g}"


def _share(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def _ratio(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}x"

"""The ratios of a report as a bar chart."""

from __future__ import annotations

from matplotlib.figure import Figure

from brnn_rt import InputError

from ..display import printable
from ..figures import PRECISION_COLOURS
from .race import Record
from .scores import own_results

_MEAN = "geometric mean"


def draw(report: Record) -> Figure:
    """A panel for each thread count, and in it a bar for each case and precision."""
    bars: dict[int, dict[str, dict[str, float]]] = {}
    for record in report["runs"] + report["streams"]:
        for result in own_results(record):
            if result["ratio"]:
                bars.setdefault(record["threads"], {}).setdefault(result["precision"], {})[record["case"]] = result[
                    "ratio"
                ]
    if not bars:
        raise InputError("there is nothing to chart: no peer ran any of the cases")
    for mode in report["means"]:
        if mode["cases"] > 1:
            bars[mode["threads"]][mode["precision"]][_MEAN] = mode["geometric_mean"]
    cases = list(dict.fromkeys(case for panel in bars.values() for ratios in panel.values() for case in ratios))
    count = max(map(len, bars.values()))
    figure = Figure((2.5 + 3.5 * len(bars), 1.5 + len(cases) * (0.12 + 0.13 * count)), layout="constrained")
    panels = figure.subplots(1, len(bars), sharex=True, sharey=True, squeeze=False)[0]
    height = 0.8 / count
    for axes, (threads, panel) in zip(panels, bars.items(), strict=True):
        for index, (precision, ratios) in enumerate(panel.items()):
            places = [cases.index(case) + (index + 0.5) * height - 0.4 for case in ratios]
            drawn = axes.barh(
                places, list(ratios.values()), height, label=precision, color=PRECISION_COLOURS[precision]
            )
            axes.bar_label(drawn, fmt="{:.1f}x", padding=2, fontsize=7)
        axes.axvline(1, color="#333333", linewidth=0.8, linestyle="--")
        axes.set_title(f"{threads} thread{'s' * (threads > 1)}", fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
        axes.margins(x=0.1)
    panels[0].set_yticks(range(len(cases)), list(map(printable, cases)), parse_math=False)
    panels[0].set_ylim(len(cases) - 0.5, -0.5)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=count, frameon=False)
    machine = report["machine"]
    title = f"Speed against the fastest float32 peer\n{machine['processor']}, {machine['isa']}"
    figure.suptitle(title, fontsize=11, parse_math=False)
    return figure

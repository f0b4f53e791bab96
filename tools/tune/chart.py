"""Agreement against latency and against cost."""

from __future__ import annotations

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter, StrMethodFormatter

from ..figures import PRECISION_COLOURS
from .grid import scheme_of
from .sweep import Trial, frontier

_MARKERS = {"carried": "o", "history": "s", "blend": "^"}


def draw(trials: Sequence[Trial], chosen: Trial | None, least_agreement: float, title: str) -> Figure:
    figure = Figure((10, 4.5), layout="constrained")
    by_latency, by_cost = figure.subplots(1, 2, sharey=True)
    groups: dict[tuple[str, str], list[Trial]] = {}
    for trial in trials:
        groups.setdefault((trial.precision, scheme_of(trial.window)), []).append(trial)
    for axes, field, label in (
        (by_latency, "latency_steps", "latency, steps"),
        (by_cost, "cost", "cost, in whole runs"),
    ):
        for (precision, scheme), group in groups.items():
            places = [getattr(trial, field) for trial in group], [trial.agreement for trial in group]
            colour, name = PRECISION_COLOURS[precision], f"{precision}, {scheme}"
            axes.plot(*places, _MARKERS[scheme], color=colour, markersize=5, alpha=0.6, label=name)
        if chosen:
            axes.plot(
                getattr(chosen, field), chosen.agreement, "ko", markersize=13, fillstyle="none", label="recommended"
            )
        axes.axhline(least_agreement, color="#333333", linewidth=0.8, linestyle="--", label="least agreement")
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set_xlabel(label)
        axes.spines[["top", "right"]].set_visible(False)
    best = frontier(trials)
    by_latency.step(
        [trial.latency_steps for trial in best], [trial.agreement for trial in best], "k-", where="post", linewidth=0.8
    )
    by_latency.yaxis.set_major_formatter(PercentFormatter(1))
    by_latency.set_ylabel("agreement with the whole run")
    figure.legend(*by_cost.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.suptitle(title, parse_math=False)
    return figure

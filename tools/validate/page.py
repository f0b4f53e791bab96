"""A validation as one HTML page that needs no other file and runs no script."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from brnn_rt import Model

from ..arrays import Array, Arrays
from ..atomic import write_atomically
from ..display import printable
from ..pipeline import Window, run_windows
from ..pipeline.axes import output_axes
from ..pipeline.windows import with_full_lengths
from .cases import Case
from .metrics import compare_outputs, error_by_frame
from .result import Validation

_STYLE: Any = {"svg.fonttype": "none", "text.parse_math": False, "font.size": 10, "axes.spines.top": False,
          "axes.spines.right": False, "axes.grid": True, "grid.alpha": 0.25}  # fmt: skip
_RED = "#b3261e"
# A logarithmic axis has neither zero nor infinity.
_FLOOR, _CEILING = 1e-9, 1e3
_MOST_POINTS = 1000
_MOST_CASES = 200


@dataclass(frozen=True)
class _Plot:
    id: str
    title: str
    caption: str
    svg: Markup | None = None


def write_page(path: Path, result: Validation, model: Model, worst: Case, got: Arrays, longest: Arrays) -> None:
    plots = [_by_layer(result), _over_time(result, model, worst, got), _stream_against_batch(result, model, longest)]
    cases = sorted(result.cases, key=lambda case: -case.worst.rms_error)[:_MOST_CASES]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template("report.html.jinja").render(result=result, plots=plots, cases=cases)
    write_atomically(path, page.encode(errors="backslashreplace"))


def _by_layer(result: Validation) -> _Plot:
    title = "Error by layer"
    if not result.layers:
        return _Plot("layers", title, "Only an ONNX reference shows its inner values.")

    def draw(axes: Any) -> None:
        errors = _drawable(np.array([layer.rms_error for layer in result.layers]))
        places = np.arange(len(errors)) + 1
        expected = np.array(
            [np.nan if layer.expected_error is None else layer.expected_error for layer in result.layers]
        )
        axes.plot(places, np.clip(expected, _FLOOR, _CEILING), ".-", color="#a0a0a5", label="a fresh conversion")
        axes.plot(places, errors, ".-", label="this model")
        axes.set(xlabel="layer, in running order", ylabel="relative RMS error")
        _draw_bound(axes, result.tolerance.rms_error)
        if first := result.first_diverging_layer:
            place = result.layers.index(first)
            axes.plot(place + 1, errors[place], "o", color=_RED, label=printable(f"first: {first.node}")[:50])

    return _Plot("layers", title, "Each inner value against the reference's, on the worst input.", _svg("layers", draw))


def _over_time(result: Validation, model: Model, worst: Case, got: Arrays) -> _Plot:
    title = "Error over time"
    curves = _curves(model, got, worst.want)
    if not curves:
        return _Plot("time", title, "No output that could be compared has a time axis.")

    def draw(axes: Any) -> None:
        _draw_curves(axes, curves)
        _draw_bound(axes, result.tolerance.max_error)

    return _Plot(
        "time", title, f"The largest error in each frame of the worst input, {worst.name}.", _svg("time", draw)
    )


def _stream_against_batch(result: Validation, model: Model, feeds: Arrays) -> _Plot:
    title = "Streaming against batch"
    if reason := model.program["time"].get("reason"):
        return _Plot("stream", title, f"The model cannot stream: {reason}.")
    window = result.stream.window if result.stream else Window()
    feeds = with_full_lengths(model, feeds)
    streamed, whole = run_windows(model, feeds, window), model.run(feeds)
    shares = [one.agreement for one in compare_outputs(model, streamed, whole) if one.agreement is not None]
    caption = f"What the windows cost on the largest input, with {window}. This is not a fault of the conversion."
    caption += f" The best class agrees in {min(shares):.2%} of frames." if shares else ""
    return _Plot(
        "stream", title, caption, _svg("stream", lambda axes: _draw_curves(axes, _curves(model, streamed, whole)))
    )


def _curves(model: Model, got: Arrays, want: Arrays) -> dict[str, Array]:
    return {
        name: error_by_frame(model, name, got[name], want[name])
        for name, axes in output_axes(model).items()
        if axes.time is not None and name in want and got[name].shape == want[name].shape
    }


def _draw_curves(axes: Any, curves: dict[str, Array]) -> None:
    for name, errors in curves.items():
        firsts = np.arange(0, len(errors), len(errors) // _MOST_POINTS + 1)
        peaks = np.maximum.reduceat(_drawable(errors), firsts)
        # A label that began with an underscore would be left out of the legend.
        axes.plot(firsts, peaks, ".-" if len(firsts) < 100 else "-", label=f"output {printable(name)[:60]}")
    axes.set(xlabel="frame", ylabel="max error")


def _draw_bound(axes: Any, bound: float | None) -> None:
    if bound:
        axes.axhline(bound, color=_RED, linestyle="--", linewidth=1, label="tolerance")


def _drawable(errors: Array) -> Array:
    return np.clip(np.nan_to_num(errors, nan=_CEILING), _FLOOR, _CEILING)  # type: ignore[no-any-return]


def _svg(name: str, draw: Callable[[Any], None]) -> Markup:
    with matplotlib.rc_context({**_STYLE, "svg.hashsalt": name}), warnings.catch_warnings():
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure((9, 3), layout="constrained")
        axes = figure.subplots()
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(lambda value, _: f"{value:g}")
        axes.yaxis.set_minor_formatter("")
        axes.locator_params("x", integer=True)
        draw(axes)
        low, high = axes.get_ylim()
        axes.set_ylim(10 ** np.floor(np.log10(low)), 10 ** np.ceil(np.log10(high)))
        if axes.get_legend_handles_labels()[0]:
            figure.legend(loc="outside upper right", ncols=4, frameon=False)
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    # Matplotlib has escaped the labels.
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])

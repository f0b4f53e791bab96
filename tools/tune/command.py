import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import brnn_rt
from brnn_rt import Model

from ..cli.options import Json, ModelFile, Threads
from ..cli.progress import progress
from ..convert.quantise import PRECISIONS
from ..display import printable, table
from ..figures import check_chart_destination, save_chart
from ..lists import parse_counts, parse_names
from ..pipeline import Window, find_files
from .grid import SCHEMES, Grid, scheme_of
from .sweep import Measure, Sweep, Trial, frontier, recommend

_SWEEP = "What to try (lists with commas; sizes count recurrent steps)"
_MOST_STEPS = 10**6
_MEASURES = {
    "text": "the share of characters that stay the same",
    "frames": "the share of frames whose best class stays the same",
    "values": "1 minus the relative RMS error",
}


def _choices(text: str, default: str) -> Any:
    return typer.Option(help=text, show_default=default, rich_help_panel=_SWEEP)


def tune(
    model: ModelFile,
    inputs: Annotated[list[Path], typer.Argument(help="Arrays (.npy, .npz), pictures, recordings or folders.")],
    min_agreement: Annotated[float, typer.Option(min=0, max=1, help="With the whole run, from 0 to 1.")] = 0.99,
    measure: Annotated[
        Measure | None, typer.Option(help="What must agree.", show_default="the first that the model has")
    ] = None,
    chunk: Annotated[str | None, _choices("Steps made final at once.", "2,4,...,256")] = None,
    lookahead: Annotated[str | None, _choices("Steps of the future.", "0, 1/2, 1 and 2 chunks")] = None,
    history: Annotated[str | None, _choices("Steps of the past, where no state is carried.", "2 chunks")] = None,
    scheme: Annotated[str | None, _choices(f"Some of {', '.join(SCHEMES)}.", "all")] = None,
    precision: Annotated[str | None, _choices(f"Some of {', '.join(PRECISIONS)}.", "the model's and narrower")] = None,
    threads: Threads = None,
    chart: Annotated[Path | None, typer.Option(help="Plot every setting in this .svg or .png file.")] = None,
    as_json: Json = False,
) -> None:
    """Find the stream with the lowest latency that agrees well enough with the whole run, on your own files."""
    grid = Grid(
        parse_counts("--chunk", chunk, 1, _MOST_STEPS) if chunk else None,
        parse_counts("--lookahead", lookahead, 0, _MOST_STEPS) if lookahead else None,
        parse_counts("--history", history, 0, _MOST_STEPS) if history else None,
        parse_names("--scheme", scheme, SCHEMES) if scheme else None,
    )
    loaded = brnn_rt.load(model, threads)
    Window().check(loaded)
    wanted = (
        parse_names("--precision", precision, PRECISIONS)
        if precision
        else PRECISIONS[PRECISIONS.index(loaded.precision) :]
    )
    finest, *narrower = (brnn_rt.load(loaded.to_bytes(), threads, name) for name in PRECISIONS if name in wanted)
    files = find_files(inputs, loaded)
    if chart:
        check_chart_destination(chart, [model, *files])

    with progress("tuning", 1) as show:
        sweep = Sweep(loaded, files, measure)
        windows = grid.windows(loaded.program["time"]["bidirectional"], sweep.longest_steps)
        trials = sweep.run([(finest, window) for window in windows], lambda share: show(0.8 * share))
        if narrower:
            # Narrower weights will not mend a window, so only the best windows are tried with them.
            best = dict.fromkeys(
                trial.window for trial in [*frontier(trials), recommend(trials, min_agreement)] if trial
            )
            settings = [(variant, window) for variant in narrower for window in best]
            trials += sweep.run(settings, lambda share: show(0.8 + 0.2 * share))
    chosen = recommend(trials, min_agreement)

    if as_json:
        report = {
            "measure": sweep.measure,
            "min_agreement": min_agreement,
            "longest_input_steps": sweep.longest_steps,
            "recommended": chosen and asdict(chosen),
            "trials": list(map(asdict, trials)),
        }
        print(json.dumps(report, indent=1))
    else:
        print(f"{len(trials)} settings on {len(files)} file{'s' * (len(files) > 1)}.", end=" ")
        print(f"Agreement is {_MEASURES[sweep.measure]}.")
        print(f"Cost is processor time, in whole runs. The best at each latency:\n\n{_table(loaded, trials, chosen)}\n")
        print(_verdict(loaded, trials, chosen, min_agreement, sweep.longest_steps))
    if chart:
        from .chart import draw

        save_chart(draw(trials, chosen, min_agreement, f"{printable(model.name)}: {_MEASURES[sweep.measure]}"), chart)
    if chosen is None:
        raise typer.Exit(1)


def _table(model: Model, trials: Sequence[Trial], chosen: Trial | None) -> str:
    shown = dict.fromkeys(trial for trial in [*frontier(trials), chosen] if trial)
    rows: list[list[object]] = [
        ["latency", "chunk", "look-ahead", "scheme", "history", "precision", "agreement", "cost", ""]
    ]
    for trial in sorted(shown, key=lambda trial: trial.latency_samples):
        window = trial.window
        rows.append(
            [
                _latency(model, trial),
                window.chunk,
                window.lookahead,
                scheme_of(window),
                "" if window.history is None else window.history,
                trial.precision,
                _percent(trial.agreement),
                f"{trial.cost:.1f}",
                "recommended" if trial is chosen else "",
            ]
        )
    return table(rows)


def _verdict(model: Model, trials: Sequence[Trial], chosen: Trial | None, least: float, longest_steps: int) -> str:
    if chosen is None:
        best = frontier(trials)[-1]
        return (
            f"No setting reaches {_percent(least)}. The best is {_percent(best.agreement)}, with {best.window}.\n"
            "Try larger windows, or run whole inputs."
        )
    window = chosen.window
    options = f"--chunk {window.chunk} --lookahead {window.lookahead}"
    if window.history is not None:
        options += f" --history {window.history}{' --blend' * window.blend}"
    lines = [
        f"Recommended: {options} --precision {chosen.precision}",
        f"It agrees for {_percent(chosen.agreement)}, with a latency of {_latency(model, chosen)}.",
    ]
    if window.chunk + window.lookahead >= longest_steps:
        lines.append(f"Its window holds the longest input ({longest_steps} steps) whole: longer ones may agree less.")
    return "\n".join(lines)


def _latency(model: Model, trial: Trial) -> str:
    steps = f"{trial.latency_steps} step{'s' * (trial.latency_steps != 1)}"
    if audio := model.metadata.get("audio"):
        return f"{steps}, {trial.latency_samples * audio.get('hop', 1) / audio['sample_rate'] * 1e3:.0f} ms"
    return steps if trial.latency_samples == trial.latency_steps else f"{steps}, {trial.latency_samples} samples"


def _percent(share: float) -> str:
    """Rounded down, so that a near miss never reads as a hit."""
    return f"{math.floor(round(share * 1e4, 6)) / 100:.2f}%"

import json
import platform
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

import brnn_rt
from brnn_rt import InputError

from ..atomic import write_atomically
from ..cli.options import Blend, Chunk, History, Json, Lookahead
from ..convert.quantise import PRECISIONS
from ..figures import check_chart_destination, save_chart
from ..lists import parse_counts, parse_names
from ..pipeline import Window
from ..pipeline.files import check_destination, naming
from . import tables
from .cases import Inputs, build_cases, resolve
from .nodes import profile_nodes
from .operations import time_operations
from .peers import PEERS
from .race import Record, Settings, peak, race
from .scores import add_ratios, means, own_results
from .stacks import SUITE
from .startup import time_startup
from .streams import race_streams

_INSTEAD = "Other measurements (these replace the whole runs)"
_MODELS = "Your own models"
_TARGETS = (
    "Model files; folders of them; a stack's sizes as CELL:STEPSxBATCHxFEATURESxHIDDENxLAYERS, such as "
    f"gru:100x1x80x256x2; tiny; or cases of the suite: {', '.join(SUITE)}."
)


def bench(
    targets: Annotated[list[str] | None, typer.Argument(help=_TARGETS, show_default="the suite")] = None,
    precision: Annotated[
        str | None, typer.Option(help="Precisions, with commas.", show_default="all, or a quantised model's own")
    ] = None,
    threads: Annotated[str, typer.Option(help="Thread counts, with commas. Each runtime gets the same.")] = "1",
    peers: Annotated[
        str | None, typer.Option(help=f"Some of {', '.join(PEERS)}; or none.", show_default="those installed")
    ] = None,
    seconds: Annotated[float, typer.Option(min=0, max=3600, help="For each runtime in each case.")] = 0.4,
    best: Annotated[bool, typer.Option("--best", help="Take ratios from best times, on a busy machine.")] = False,
    as_json: Json = False,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Also write the JSON to this file.")] = None,
    chart: Annotated[Path | None, typer.Option(help="Draw the ratios in this .svg or .png file.")] = None,
    saved: Annotated[Path | None, typer.Option("--from", help="Measure nothing: chart this JSON file.")] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            "--input",
            help="Arrays, a picture or a recording.",
            show_default="data.npz beside a model.onnx, or else random",
            rich_help_panel=_MODELS,
        ),
    ] = None,
    steps: Annotated[int, typer.Option(min=1, max=10**6, help="Of random inputs.", rich_help_panel=_MODELS)] = 100,
    batch: Annotated[int, typer.Option(min=1, max=10**4, help="Of random inputs.", rich_help_panel=_MODELS)] = 1,
    reference: Annotated[
        Path | None, typer.Option(help="The ONNX file that the peers run beside a .brnn file.", rich_help_panel=_MODELS)
    ] = None,
    profile: Annotated[bool, typer.Option("--profile", help="Time each node.", rich_help_panel=_INSTEAD)] = False,
    streams: Annotated[
        int | None,
        typer.Option(
            min=1, max=4096, help="Time a push to one stream, and to so many at once.", rich_help_panel=_INSTEAD
        ),
    ] = None,
    startup: Annotated[
        bool, typer.Option("--startup", help="Time import and load, and measure memory.", rich_help_panel=_INSTEAD)
    ] = False,
    operations: Annotated[
        bool, typer.Option("--operations", help="Time each call and command at three sizes.", rich_help_panel=_INSTEAD)
    ] = False,
    chunk: Chunk = None,
    lookahead: Lookahead = None,
    history: History = None,
    blend: Blend = False,
) -> None:
    """Time the suite or your own models beside each installed runtime, and check their outputs."""
    window = Window.from_options(chunk, lookahead, history, blend) or (Window() if streams else None)
    has_runs = not (profile or window or startup or operations)
    sources = resolve(targets or (list(SUITE) if has_runs else ["diarisation"] if profile or window or startup else []))
    model_files = [source for _, source in sources if isinstance(source, Path)]
    if (file or reference) and not model_files:
        raise InputError("--input and --reference are for a model file, and none was given")
    if reference and not (len(model_files) == 1 and reference.is_file()):
        raise InputError(f"--reference {reference}: expected an ONNX file, beside one model")
    if output:
        check_destination(output, [*model_files, file, reference])
    if chart:
        check_chart_destination(chart, [*model_files, file, saved])
    if saved:
        _chart_saved(saved, chart)
        return

    precisions = parse_names("--precision", precision, PRECISIONS) if precision else None
    settings = Settings(
        precisions, parse_counts("--threads", threads, 1, 1024), _choose_peers(peers, precisions or PRECISIONS), seconds
    )
    statistic = "best_ms" if best else "median_ms"
    report: Record = {"machine": _describe_machine(settings), "statistic": statistic}
    report |= {section: [] for section in ("runs", "means", "streams", "profiles", "startup", "operations")}

    def show(text: str) -> None:
        if not as_json:
            print(text, end="\n\n", flush=True)

    def add(section: str, records: Iterable[Record], text: Callable[[Record], str]) -> None:
        for record in records:
            report[section].append(add_ratios(record, statistic) if "results" in record else record)
            show(text(record))

    show(tables.machine_text(report["machine"]))
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        for case in build_cases(sources, Inputs(file, steps, batch), reference, scratch):
            if has_runs:
                add("runs", (race(case, settings, count) for count in settings.threads), tables.race_text)
            if window:
                add("streams", race_streams(case, settings, window, streams or 1), tables.race_text)
            if profile:
                add("profiles", profile_nodes(case, settings), tables.profile_text)
            if startup:
                report["startup"] += time_startup(case, settings, scratch)
        for count in settings.threads if operations else []:
            report["operations"] += time_operations(count, seconds, scratch)
    report["means"] = means(report["runs"])
    for section, text in (
        ("means", tables.means_text),
        ("startup", tables.startup_text),
        ("operations", tables.operations_text),
    ):
        if report[section]:
            show(text(report[section]))
    _finish(report, as_json, output, chart)


def _finish(report: Record, as_json: bool, output: Path | None, chart: Path | None) -> None:
    text = json.dumps(report, indent=1)
    if as_json:
        print(text)
    if output:
        write_atomically(output, f"{text}\n".encode())
    if chart:
        from .chart import draw

        save_chart(draw(report), chart)
    if not all(result["is_right"] for record in report["runs"] + report["streams"] for result in own_results(record)):
        raise typer.Exit(1)


def _chart_saved(saved: Path, chart: Path | None) -> None:
    from .chart import draw

    if not chart:
        raise InputError("--from needs --chart")
    with naming(saved):
        try:
            figure = draw(json.loads(saved.read_bytes()))
        except InputError:
            raise
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise InputError(f"not a report of brnn bench ({error})") from error
    save_chart(figure, chart)


def _choose_peers(text: str | None, precisions: Sequence[str]) -> list[str]:
    if text is None:
        return [name for name, peer in PEERS.items() if peer.is_installed and peer.precision in ("fp32", *precisions)]
    names = [] if text == "none" else parse_names("--peers", text, PEERS)
    for name in names:
        if not PEERS[name].is_installed:
            raise InputError(f"--peers: {name} is not installed")
    return names


def _describe_machine(settings: Settings) -> Record:
    cpuinfo = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    packages = [PEERS[name].package for name in settings.peers]
    return {
        "processor": names[0] if names else platform.machine(),
        "isa": brnn_rt.isa(),
        "peaks": {precision: peak(precision) for precision in settings.precisions or PRECISIONS},
        "versions": {"brnn_rt": brnn_rt.__version__} | {name: PEERS[name].version for name in packages},
    }

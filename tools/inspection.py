"""What `brnn inspect` says about a model."""

from __future__ import annotations

import math
from typing import Any

import brnn_rt
from brnn_rt import InputError, Model

from .convert.program import Node, Program
from .convert.reader import deserialise
from .display import printable, quantity, table
from .pipeline import generate_inputs
from .pipeline.axes import input_axes, main_input, output_axes

_LAYERS = ("recurrent", "dense", "conv", "conv_transpose", "matmul", "loop", "if")
_DIRECTIONS = {"forward": "forward", "reverse": "backward", "bidirectional": "bidirectional"}


def describe(model: Model, steps: int = 100, every_node: bool = False) -> dict[str, Any]:
    """Plain data. The multiply-adds are those of one row of about `steps` steps, or None if no input can be made up."""
    program = deserialise(model.to_bytes())
    try:
        feeds = generate_inputs(model, steps)
        costs: list[int | None] = [round(cost.multiply_adds) for cost in model.profile(feeds)]
        counted_at = list(feeds[main_input(model)].shape)
    except InputError:
        costs, counted_at = [None] * len(program.graph.nodes), None
    layers = [
        {
            "name": node.name,
            "op": node.op,
            "layer": describe_node(program, node),
            "weights": _weights(program, node),
            "multiply_adds": cost,
        }
        for node, cost in zip(program.graph.nodes, costs, strict=True)
        if every_node or node.op in _LAYERS or (node.op == "gather" and _weights(program, node))
    ]
    time = model.program["time"]
    return {
        "bytes": len(model.to_bytes()),
        "precision": model.precision,
        "isa": brnn_rt.isa(),
        "available_isas": list(brnn_rt.available_isas()),
        "threads": model.threads,
        "inputs": _ports(model.inputs, input_axes(model)),
        "outputs": _ports(model.outputs, output_axes(model)),
        "nodes": len(program.graph.nodes),
        "layers": layers,
        "counted_at": counted_at,
        "streams": "reason" not in time,
        **{key: time.get(key) for key in ("reason", "stride", "receptive_field", "bidirectional", "global_nodes")},
        "metadata": model.metadata,
    }


def format_description(name: str, facts: dict[str, Any]) -> str:
    title = f"{printable(name)}: {quantity(facts['bytes'], 'B')}, {facts['precision']}, {facts['nodes']} nodes"
    machine = f"Instruction set: {facts['isa']} (available: {', '.join(facts['available_isas'])})"
    sections = [
        title,
        *(f"{kind.title()}\n{table(list(map(_port_row, facts[kind])))}" for kind in ("inputs", "outputs")),
    ]
    if facts["layers"]:
        sections.append(_layer_table(facts))
    if stored := describe_metadata(facts["metadata"]):
        sections.append(f"Stored with the model\n{table(stored)}")
    return "\n\n".join([*sections, f"Streaming\n{table(_time_rows(facts))}", machine])


def describe_metadata(metadata: dict[str, Any]) -> list[tuple[str, str]]:
    rows = []
    if image := metadata.get("image"):
        colours = "grey" if image["channels"] == 1 else "BGR" if image["bgr"] else "RGB"
        mean, std = (",".join(f"{value:g}" for value in image[key]) for key in ("mean", "std"))
        width = f", width {image['width']}" if image["width"] else ""
        rows.append(
            ("pictures", f"{colours}, layout {image['axes']}, height {image['height']}{width}, mean {mean}, std {std}")
        )
    if audio := metadata.get("audio"):
        frames = f", in frames of {audio['frame']} every {audio['hop']}" if "hop" in audio else ""
        rows.append(("recordings", f"mono, {audio['sample_rate']} Hz{frames}"))
    if "scores" in metadata:
        labels = metadata["labels"]
        decoder = "CRF" if "crf" in metadata else "the best class"
        if "blank" in metadata:
            decoder = f"CTC with the blank {'last' if metadata['blank'] else 'first'}"
        rows.append(("labels", f"{len(labels)} for output {metadata['scores']['output']}, decoded by {decoder}"))
    return rows


def describe_node(program: Program, node: Node) -> str:
    def shape(index: int) -> tuple[int, ...] | None:
        return program.constants[node.input(index)].shape if node.input(index) in program.constants else None

    attrs, weights = node.attrs, shape(1)
    activation = f", {attrs['activation']['fn']}" if "activation" in attrs else ""
    if node.op == "recurrent":
        text = f"{_DIRECTIONS[attrs['direction']]} {attrs['cell'].upper()}"
        if recurrent := shape(2):
            source = (
                "" if not weights else f"{weights[0]} tokens " if attrs.get("feed") == "lookup" else f"{weights[-1]} "
            )
            text += f" {source}-> {recurrent[-1]}"
        return text + (f", {attrs['merge']}" if "merge" in attrs else "") + ", masked" * bool(node.input(8))
    if node.op == "dense" and weights:
        return f"dense {weights[-1]} -> {program.constants[node.inputs[1]].size // max(1, weights[-1])}{activation}"
    if node.op in ("conv", "conv_transpose") and weights:
        kernel, strides = ("x".join(map(str, attrs[key])) for key in ("kernel", "strides"))
        channels = weights[1] * attrs["groups"] // math.prod(attrs["kernel"])
        extras = f", stride {strides}" * (set(attrs["strides"]) != {1}) + f", {attrs['groups']} groups" * (
            attrs["groups"] > 1
        )
        return f"{node.op} {kernel} {channels} -> {weights[0]}{extras}{activation}"
    if node.op == "gather" and (rows := shape(0)):
        return f"embedding {' x '.join(map(str, rows))}"
    inner = [describe_node(program, part) for graph in node.subgraphs() for part in graph.nodes if part.op in _LAYERS]
    return f"{attrs.get('fn', node.op)}{activation}" + (f" ({'; '.join(inner)})" if inner else "")


def _weights(program: Program, node: Node) -> int:
    nodes = [node, *(part for graph in node.subgraphs() for inner in graph.walk() for part in inner.nodes)]
    arrays = (
        program.constants[name] for name in {name for part in nodes for name in part.inputs} & {*program.constants}
    )
    return sum(array.size for array in arrays if array.dtype.name not in ("int64", "bool"))


def _ports(ports: list[brnn_rt.Port], axes: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "dtype": dtype.name,
            "shape": shape,
            "time_axis": axes[name].time,
            "role": axes[name].role or None,
        }
        for name, dtype, shape in ports
    ]


def _port_row(port: dict[str, Any]) -> list[str]:
    sizes = ["..."] if port["shape"] is None else ["?" if size is None else str(size) for size in port["shape"]]
    roles = {"state": "a state: zeros if not given", "lengths": "the rows' lengths"}
    remark = roles.get(port["role"], "") if port["time_axis"] is None else f"time is axis {port['time_axis']}"
    return [port["name"], port["dtype"], f"[{', '.join(sizes)}]", remark]


def _layer_table(facts: dict[str, Any]) -> str:
    layers = facts["layers"]
    total = sum(layer["multiply_adds"] or 0 for layer in layers)
    rows = [["layer", "weights", "multiply-adds", "share", "name"]]
    for layer in layers:
        cost = layer["multiply_adds"]
        costs = [quantity(cost), f"{cost / total:.0%}"] if cost else ["", ""]
        rows.append([layer["layer"], quantity(layer["weights"]), *costs, layer["name"]])
    rows.append(
        ["total", quantity(sum(layer["weights"] for layer in layers)), quantity(total) if total else "", "", ""]
    )
    return f"Layers{f', on an input of {shape}' if (shape := facts['counted_at']) else ''}\n{table(rows)}"


def _time_rows(facts: dict[str, Any]) -> list[tuple[str, str]]:
    if not facts["streams"]:
        return [("cannot stream", facts["reason"])]
    audio = facts["metadata"].get("audio")

    def samples(count: int) -> str:
        duration = f" ({1000 * count * audio.get('hop', 1) / audio['sample_rate']:.4g} ms)" if audio else ""
        return f"{count} input sample{'s' * (count != 1)}{duration}"

    is_exact = not facts["bidirectional"] and not facts["global_nodes"]
    return [
        ("kind", "forward only: a stream equals the whole run" if is_exact else "in windows, with look-ahead"),
        ("stride", samples(facts["stride"])),
        ("receptive field", samples(facts["receptive_field"])),
        ("spans all of time", ", ".join(facts["global_nodes"]) or "no node"),
    ]

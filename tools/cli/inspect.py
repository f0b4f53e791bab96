import json
from typing import Annotated

import typer

import brnn_rt

from ..inspection import describe, format_description
from .options import Json, ModelFile


def inspect(
    model: ModelFile,
    steps: Annotated[int, typer.Option(min=1, max=1_000_000, help="Count multiply-adds at this length.")] = 100,
    every_node: Annotated[bool, typer.Option("--all", help="List every node, not only the layers.")] = False,
    as_json: Json = False,
) -> None:
    """Show a model's inputs, outputs and layers, and how it streams."""
    description = describe(brnn_rt.load(model), steps, every_node)
    print(json.dumps(description, indent=2) if as_json else format_description(model.name, description))

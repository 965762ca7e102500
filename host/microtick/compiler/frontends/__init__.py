"""Model formats to the one vocabulary of `operators/`."""

from typing import Any

from microtick.compiler.frontends.tflite import import_tflite
from microtick.compiler.graph import Graph
from microtick.compiler.options import CompileOptions
from microtick.compiler.source import ModelFile


def import_model(model: ModelFile | Any, options: CompileOptions) -> Graph:
    return import_tflite(model)

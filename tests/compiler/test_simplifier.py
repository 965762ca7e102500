"""TVM's simplifier drops the clamp of this expression, so neither back end may run it."""

import numpy as np
from tvm import tirx

from microtick.compiler import CompileOptions
from microtick.compiler.graph import Graph, Node, Operator, Tensor
from microtick.compiler.pipeline import compile_graph
from microtick.compiler.vm import load_graph
from modelkit.running import run_models


class ShiftAndClamp(Operator):
    def define(self, k, inputs, outputs):
        (values, headroom), (target,) = inputs, outputs
        with k.loop("i", target.size) as i:
            target[i] = tirx.min(values[i] >> tirx.min(34 - headroom[i], 31), 127)


def test_a_clamp_after_a_variable_shift_survives(tmp_path):
    values, headroom, result = (Tensor(name, (2,), "int32") for name in ("x", "h", "y"))
    node = Node("y", "SHIFT", ShiftAndClamp(), (values, headroom), (result,))
    graph = Graph((values, headroom), (result,), (node,))
    sample = [np.array([2**31 - 1, 2**28], np.int32), np.array([11, 11], np.int32)]
    model = compile_graph(graph, "shift", "", CompileOptions())
    assert load_graph(graph)(sample)[0].tolist() == [127, 32]
    assert run_models([(model, [sample])], tmp_path)[0][0][0].tolist() == [127, 32]

"""What holds of every `Graph`, so that a pass that breaks one fails where it is."""

from functools import wraps

from microtick.compiler.operators.control import Control
from microtick.compiler.operators.conv import Conv2D
from microtick.compiler.operators.elementwise import Lookup
from microtick.compiler.operators.layout import Reshape
from microtick.compiler.operators.pool import Pool2D


def checked(rewrite):
    """The pass, failing by its name if it is given a broken graph or gives one."""

    @wraps(rewrite)
    def run(graph):
        assert_sound(graph, f"before {rewrite.__name__}")
        result = rewrite(graph)
        assert_sound(result, f"after {rewrite.__name__}")
        assert _interface(result) == _interface(graph), f"{rewrite.__name__} changed the interface"
        return result

    return run


def assert_sound(graph, when):
    faults = list(_faults(graph))
    assert not faults, f"{when}: {'; '.join(faults)}"


def _interface(graph):
    sides = graph.inputs, graph.outputs, graph.state
    return [[(t.name, t.shape, t.dtype, t.quantization) for t in side] for side in sides]


def _faults(graph):
    known = {*graph.whole_inputs, *graph.lasting}
    for node in graph.nodes:
        for tensor in node.inputs:
            if tensor.data is None and tensor not in known:
                yield f"{node.name} reads {tensor.name}, which nothing has written"
            elif tensor.data is not None and not _suits(tensor, tensor.data):
                yield f"the constant {tensor.name} holds values of another size or type"
        for tensor in node.outputs:
            if tensor.data is not None or (tensor in known and tensor not in graph.state):
                yield f"{node.name} writes {tensor.name}, which already has a value"
            if tensor.kept_channels and len(tensor.kept_channels) != tensor.shape[-1]:
                yield f"{tensor.name} has other channels than it says it kept"
            known.add(tensor)
        if not _sizes_agree(node):
            yield f"the tensors of {node.name} do not have the sizes that its operator takes"
        if isinstance(node.op, Control):
            yield from (f"in {node.name}, {f}" for body in node.op.bodies for f in _faults(body))
    for tensor in graph.outputs:
        if tensor.data is None and tensor not in known:
            yield f"nothing writes the output {tensor.name}"
    for tensor, initial in graph.state.items():
        if not _suits(tensor, initial):
            yield f"the state {tensor.name} starts with values of another size or type"


def _suits(tensor, values):
    return (values.size, str(values.dtype)) == (tensor.size, tensor.dtype)


def _sizes_agree(node):
    """For the operators that passes rewrite."""
    op = node.op
    if not isinstance(op, Conv2D | Pool2D | Lookup | Reshape):
        return True
    source, target = node.inputs[0], node.outputs[0]
    if isinstance(op, Lookup | Reshape):
        return source.size == target.size
    depth = channels = source.size // op.window.input_pixels
    if isinstance(op, Conv2D):
        depth, channels = op.input_channels, op.output_channels
        if len(op.bias) != channels:
            return False
    wanted = op.window.input_pixels * depth, op.window.output_pixels * channels
    return (source.size, target.size) == wanted

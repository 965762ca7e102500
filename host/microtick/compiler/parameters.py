"""Making the `params` that come with a Relax module its constants."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tvm
import tvm_ffi
from tvm import relax

from microtick.errors import UsageError


def with_parameters(module: Any, params: Mapping[str, Any]) -> Any:
    """`params` maps names to arrays, or a function's name to a list, as `detach_params` gives."""
    if not isinstance(module, tvm.IRModule):
        raise UsageError(
            f"mod is a {type(module).__name__}; give a Relax IRModule, the path of a model file, "
            "or what fetch_model_from_url returned",
            kind="usage",
        )
    if not params:
        return module
    functions = {
        name.name_hint: function
        for name, function in module.functions_items()
        if isinstance(function, relax.Function)
    }
    entry = "main" if "main" in functions else next(iter(functions), "")
    variables = list(functions[entry].params) if entry else []
    by_name = {variable.name: variable for variable in variables}
    if isinstance(listed := params.get(entry), list | tuple) and len(listed) <= len(variables):
        bound = list(zip(variables[len(variables) - len(listed) :], listed, strict=True))
    elif unknown := [name for name in params if name not in by_name]:
        raise UsageError(
            f"params has {unknown}, but the module's parameters are {list(by_name)}", kind="usage"
        )
    else:
        bound = [(by_name[name], value) for name, value in params.items()]
    values = {variable: _constant(variable, value) for variable, value in bound}
    return relax.transform.BindParams(entry, values)(module)


def _constant(variable: Any, value: Any) -> Any:
    array = value.numpy() if hasattr(value, "numpy") else np.asarray(value)
    wanted = relax.TensorType(array.shape, array.dtype.name)
    if not tvm_ffi.structural_equal(variable.ty, wanted):
        raise UsageError(
            f"params gives {array.dtype} of shape {array.shape} for {variable.name}, "
            f"which is {variable.ty}",
            kind="usage",
        )
    return relax.const(array, array.dtype.name)

"""Archives in the Model Library Format, around a model of our own.

It takes `x` (8 int8) and `bias` (1 float32), in that order, which is not the sorted one. It gives
`total` (1 float32), the sum of x times WEIGHTS plus bias, and `mirror` (8 int8), x in reverse.
"""

import io
import json
import tarfile

import numpy as np

WEIGHTS = np.arange(1, 9)
X = np.array([3, -1, 4, -1, 5, -9, 2, 6], np.int8)
BIAS = np.array([0.5], np.float32)
TOTAL = np.array([X @ WEIGHTS + 0.5], np.float32)
MIRROR = X[::-1]
IO_SIZES = "8,4:4,8"

_INCLUDES = '#include "tvm/runtime/c_runtime_api.h"\n#include "tvm/runtime/c_backend_api.h"\n'

_HEADER = """\
#include <stdint.h>
struct tvmgen_default_inputs {
  void* x;
  void* bias_0;
};
struct tvmgen_default_outputs {
  void* total;
  void* mirror;
};
int32_t tvmgen_default_run(struct tvmgen_default_inputs*, struct tvmgen_default_outputs*);
"""

_KERNEL = """
TVM_DLL int32_t tvmgen_default_weigh(int8_t* x, const int8_t* weights, int32_t* products) {
  for (int i = 0; i < 8; ++i) {
    products[i] = x[i] * weights[i];
  }
  return 0;
}
"""

_RESULTS = """\
  ((float*)total)[0] = ((float*)bias)[0];
  for (int i = 0; i < 8; ++i) {
    ((float*)total)[0] += ((int32_t*)products)[i];
    ((int8_t*)mirror)[i] = ((int8_t*)x)[7 - i];
  }
"""

_PLANNED_ENTRY = """
__attribute__((section(".rodata.tvm"), ))
static struct global_const_workspace {
  int8_t weights[8] __attribute__((aligned(16)));
} global_const_workspace = {.weights = {1, 2, 3, 4, 5, 6, 7, 8}};
__attribute__((section(".bss.noinit.tvm"), aligned(16)))
static uint8_t global_workspace[32];
#include <tvmgen_default.h>
TVM_DLL int32_t tvmgen_default___tvm_main__(void*, void*, void*, void*, uint8_t*, uint8_t*);
int32_t tvmgen_default_run(struct tvmgen_default_inputs* in, struct tvmgen_default_outputs* out) {
  return tvmgen_default___tvm_main__(in->x, in->bias_0, out->total, out->mirror,
                                     &global_const_workspace, &global_workspace);
}
"""

_PLANNED_MAIN = f"""{_KERNEL}
TVM_DLL int32_t tvmgen_default___tvm_main__(int8_t* x, float* bias, float* total, int8_t* mirror,
                                            uint8_t* constants, uint8_t* products) {{
  tvmgen_default_weigh(x, constants, products);
{_RESULTS}  return 0;
}}
"""

# Its allocations peak at 48 + 16 bytes once they are aligned, and at 34 + 1 as declared.
_ALLOCATING = f"""{_KERNEL}
static const int8_t __attribute__((section(".rodata.tvm"), aligned(16))) weights[8] = {{
  1, 2, 3, 4, 5, 6, 7, 8}};
TVM_DLL int32_t tvmgen_default_borrow(void* unused) {{
  void* spare = TVMBackendAllocWorkspace(1, 0, (uint64_t)1, 0, 8);
  if (spare == NULL) {{
    return -1;
  }}
  *(int8_t*)spare = 0;
  return TVMBackendFreeWorkspace(1, 0, spare);
}}
TVM_DLL int32_t tvmgen_default_run_model(void* x, void* bias, void* total, void* mirror) {{
  void* products = TVMBackendAllocWorkspace(1, 0, (uint64_t)34, 0, 32);
  (void)tvmgen_default_weigh(x, weights, products);
  (void)tvmgen_default_borrow(products);
  (void)tvmgen_default_borrow(products);
{_RESULTS}  return TVMBackendFreeWorkspace(1, 0, products);
}}
"""

HEADER_PATH = "codegen/host/include/tvmgen_default.h"
SOURCE_PATH = "codegen/host/src/default_lib1.c"


def bare():
    """A planned workspace, and no sizes."""
    return {
        HEADER_PATH: _HEADER,
        "codegen/host/src/default_lib0.c": _INCLUDES + _PLANNED_ENTRY,
        SOURCE_PATH: _INCLUDES + _PLANNED_MAIN,
    }


def version_7(**module):
    main = {
        "inputs": {"bias:0": {"dtype": "float32", "size": 4}, "x": {"dtype": "int8", "size": 8}},
        "outputs": {
            "mirror": {"dtype": "int8", "size": 8},
            "total": {"dtype": "float32", "size": 4},
        },
        "io_size_bytes": 999,
        "workspace_size_bytes": 32,
    }
    described = {"executors": ["aot"], "memory": {"functions": {"main": [main]}}, **module}
    return bare() | {
        "metadata.json": json.dumps({"version": 7, "modules": {"default": described}}),
        "src/default.relay": "def @main(%x: Tensor[(1, 2, 4), int8] /* a comment */, "
        "%bias:0: Tensor[(1), float32]) -> (Tensor[(1), float32], Tensor[(1, 8), int8]) {\n}",
    }


def version_5():
    """It allocates as it runs, gives no sizes, and lacks the function that its header declares."""
    main = {"io_size_bytes": 24, "workspace_size_bytes": 35}
    metadata = {"version": 5, "model_name": "default", "memory": {"functions": {"main": [main]}}}
    return {
        HEADER_PATH: _HEADER,
        "codegen/host/src/default_lib0.c": _INCLUDES + _ALLOCATING,
        "metadata.json": json.dumps(metadata),
    }


def as_folder(files, folder):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def as_tar(files, path, *extra_members, prefix="./", mode="w"):
    with tarfile.open(path, mode) as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(prefix + name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
        for member in extra_members:
            archive.addfile(member)
    return path

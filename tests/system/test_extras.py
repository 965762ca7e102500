import sys
from pathlib import Path

import pytest

from microtick.compiler.frontends.pytorch import to_relax_module
from microtick.compiler.onnx_file import parse
from microtick.compiler.source import ModelFile
from microtick.errors import ToolError
from microtick.targets.devices import DeviceOptions
from microtick.targets.devices.labgrid_place import LabgridPlace

USES = {
    "labgrid": lambda: LabgridPlace("board", DeviceOptions(place="bench"), 115_200).check(),
    "onnx": lambda: parse(Path("a.onnx"), b""),
    "torch": lambda: to_relax_module(ModelFile(Path("a.pt2"), "pytorch", b"", "")),
}


@pytest.mark.parametrize("extra", USES)
def test_a_missing_extra_gets_a_command_that_works_outside_a_checkout(extra, monkeypatch):
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(ToolError) as caught:
        USES[extra]()
    assert caught.value.fix == f'run: pip install "microtick[{extra}]"'

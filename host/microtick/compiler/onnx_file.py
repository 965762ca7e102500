"""Parses an ONNX file, without tvm. The onnx package is optional, so it is imported on use."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from microtick.compiler.file_errors import bad_model, too_large
from microtick.compiler.limits import MAX_FILE_BYTES
from microtick.system.extras import import_extra

if TYPE_CHECKING:
    import onnx


def parse(path: Path, data: bytes) -> "onnx.ModelProto":
    import_extra("onnx", "onnx", f"reading {path}")
    import onnx
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    try:
        model: onnx.ModelProto = onnx.ModelProto.FromString(data)
    except DecodeError as error:
        raise bad_model(path, "is truncated or damaged; export or download it again") from error
    return model


def with_external_weights(path: Path, data: bytes) -> bytes:
    """The model with the weights that it keeps in files beside it, as PyTorch exports them."""
    model = parse(path, data)
    room = MAX_FILE_BYTES - len(data)
    for tensor, place in _external_tensors(model):
        tensor.raw_data = _stored_weights(path, place, room)
        room -= len(tensor.raw_data)
        tensor.data_location = tensor.DEFAULT
        del tensor.external_data[:]
    return bytes(model.SerializeToString(deterministic=True))


def external_files(path: Path, data: bytes) -> list[Path]:
    places = (place for _, place in _external_tensors(parse(path, data)))
    return [path.parent / str(place["location"]) for place in places if "location" in place]


def all_nodes(holder: "onnx.GraphProto | onnx.FunctionProto") -> Iterator["onnx.NodeProto"]:
    """With those in the bodies of loops and branches."""
    for node in holder.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def _external_tensors(model: "onnx.ModelProto") -> list[tuple["onnx.TensorProto", dict[str, str]]]:
    holders: list[onnx.GraphProto | onnx.FunctionProto] = [model.graph, *model.functions]
    attributes = [a for holder in holders for node in all_nodes(holder) for a in node.attribute]
    inner = (tensor for a in attributes for tensor in (a.t, *a.g.initializer))
    return [
        (tensor, {entry.key: entry.value for entry in tensor.external_data})
        for tensor in (*model.graph.initializer, *inner)
        if tensor.data_location == tensor.EXTERNAL
    ]


def _stored_weights(path: Path, place: dict[str, str], room: int) -> bytes:
    try:
        location = Path(place["location"])
        # A link is the user's own doing, but a model must not name a file elsewhere.
        if location.anchor or ".." in location.parts or not (path.parent / location).is_file():
            raise bad_model(
                path, f"keeps its weights in {str(location)!r}; put that file in the same folder"
            )
        offset = int(place.get("offset", 0))
        length = int(place.get("length", (path.parent / location).stat().st_size - offset))
        if length > room:
            raise too_large(path)
        with (path.parent / location).open("rb") as file:
            file.seek(offset)
            return file.read(max(length, 0))
    except (KeyError, TypeError, ValueError, OverflowError, OSError) as error:
        raise bad_model(path, "has weights that cannot be read; export it again") from error

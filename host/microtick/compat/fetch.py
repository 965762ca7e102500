"""Downloading a model once."""

import hashlib
import http.client
import re
import urllib.parse
import urllib.request
from pathlib import Path, PurePosixPath
from typing import Any

from microtick.compiler.source import read_model
from microtick.errors import UsageError
from microtick.system import progress
from microtick.system.cache import cached_folder, content_key

_FORMATS = ("tflite", "onnx")
_SCHEMES = ("https", "http", "file")
_SILENCE_S = 60
_MAX_BYTES = 256 << 20


def fetch_model_from_url(url: str, model_format: str, sha256: str) -> tuple[Path, dict[str, Any]]:
    """Gives `mod, params`: the cached file, and no parameters, since the file holds its weights."""
    model_format = model_format.lower().lstrip(".")
    if model_format not in _FORMATS:
        raise UsageError(
            f"the model format {model_format!r} cannot be read; use {' or '.join(_FORMATS)}"
        )
    if not re.fullmatch(r"[0-9a-fA-F]{64}", str(sha256)):
        raise UsageError(f"sha256 must be 64 hexadecimal digits, not {sha256!r}")
    sha256 = sha256.lower()
    name = f"{_stem(url)}.{model_format}"

    def download(folder: Path) -> None:
        (folder / name).write_bytes(_download(url, sha256))

    folder = cached_folder("downloads", content_key(sha256, name), download)
    path = folder / name
    if not path.is_file() or hashlib.sha256(path.read_bytes()).hexdigest() != sha256:
        download(folder)
    if (found := read_model(path).format) != model_format:
        raise UsageError(f"{url} is a {found} model, not {model_format}", kind="bad_model")
    return path, {}


def _stem(url: str) -> str:
    try:
        parts = urllib.parse.urlsplit(url)
    except ValueError as error:
        raise UsageError(f"{url} is not a URL: {error}") from error
    if parts.scheme not in _SCHEMES:
        raise UsageError(
            f"{url} is no https://, http:// or file:// URL; a file's path can be `mod` as it is"
        )
    stem = PurePosixPath(urllib.parse.unquote(parts.path)).stem
    return re.sub(r"[^\w-]", "_", stem)[:64] or "model"


def _download(url: str, sha256: str) -> bytes:
    try:
        with progress.step("Downloading"), urllib.request.urlopen(url, timeout=_SILENCE_S) as reply:
            data: bytes = reply.read(_MAX_BYTES + 1)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise UsageError(f"cannot download {url}: {error}", kind="download") from error
    if len(data) > _MAX_BYTES:
        raise UsageError(f"{url} has over {_MAX_BYTES >> 20} MiB, the limit", kind="download")
    if (found := hashlib.sha256(data).hexdigest()) != sha256:
        raise UsageError(
            f"the {len(data)} bytes from {url} have the SHA-256 {found}, not {sha256}; "
            "check that the address is the file's own, and not that of a page about it",
            kind="checksum",
        )
    return data

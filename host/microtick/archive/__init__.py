"""Models that microTVM compiled: Model Library Format archives, and bare codegen folders."""

from microtick.archive.adapter import load_archive
from microtick.archive.contents import is_archive

__all__ = ["is_archive", "load_archive"]

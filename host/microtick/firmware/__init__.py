"""From a compiled model to an image: render the templates, build, and read the sizes."""

from microtick.firmware.build import build_cached, build_folder, choose_platform
from microtick.firmware.folder import write_folder
from microtick.firmware.image import Image, load_image
from microtick.firmware.options import FirmwareOptions, Tolerance, Vectors
from microtick.firmware.project import MODEL_FLAGS, Project, render_model_folder, render_project

__all__ = [
    "MODEL_FLAGS",
    "FirmwareOptions",
    "Image",
    "Project",
    "Tolerance",
    "Vectors",
    "build_cached",
    "build_folder",
    "choose_platform",
    "load_image",
    "render_model_folder",
    "render_project",
    "write_folder",
]

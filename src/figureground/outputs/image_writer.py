"""Writing of single images: the background image and event thumbnails."""

import zlib
from pathlib import Path

import numpy as np
import PIL.Image

from figureground._atomic_write import write_atomically
from figureground.errors import SettingError
from figureground.frame import Frame, Image
from figureground.outputs.base import OutputTarget
from figureground.outputs.display import convert_to_millimeters, render_frame

FORMAT_BY_SUFFIX = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF"}
# On a photograph, zlib's run-length strategy is three times as fast as the default, and the file
# is nearly as small.
ENCODER_OPTIONS = {"JPEG": {"quality": 90}, "PNG": {"compress_type": zlib.Z_RLE}}


class ImageWriter(OutputTarget):
    """Write one image file, atomically.

    Parameters
    ----------
    path
        The suffix selects the format: PNG, JPEG or TIFF.

    Raises
    ------
    SettingError
        If the suffix of `path` is not supported.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        if path.suffix.lower() not in FORMAT_BY_SUFFIX:
            raise SettingError(f"the path {path} must end in .png, .jpg or .tif")
        self._format = FORMAT_BY_SUFFIX[path.suffix.lower()]

    def write(self, color: Image | None, depth: Image | None = None) -> None:
        """Write `color`, or `depth` if `color` is None.

        Parameters
        ----------
        color
            BGR or grayscale. PNG and TIFF keep 16-bit grayscale; anything else becomes 8-bit RGB.
        depth
            Stored as 16-bit millimeters in PNG and TIFF, and rendered with `render_depth` in JPEG.
        """
        image = color if color is not None or depth is None else convert_to_millimeters(depth)
        if image is None or image.ndim == 3 or image.dtype.kind == "f" or self._format == "JPEG":
            image = np.ascontiguousarray(render_frame(Frame(color=color, depth=depth))[..., ::-1])
        options = ENCODER_OPTIONS.get(self._format, {})
        with write_atomically(self.path) as file:
            PIL.Image.fromarray(image).save(file, self._format, **options)

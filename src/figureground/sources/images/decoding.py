"""Decoding of image files to NumPy arrays, with Pillow."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
import PIL.Image
import PIL.ImageFile
import PIL.ImageOps

from figureground.errors import Error, InputError, make_read_error
from figureground.frame import Image, check_size
from figureground.sources.video.pixel_format import PixelConverter

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".jp2", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm"}
    | {".tif", ".tiff", ".webp"}
)


class UnreadableImageError(InputError):
    """A damaged image. A stream that encounters one skips it and continues."""


def read_image(path: str | os.PathLike[str]) -> Image:
    """Read an image file, applying its EXIF orientation and discarding any alpha channel.

    Parameters
    ----------
    path : str or path-like
        A single-page image in a format that Pillow reads, such as PNG, JPEG or TIFF.

    Returns
    -------
    numpy.ndarray
        A BGR array of shape (height, width, 3) or a grayscale array of shape (height, width).
        The dtype is uint8, uint16 or float32, according to the bit depth of the file.

    Raises
    ------
    FileError
        If the file is missing or cannot be read.
    InputError
        If the file is damaged, exceeds the size limit or has several pages.
    """
    with wrap_decode_errors(path), PIL.Image.open(path) as image:
        check_size(image.width, image.height, str(path))
        if has_multiple_pages(image):
            raise InputError(f"{path} contains several pages; open it by name or with a glob")
        if _is_16_bit_color(image):
            return _read_16_bit_color(Path(path))
        PIL.ImageOps.exif_transpose(image, in_place=True)
        return convert_pillow_image(image, path)


def has_multiple_pages(image: PIL.Image.Image) -> bool:
    """Return whether `image` is a stack or an animation."""
    # The additional images in a camera's JPEG file (MPO) are previews.
    return image.format != "MPO" and getattr(image, "is_animated", False)


@contextmanager
def wrap_decode_errors(name: str | os.PathLike[str]) -> Iterator[None]:
    """Convert the exceptions of an image decoder to errors whose message includes `name`."""
    try:
        yield
    except Error:
        raise
    except PIL.Image.DecompressionBombError as error:
        raise InputError(f"{name} exceeds the size limit: {error}") from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise make_read_error(str(name), error) from error
    except MemoryError:
        raise
    except Exception as error:
        # On corrupt data Pillow raises almost any builtin exception, and also its warnings if the
        # warning filter turns those into errors.
        raise UnreadableImageError(f"{name} is damaged, or is not an image") from error


def convert_pillow_image(image: PIL.Image.Image, name: str | os.PathLike[str]) -> Image:
    """Convert `image` to a BGR or grayscale array. `name` identifies it in error messages."""
    check_size(image.width, image.height, str(name))
    if image.mode == "F":
        return np.array(image)
    if image.mode.startswith("I"):
        values = np.asarray(image)
        if image.mode == "I" and (values.min() < 0 or values.max() > 65535):
            raise InputError(f"{name} has integers outside 0..65535; save it as 16-bit or float")
        return values.astype(np.uint16)
    if image.mode in ("1", "L", "LA"):
        return np.array(image.convert("L"))
    if image.mode not in ("RGB", "RGBA"):
        image = image.convert("RGBA")
    bgr_bytes = bytearray(image.tobytes("raw", "BGR"))
    return np.frombuffer(bgr_bytes, np.uint8).reshape(image.height, image.width, 3)


def _is_16_bit_color(image: PIL.ImageFile.ImageFile) -> bool:
    if image.format not in ("PNG", "TIFF") or image.mode not in ("RGB", "RGBA"):
        return False
    return any(";16" in str(tile.args) for tile in image.tile)


def _read_16_bit_color(path: Path) -> Image:
    """Decode `path` with FFmpeg, because Pillow keeps only the high byte of each sample."""
    with av.open(path) as container:
        for frame in container.decode(video=0):
            return PixelConverter().convert_to_array(frame)
    raise ValueError("FFmpeg decoded no frame")

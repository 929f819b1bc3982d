"""Multi-page TIFF files (stacks).

Each page has an image file directory (IFD) that stores the offset of the next one, and an offset
of 0 ends the chain. Pillow parses the IFDs and decodes the pages; unlike tifffile, it needs no
further package for LZW or JPEG compression. This module detects a chain that ends prematurely.
"""

import re
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import override

from PIL.TiffImagePlugin import IMAGEDESCRIPTION, PREFIXES, TiffImageFile

from figureground.frame import Image
from figureground.sources.base import ReadErrorLog
from figureground.sources.images.decoding import (
    UnreadableImageError,
    convert_pillow_image,
    has_multiple_pages,
    wrap_decode_errors,
)
from figureground.sources.images.sequence import IndexedImageStream


class TiffStack(IndexedImageStream):
    """The pages of a TIFF file. A damaged file is read up to its last reachable page."""

    def __init__(self, path: Path, error_log: ReadErrorLog) -> None:
        super().__init__(error_log)
        self.name = str(path)
        self.paths = self.files = [path]
        with wrap_decode_errors(path), ExitStack() as cleanup:
            self._tiff = cleanup.enter_context(TiffImageFile(path))
            self._declared_count = _parse_imagej_page_count(self._tiff)
            self._reachable_count, is_chain_intact = _count_reachable_pages(self._tiff, path)
            # Reuse the page offsets that Pillow has cached, unless an error left it inconsistent.
            if is_chain_intact:
                cleanup.pop_all()
            else:
                self._tiff = TiffImageFile(path)
        # Count the first missing page too, so that the error is reported when iteration reaches it.
        has_missing_pages = self._declared_count > self._reachable_count or not is_chain_intact
        self.frame_count = self._reachable_count + has_missing_pages

    @override
    def close(self) -> None:
        self._tiff.close()

    @override
    def _read_image(self, index: int) -> Image:
        if index == self._reachable_count:
            total = f" of {self._declared_count:,}" if self._declared_count > index else ""
            raise UnreadableImageError(
                f"{self.name} ends early, after page {index:,}{total}: "
                "the next page cannot be located"
            )
        page_name = self._get_image_name(index)
        with wrap_decode_errors(page_name):
            self._tiff.seek(index)
            return convert_pillow_image(self._tiff, page_name)

    @override
    def _get_image_name(self, index: int) -> str:
        return f"page {index + 1:,} of {self.name}"


def is_tiff_stack(path: Path) -> bool:
    """Return whether `path` is a TIFF file in which Pillow finds more than one page."""
    if _has_tiff_suffix(path):
        with suppress(UnreadableImageError), wrap_decode_errors(path), TiffImageFile(path) as tiff:
            return has_multiple_pages(tiff)
    return False


def may_be_tiff_stack(path: Path) -> bool:
    """Return whether `path` is a TIFF stack, or a damaged TIFF file that may have been one.

    Unlike `is_tiff_stack`, this includes files that Pillow reads as a single image although they
    declare further pages, and files whose first IFD is unreadable, so that their damage is
    reported.
    """
    if not _has_tiff_suffix(path):
        return False
    try:
        with wrap_decode_errors(path), TiffImageFile(path) as tiff:
            return bool(tiff.tag_v2.next) or _parse_imagej_page_count(tiff) > 1
    except UnreadableImageError:
        # Without the TIFF signature, it may be an intact image with the wrong suffix.
        with path.open("rb") as file:
            return file.read(4) in PREFIXES


def _has_tiff_suffix(path: Path) -> bool:
    return path.suffix.lower() in (".tif", ".tiff") and not path.is_dir()


def _parse_imagej_page_count(tiff: TiffImageFile) -> int:
    """Return the page count in an ImageJ description, or 0 if there is none.

    In files over 4 GB, ImageJ writes an IFD for the first page only.
    """
    description = str(tiff.tag_v2.get(IMAGEDESCRIPTION))
    match = re.match(r"ImageJ=.*\nimages=(\d{1,9})\n", description)
    return int(match[1]) if match else 0


def _count_reachable_pages(tiff: TiffImageFile, path: Path) -> tuple[int, bool]:
    """Follow the IFD chain, and return the page count and whether the chain ends in offset 0."""
    page_count = 1
    with suppress(UnreadableImageError), wrap_decode_errors(path):
        # Pillow's `n_frames` does not distinguish a truncated or circular chain from a valid one.
        while tiff.tag_v2.next:
            tiff.seek(page_count)
            page_count += 1
        return page_count, True
    return page_count, False

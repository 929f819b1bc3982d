"""Compressed and damaged TIFF stacks."""

import struct
import warnings

import pytest
from helpers.source_checks import read_color_numbers
from helpers.synthetic_media import make_numbered_color, truncate_file, write_tiff_stack
from PIL import Image

import figureground as fg
from figureground.errors import DamageWarning, InputError
from figureground.sources.images.tiff import may_be_tiff_stack

pytestmark = pytest.mark.filterwarnings("error")

COLOR_IMAGES = make_numbered_color(6)
SMALL_COLOR_IMAGES = make_numbered_color(4, 8, 6)


@pytest.mark.parametrize("compression", ["tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg"])
def test_compressed_stack_is_read(tmp_path, compression):
    first, *remaining_pages = map(Image.fromarray, COLOR_IMAGES)
    path = tmp_path / "a.tif"
    first.save(path, save_all=True, append_images=remaining_pages, compression=compression)
    assert read_color_numbers(fg.open(path)) == [0, 1, 2, 3, 4, 5]


def test_truncated_stack_is_read_up_to_damage(tmp_path):
    warnings.filterwarnings("ignore", "Corrupt EXIF|Truncated File")
    source = fg.open(truncate_file(write_tiff_stack(tmp_path / "a.tif", COLOR_IMAGES)))
    with pytest.warns(DamageWarning, match="page 4 of|ends early, after page 4"):
        assert read_color_numbers(source) == [0, 1, 2]


def write_corrupt_stack(path, page_index, field):
    """Write a stack in which the IFD `field` of one page refers past the end of the file."""
    write_tiff_stack(path, SMALL_COLOR_IMAGES)
    with Image.open(path) as stack:
        stack.seek(page_index)
        ifd_offset = stack.tag_v2.offset
    content = bytearray(path.read_bytes())
    # An IFD consists of a 2-byte entry count, 12 bytes per entry, and the offset of the next IFD.
    if field == "entry_count":
        struct.pack_into("<H", content, ifd_offset, 0x800A)
    else:
        (entry_count,) = struct.unpack_from("<H", content, ifd_offset)
        struct.pack_into("<I", content, ifd_offset + 2 + 12 * entry_count, len(content) + 1)
    path.write_bytes(content)
    warnings.filterwarnings("ignore", "Corrupt EXIF|Truncated File|Tag data")
    return path


@pytest.mark.parametrize(
    ("page_index", "field", "readable_count"),
    [(0, "next_offset", 1), (2, "next_offset", 3), (2, "entry_count", 2)],
)
def test_stack_with_corrupt_ifd_is_reported(tmp_path, page_index, field, readable_count):
    path = write_corrupt_stack(tmp_path / "a.tif", page_index, field)
    with pytest.warns(DamageWarning, match=f"ends early, after page {readable_count}:"):
        assert read_color_numbers(fg.open(path)) == list(range(readable_count))


def test_stack_with_unreadable_first_ifd_is_rejected(tmp_path):
    path = write_corrupt_stack(tmp_path / "a.tif", 0, "entry_count")
    with pytest.raises(InputError, match=r"a\.tif is damaged"):
        list(fg.open(path))
    assert may_be_tiff_stack(path)


def test_other_format_with_tiff_suffix_is_read_as_image(tmp_path):
    Image.fromarray(COLOR_IMAGES[3]).save(tmp_path / "a.tif", format="PNG")
    assert read_color_numbers(fg.open(tmp_path / "a.tif")) == [3]


@pytest.mark.parametrize("page_count", [1, 3])
def test_stack_with_fewer_pages_than_declared_is_reported(tmp_path, page_count):
    first, *remaining_pages = map(Image.fromarray, SMALL_COLOR_IMAGES[:page_count])
    for declared_count in (page_count, 4):
        description = f"ImageJ=1.54f\nimages={declared_count}\nframes={declared_count}\n"
        first.save(
            tmp_path / f"{declared_count}.tif",
            save_all=True,
            append_images=remaining_pages,
            description=description,
        )
    assert read_color_numbers(fg.open(tmp_path / f"{page_count}.tif")) == list(range(page_count))
    with pytest.warns(DamageWarning, match=f"ends early, after page {page_count} of 4"):
        assert read_color_numbers(fg.open(tmp_path / "4.tif")) == list(range(page_count))

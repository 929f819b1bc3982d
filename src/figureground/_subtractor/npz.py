"""Reading and writing of `.npz` files. The reader treats its input as untrusted."""

import io
import math
import os
import tokenize
import zipfile
import zlib
from pathlib import Path

import numpy as np

from figureground._atomic_write import write_atomically
from figureground.errors import InputError
from figureground.frame import Image

_MIN_SIZE_LIMIT_BYTES = 64 * 2**20
_MAX_COMPRESSION_RATIO = 20
"""`write_arrays` does not compress, but a user may recompress a file. This rejects zip bombs."""

_PARSE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    EOFError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


def write_arrays(arrays: dict[str, Image], path: Path) -> None:
    with write_atomically(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_arrays(path: Path) -> dict[str, Image]:
    """Return the arrays of a `.npz` file by name, as read-only arrays.

    Raises `OSError` if the file cannot be read, and `InputError` if its content is invalid.
    """
    with path.open("rb") as file:
        size_limit = max(
            _MIN_SIZE_LIMIT_BYTES, _MAX_COMPRESSION_RATIO * os.fstat(file.fileno()).st_size
        )
        try:
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                if (size := sum(member.file_size for member in members)) > size_limit:
                    raise InputError(
                        f"it would unpack to {size:,} bytes; if that is right, "
                        "store it without compression"
                    )
                return {
                    member.filename.removesuffix(".npy"): _read_member(archive, member)
                    for member in members
                }
        except _PARSE_ERRORS as error:
            raise InputError(str(error) or "the file is truncated") from error


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Image:
    # With bzip2 and LZMA, `zipfile` does not limit the size of the decompressed data.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"{member.filename} is compressed in a way that NumPy does not write")
    with archive.open(member) as stream:
        return _parse_npy(stream.read(member.file_size), member.filename)


def _parse_npy(content: bytes, name: str) -> Image:
    """Parse the bytes of a `.npy` file.

    `np.load` is not used, because it allocates whatever size the header declares, and may stop
    reading before `zipfile` has verified the checksum.
    """
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.hasobject:
        raise InputError(f"{name} is pickled, and could run code")
    if not dtype.itemsize or math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise InputError(f"{name} does not have the size that its header declares")
    return np.ndarray(shape, dtype, content, stream.tell(), order="F" if fortran_order else "C")

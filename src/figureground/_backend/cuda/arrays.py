"""A strided array in GPU memory."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import DTypeLike

from figureground.frame import Image, Mask


@lru_cache
def compute_contiguous_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """Return the strides, in bytes, of a C-contiguous array."""
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class DeviceArrayOperations(Protocol):
    """The operations that a `DeviceArray` delegates to the backend that created it."""

    def download_array(self, array: "DeviceArray") -> Image:
        """Return a host copy of `array`."""

    def upload_mask(self, target: "DeviceArray", source: Mask) -> None:
        """Copy a C-contiguous host mask to a C-contiguous `target`."""

    def fill_mask(self, mask: "DeviceArray", value: int) -> None:
        """Set every byte of a C-contiguous `mask` to `value`."""

    def intersect_masks(self, mask: "DeviceArray", other: Mask) -> None:
        """Compute `mask &= other`. `other` is uploaded only once, so it must never change."""

    def convert_to_uint16(
        self, color: "DeviceArray", low: float, high: float
    ) -> "DeviceArray | None":
        """Scale float32 `color` from 0..1 to uint16.

        Returns None if a color value is NaN or lies outside `low`..`high`.
        """


@dataclass(eq=False, repr=False)
class DeviceArray:
    """The subset of the ndarray interface that input validation and mask output need.

    `np.asarray` copies it to the host.
    """

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    backend: DeviceArrayOperations
    owner: object = None
    """The object that keeps the memory allocated."""
    writable: bool = True
    stream: int | None = None
    """For an array that is returned to the caller, the stream that writes it."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        """Whether the array is C-contiguous."""
        expected_strides = compute_contiguous_strides(self.shape, self.itemsize)
        axes = zip(self.shape, self.strides, expected_strides, strict=True)
        return all(length == 1 or stride == expected for length, stride, expected in axes)

    @property
    def byte_bounds(self) -> tuple[int, int]:
        """The lowest address of the array, and one past its highest."""
        low, high = self.address, self.address + self.itemsize
        for length, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                low += (length - 1) * stride
            else:
                high += (length - 1) * stride
        return low, high

    def overlaps(self, other: "DeviceArray") -> bool:
        """Return whether the address ranges of the two arrays intersect."""
        (low, high), (other_low, other_high) = self.byte_bounds, other.byte_bounds
        return low < other_high and other_low < high

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        return {
            "version": 3,
            "data": (self.address, not self.writable),
            "shape": self.shape,
            "strides": None if self.is_contiguous else self.strides,
            "typestr": self.dtype.str,
            "stream": self.stream,
        }

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Image:
        if copy is False:
            raise ValueError("an array on a GPU cannot be converted with copy=False")
        return np.asarray(self.backend.download_array(self), dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: tuple[Any, ...]) -> Self:
        """Return a view. `index` has an integer or a slice per axis, and may start with `...`."""
        if index[0] is ...:
            index = (slice(None),) * (self.ndim + 1 - len(index)) + index[1:]
        address, shape, strides = self.address, [], []
        for axis_index, length, stride in zip(index, self.shape, self.strides, strict=True):
            selected = range(length)[axis_index]
            if isinstance(selected, range):
                shape.append(len(selected))
                strides.append(stride * selected.step)
            address += stride * (selected.start if isinstance(selected, range) else selected)
        return replace(self, address=address, shape=tuple(shape), strides=tuple(strides))

    def astype(self, dtype: DTypeLike, *, copy: bool = False) -> Self | Image:
        """Return this array if it has `dtype`, and otherwise a converted copy on the host."""
        return self if self.dtype == dtype else np.asarray(self).astype(dtype)

    def view(self, dtype: DTypeLike) -> Self:
        """Reinterpret the memory as `dtype`, which must have the same item size."""
        return replace(self, dtype=np.dtype(dtype))

    def fill(self, value: int) -> None:
        """Set every element of a C-contiguous uint8 array to `value`."""
        self.backend.fill_mask(self, value)

    def __iand__(self, other: Mask) -> Self:
        self.backend.intersect_masks(self, other)
        return self

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype})"

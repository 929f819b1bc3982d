"""The images of one frame, paired with the loaders for their pixel formats."""

from collections.abc import Hashable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from figureground._backend.colorspace import (
    FULL_INTENSITY_RANGE,
    IntensityRange,
    get_packed_transform,
    get_planar_transform,
)
from figureground._backend.pixel_loaders import (
    ColorLoader,
    DepthLoader,
    InputBuffers,
    load_depth_image,
    load_four_channels,
    load_gray,
    load_missing_color,
    load_missing_depth,
    load_three_channels,
    load_yuv420,
)
from figureground.frame import Image, Planes

PLACEHOLDER_IMAGE = np.zeros((1, 1), np.uint16)
"""The kernel argument for a missing color or depth image. It is never read."""

EMPTY_MASK = np.zeros((0, 0), np.uint8)
"""The kernel argument for a missing mask."""

_LOADERS_BY_CHANNEL_COUNT = {3: load_three_channels, 4: load_four_channels}


class KernelInput(NamedTuple):
    """A frame in the form that kernels read."""

    load_color: ColorLoader
    load_depth: DepthLoader
    buffers: InputBuffers

    @property
    def format_key(self) -> Hashable:
        """A value that is equal for inputs that one compiled kernel can read."""
        buffers = self.buffers
        return self.load_color, self.load_depth, buffers.color[0].dtype, buffers.depth.dtype

    @property
    def images(self) -> list[Image]:
        """Every array that a kernel reads from this input."""
        return [*self.buffers.color, self.buffers.depth, self.buffers.freeze_mask]

    def with_freeze_mask(self, freeze_mask: NDArray[np.bool_]) -> Self:
        """Return this input with model updates disabled where `freeze_mask` is set."""
        mask_bytes = _make_rows_contiguous(freeze_mask.view(np.uint8))
        return self._replace(buffers=self.buffers._replace(freeze_mask=mask_bytes))

    @classmethod
    def from_images(
        cls,
        color: Image | Planes | None = None,
        depth: Image | None = None,
        *,
        rgb: bool = False,
        intensity_range: IntensityRange = FULL_INTENSITY_RANGE,
        depth_unit: float = 1.0,
    ) -> Self:
        """Wrap validated images, copying only those whose rows are not contiguous.

        Parameters
        ----------
        color
            uint8 or uint16 pixels with 1, 3 or 4 channels, or 8-bit YUV 4:2:0 planes.
        depth
            uint16 or float32 distances.
        rgb
            Whether the channel order is RGB instead of BGR.
        intensity_range
            The raw values of 16-bit `color` that map to black and to white.
        depth_unit
            Meters per unit of `depth`.
        """
        load_color: ColorLoader
        color_images: list[Image]
        transform = get_packed_transform(rgb, intensity_range)
        if color is None:
            load_color, color_images = load_missing_color, [PLACEHOLDER_IMAGE]
        elif isinstance(color, Planes):
            load_color, color_images = load_yuv420, [color.y, color.u, color.v]
            transform = get_planar_transform(color.bt709, color.full_range)
        else:
            load_color = load_gray if color.ndim == 2 else _LOADERS_BY_CHANNEL_COUNT[color.shape[2]]
            color_images = [color]
        buffers = InputBuffers(
            tuple(map(_make_rows_contiguous, color_images)),
            transform,
            PLACEHOLDER_IMAGE if depth is None else _make_rows_contiguous(depth),
            np.float32(depth_unit),
            EMPTY_MASK,
        )
        return cls(load_color, load_missing_depth if depth is None else load_depth_image, buffers)


def _make_rows_contiguous(image: Image) -> Image:
    """Return an image whose rows allow vector loads. A device array may have any strides."""
    if not isinstance(image, np.ndarray) or image.flags.c_contiguous or image[0].flags.c_contiguous:
        return image
    return np.ascontiguousarray(image)


EMPTY_INPUT = KernelInput.from_images()
"""The input of a pass that reads no frame."""

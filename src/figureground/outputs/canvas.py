"""Drawing primitives that work on each plane separately, so that YUV needs no BGR round trip."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from figureground._backend.colorspace import make_rgb_to_yuv_matrix
from figureground._jit.compiler import kernel
from figureground._jit.simd import jit_inline
from figureground._jit.simd.bits import pack_equal_pixels
from figureground._regions.bitmaps import WORD_BITS
from figureground.errors import InputError
from figureground.frame import Image, Mask

type BgrColor = tuple[int, int, int]


class PlaneTransform(NamedTuple):
    """The affine map from BGR to one plane. A subsampled plane has one sample per 2×2 pixels."""

    weights: tuple[float, ...]
    offset: int = 0
    is_subsampled: bool = False

    def convert_bgr(self, bgr: ArrayLike) -> Image:
        """Return the plane's uint8 value for each color in `bgr`, without subsampling."""
        return np.asarray(np.rint(np.dot(bgr, self.weights) + self.offset), np.uint8)


def _make_yuv_transforms(bt709: bool) -> tuple[PlaneTransform, ...]:
    """Return the transforms of limited-range YUV 4:2:0."""
    luma_weights, *chroma_weights = make_rgb_to_yuv_matrix(bt709)[:, ::-1]
    chroma = (
        PlaneTransform(tuple(weights * 224 / 255), 128, is_subsampled=True)
        for weights in chroma_weights
    )
    return PlaneTransform(tuple(luma_weights * 219 / 255), 16), *chroma


BGR = PlaneTransform((1, 0, 0)), PlaneTransform((0, 1, 0)), PlaneTransform((0, 0, 1))
YUV_601, YUV_709 = _make_yuv_transforms(bt709=False), _make_yuv_transforms(bt709=True)


class Sprite:
    """A small BGR image that is drawn repeatedly, with a cache of its converted planes."""

    def __init__(self, bgr: Image) -> None:
        self.height, self.width = bgr.shape[:2]
        self.bgr = bgr
        self._planes: dict[PlaneTransform, Image] = {}

    def get_plane(self, transform: PlaneTransform) -> Image:
        if (plane := self._planes.get(transform)) is None:
            step = 1 + transform.is_subsampled
            plane = self._planes[transform] = transform.convert_bgr(self.bgr[::step, ::step])
        return plane


class SparseOverlay:
    """The coordinates and colors of the opaque pixels of a mostly transparent BGRA image."""

    def __init__(self, bgra: Image) -> None:
        self.rows, self.columns = np.nonzero(bgra[..., 3])
        self.colors = Sprite(bgra[self.rows, self.columns, None, :3])


class Canvas:
    """Draws in place on the planes of an image. Coordinates are pixels of the first plane."""

    def __init__(self, planes: Sequence[Image], transforms: tuple[PlaneTransform, ...]) -> None:
        self.height, self.width = planes[0].shape
        self._planes = list(zip(planes, transforms, strict=True))
        self._transforms = transforms

    @classmethod
    def from_bgr(cls, bgr: Image) -> Self:
        """Return a canvas whose planes are views of the channels of `bgr`."""
        if bgr.ndim != 3 or bgr.shape[2] < 3 or bgr.dtype != np.uint8:
            raise InputError(f"bgr must be H×W×3 uint8, not {bgr.dtype} {bgr.shape}")
        return cls([bgr[..., channel] for channel in range(3)], BGR)

    def tint_mask(
        self, mask: Mask, color: BgrColor, outline_color: BgrColor, thickness: int
    ) -> None:
        """Blend 25% of `color` into the foreground, and outline the inside of its contour."""
        if mask.ndim != 2 or len(mask) > self.height or mask.shape[1] > self.width:
            raise InputError(
                f"a mask of shape {mask.shape} does not fit an image of shape "
                f"{self.height, self.width}"
            )
        mask = np.ascontiguousarray(mask, np.uint8)
        for (plane, transform), tint_value, outline_value in zip(
            self._planes,
            _convert_color(color, self._transforms),
            _convert_color(outline_color, self._transforms),
            strict=True,
        ):
            step = 1 + transform.is_subsampled
            _tint_plane(plane, mask, step, max(thickness, step), tint_value, outline_value)

    def draw_rectangle(self, box: Sequence[float], color: BgrColor, thickness: int) -> None:
        """Draw a border inside `box`, which is (left, top, right, bottom)."""
        coordinates = [max(0, round(coordinate)) for coordinate in box]
        values = _convert_color(color, self._transforms)
        for (plane, transform), value in zip(self._planes, values, strict=True):
            left, top, right, bottom = coordinates
            border = thickness
            if transform.is_subsampled:
                left, top, right, bottom = left // 2, top // 2, (right + 1) // 2, (bottom + 1) // 2
                border = (thickness + 1) // 2
            view = plane[top:bottom, left:right]
            view[:border] = view[-border:] = view[:, :border] = view[:, -border:] = value

    def draw_sprite(self, sprite: Sprite, left: int, top: int) -> None:
        """Copy `sprite` to a non-negative position, clipped at the right and bottom borders."""
        for plane, transform in self._planes:
            patch = sprite.get_plane(transform)
            y, x = top >> transform.is_subsampled, left >> transform.is_subsampled
            target = plane[y : y + len(patch), x : x + patch.shape[1]]
            target[:] = patch[: len(target), : target.shape[1]]

    def draw_overlay(self, overlay: SparseOverlay) -> None:
        """Copy the opaque pixels of `overlay`."""
        for plane, transform in self._planes:
            shift = transform.is_subsampled
            values = overlay.colors.get_plane(transform._replace(is_subsampled=False))
            plane[overlay.rows >> shift, overlay.columns >> shift] = values[:, 0]


@lru_cache(64)
def _convert_color(color: BgrColor, transforms: tuple[PlaneTransform, ...]) -> list[int]:
    return [int(transform.convert_bgr(color)) for transform in transforms]


@kernel
def _tint_plane(
    plane: Image, mask: Mask, step: int, thickness: int, tint_value: int, outline_value: int
) -> None:
    """Tint and outline one plane. `step` is 2 if it is subsampled, and otherwise 1."""
    height, width = mask.shape
    for y in range(0, height, step):
        for start in range(0, width, WORD_BITS):
            if pack_equal_pixels(mask, y, start, 255):
                for x in range(start, min(start + WORD_BITS, width), step):
                    if mask[y, x] == 255:
                        index = y >> (step - 1), x >> (step - 1)
                        tinted = plane[index] - (plane[index] >> 2) + (tint_value >> 2)
                        is_interior = _is_interior(mask, y, x, thickness)
                        plane[index] = tinted if is_interior else outline_value


@jit_inline
def _is_interior(mask: Mask, y: int, x: int, radius: int) -> bool:
    """Return whether the pixels at `radius` to the left, right, top and bottom are foreground."""
    height, width = mask.shape
    if not (radius <= y < height - radius and radius <= x < width - radius):
        return False
    horizontal = mask[y, x - radius] & mask[y, x + radius]
    return bool(horizontal & mask[y - radius, x] & mask[y + radius, x] == 255)

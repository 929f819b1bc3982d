"""Value noise, and the procedural surface textures that are built from it."""

from collections.abc import Callable

import numpy as np

from figureground.scenes.camera import FloatArray

__all__ = ["Rgb", "Texture", "bands", "blobs", "paint", "tiles"]

type Rgb = tuple[float, float, float]
"""A color as red, green and blue values in 0..255."""
type Texture = Callable[[FloatArray, FloatArray], FloatArray]
"""A function from N surface coordinates (u, v), in meters, to 3×N RGB values in 0..255."""

_LATTICE_SIZE = 256
# NumPy guarantees the stream of RandomState, so every NumPy version renders the same surfaces.
_LATTICE_2D = np.random.RandomState(0).uniform(-1, 1, _LATTICE_SIZE**2).astype(np.float32)
_LATTICE_1D: list[float] = _LATTICE_2D[:4096].tolist()


def sample_noise_1d(position: float) -> float:
    """Return smoothstep-interpolated value noise in -1..1, with one lattice point per unit."""
    cell, fraction = divmod(position, 1)
    left = _LATTICE_1D[int(cell) % len(_LATTICE_1D)]
    right = _LATTICE_1D[int(cell + 1) % len(_LATTICE_1D)]
    return left + (right - left) * fraction * fraction * (3 - 2 * fraction)


def sample_noise_2d(x: FloatArray, y: FloatArray) -> FloatArray:
    """Return bilinearly interpolated value noise in -1..1, with one lattice point per unit."""
    cell_x, cell_y = np.floor(x), np.floor(y)
    fraction_x, fraction_y = x - cell_x, y - cell_y
    cell_index = (cell_y * _LATTICE_SIZE + cell_x).astype(np.intp)
    bottom_left, bottom_right, top_left, top_right = (
        _LATTICE_2D[(cell_index + offset) & (_LATTICE_SIZE**2 - 1)]
        for offset in (0, 1, _LATTICE_SIZE, _LATTICE_SIZE + 1)
    )
    bottom = bottom_left + (bottom_right - bottom_left) * fraction_x
    top = top_left + (top_right - top_left) * fraction_x
    noise: FloatArray = bottom + (top - bottom) * fraction_y
    return noise


def sample_grain(u: FloatArray, v: FloatArray, amplitude: float = 0.1) -> FloatArray:
    """Return a brightness factor of 1 ± `amplitude` that varies over a few centimeters.

    Stereo matching needs this detail to find correspondences.
    """
    return 1 + amplitude * sample_noise_2d(u * 27, v * 27)


def paint(color: Rgb, roughness: float = 0.08) -> Texture:
    """Return a texture of one color with fine grain.

    Parameters
    ----------
    color
        The RGB color.
    roughness
        Relative amplitude of the grain. 0 gives a uniform surface.
    """
    return lambda u, v: _scale_color(color, sample_grain(u, v, roughness))


def tiles(
    color: Rgb, joint: Rgb, size: tuple[float, float], *, stagger: float = 0.5, gap: float = 0.012
) -> Texture:
    """Return a texture of bricks, planks or paving stones, each with a random brightness.

    Parameters
    ----------
    color, joint
        The RGB colors of the tiles and of the joints between them.
    size
        Width and height of one tile, in meters.
    stagger
        Offset between successive rows, as a fraction of the tile width.
    gap
        Width of the joints, in meters.
    """

    def sample_texture(u: FloatArray, v: FloatArray) -> FloatArray:
        row, tile_v = np.divmod(v, size[1])
        column, tile_u = np.divmod(u + row * stagger * size[0], size[0])
        grain = sample_grain(u, v)
        tile_color = _scale_color(color, (1 + 0.1 * sample_noise_2d(column, row)) * grain)
        return np.where((tile_u < gap) | (tile_v < gap), _scale_color(joint, grain), tile_color)

    return sample_texture


def bands(*colors: Rgb, width: float, vertical: bool = True) -> Texture:
    """Return a striped texture.

    Parameters
    ----------
    *colors
        The RGB colors that the stripes cycle through.
    width
        Width of one stripe, in meters.
    vertical
        Whether the stripes are vertical or horizontal.
    """
    palette = np.array(colors, np.float32).T

    def sample_texture(u: FloatArray, v: FloatArray) -> FloatArray:
        stripe_index = ((u if vertical else v) // width).astype(np.intp)
        return palette[:, stripe_index % len(colors)] * sample_grain(u, v)

    return sample_texture


def blobs(*colors: Rgb, size: float, offset: float = 0.0) -> Texture:
    """Return a texture of smooth random patches.

    Parameters
    ----------
    *colors
        The RGB colors to interpolate between.
    size
        Approximate width of one patch, in meters.
    offset
        Horizontal translation of the pattern, in units of `size`.
    """
    palette = np.array(colors, np.float32).T
    color_stops = np.linspace(-0.6, 0.6, len(colors))

    def sample_texture(u: FloatArray, v: FloatArray) -> FloatArray:
        noise = sample_noise_2d(u / size + offset, v / size)
        color: FloatArray = np.stack([np.interp(noise, color_stops, values) for values in palette])
        return color * sample_grain(u, v)

    return sample_texture


def _scale_color(color: Rgb, brightness: FloatArray) -> FloatArray:
    return np.array(color, np.float32)[:, None] * brightness

"""Hash-based value noise and small scalar functions for the shaders."""

import math

from numba.extending import register_jitable


@register_jitable
def clamp(value, low, high):
    return min(max(value, low), high)


@register_jitable
def mix(start, end, fraction):
    return start + fraction * (end - start)


@register_jitable
def mix_colors(start, end, fraction):
    red, green = mix(start[0], end[0], fraction), mix(start[1], end[1], fraction)
    return red, green, mix(start[2], end[2], fraction)


@register_jitable
def scale_color(color, factor):
    return color[0] * factor, color[1] * factor, color[2] * factor


@register_jitable
def soften_step(value):
    """Go from 0 at -0.5 to 1 at 0.5."""
    return clamp(value + 0.5, 0.0, 1.0)


@register_jitable
def hash_lattice(x, y, z):
    """Return a number in 0..1 that depends only on three integers."""
    bits = (x * 73856093 + y * 19349663 + z * 83492791) & 0x7FFFFFFF
    bits = ((bits ^ (bits >> 15)) * 739982445) & 0x7FFFFFFF
    bits = ((bits ^ (bits >> 13)) * 695872825) & 0x7FFFFFFF
    return (bits >> 7) * (1.0 / 2**24)


@register_jitable
def _split_coordinate(value):
    whole = math.floor(value)
    fraction = value - whole
    return int(whole), fraction * fraction * (3.0 - 2.0 * fraction)


@register_jitable
def sample_noise_2d(x, y, layer):
    """Return smooth noise in -0.5..0.5, with features about 1 wide."""
    column, fraction_x = _split_coordinate(x)
    row, fraction_y = _split_coordinate(y)
    top = mix(hash_lattice(column, row, layer), hash_lattice(column + 1, row, layer), fraction_x)
    row += 1
    bottom = mix(hash_lattice(column, row, layer), hash_lattice(column + 1, row, layer), fraction_x)
    return mix(top, bottom, fraction_y) - 0.5


@register_jitable
def sample_noise_3d(x, y, z):
    layer, fraction = _split_coordinate(z)
    return mix(sample_noise_2d(x, y, layer), sample_noise_2d(x, y, layer + 1), fraction)


@register_jitable
def sample_fractal(x, y, layer):
    """Return three octaves of noise, rotated against each other to hide the lattice."""
    total, amplitude = 0.0, 0.8
    for octave in range(3):
        total += amplitude * sample_noise_2d(x, y, layer + 17 * octave)
        x, y, amplitude = 1.9 * x + 1.1 * y, 1.9 * y - 1.1 * x, 0.6 * amplitude
    return total

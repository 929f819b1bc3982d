"""The backdrop and its dynamic layers, as functions of a position in the image."""

import math

from numba.extending import register_jitable

from training.synthetic.noise import (
    clamp,
    hash_lattice,
    mix_colors,
    sample_fractal,
    sample_noise_2d,
    sample_noise_3d,
    scale_color,
    soften_step,
)


@register_jitable
def paint_backdrop(shapes, seed, x, y):
    color = 0.0, 0.0, 0.0
    for index in range(len(shapes)):
        shape = shapes[index]
        along = (x - shape.x) * shape.cos + (y - shape.y) * shape.sin
        across = (y - shape.y) * shape.cos - (x - shape.x) * shape.sin
        inside = min(shape.half_width - abs(along), shape.half_height - abs(across))
        if inside < -shape.softness:
            continue
        grain_x, grain_y = (
            along / (3.0 * shape.grain * shape.anisotropy),
            across / shape.grain / 3.0,
        )
        texture = sample_fractal(grain_x, grain_y, seed + index)
        if shape.is_round > 0:
            radius = math.hypot(along / shape.half_width, across / shape.half_height)
            inside = (0.85 - radius + 0.3 * texture) * min(shape.half_width, shape.half_height)
        stripe = soften_step(2.0 * math.sin(6.283 * across / shape.stripe_period) - 1.2)
        brightness = 1.0 + 2.0 * shape.roughness * texture + shape.stripe_contrast * stripe
        brightness += shape.slope * along / shape.half_width
        red, green, blue = scale_color(shape.color, max(brightness, 0.05))
        tint = 0.6 * shape.roughness * sample_noise_2d(grain_x, grain_y, seed + index + 500)
        layer = red * (1.0 + tint), green, blue * (1.0 - tint)
        color = mix_colors(color, layer, soften_step(inside / shape.softness))
    return color


@register_jitable
def compute_wind(stage, moment, x, y):
    """Return the displacement of foliage, in pixels."""
    phase, x, y = moment.time * stage.wind_rate, x / stage.gust_size, y / stage.gust_size
    flutter = 0.5 * sample_noise_3d(5.0 * x, 5.0 * y, 3.0 * phase + 90.0)
    dx = 2.5 * sample_noise_3d(x, y, phase + stage.seed) + flutter
    dy = 1.3 * sample_noise_3d(x + 40.0, y, phase + stage.seed) + flutter
    return moment.wind * dx, moment.wind * dy


@register_jitable
def paint_foliage(stage, x, y):
    """Return the color and opacity at a position that the wind has displaced."""
    seed, size = int(stage.seed), 2.0 * stage.leaf_size
    crown = sample_fractal(x / stage.foliage_size, y / stage.foliage_size, seed + 3)
    density = stage.leaf_density * soften_step(6.0 * (crown + stage.foliage - 0.55))
    leaves = sample_fractal(x / size, y / size, seed + 4)
    opacity = soften_step(10.0 * (leaves + 1.3 * density - 0.7)) * min(8.0 * density, 1.0)
    shading = math.exp(2.0 * stage.leaf_contrast * sample_fractal(x / size, y / size, seed + 5))
    return scale_color(stage.leaf_color, shading), opacity


@register_jitable
def compute_ripple(stage, moment, x, y):
    """Return the height of the water, in about -0.5..0.5. Waves grow toward the camera."""
    depth_scale = 0.6 + 0.006 * (y - stage.water_top)
    phase = moment.time * stage.wave_rate
    column = (x - 128.0) / (stage.wave_width * depth_scale) + 0.3 * phase
    row = math.log(max(depth_scale, 0.1)) / (0.006 * stage.wave_height) + 0.2 * phase
    swell = sample_noise_3d(0.25 * column, 0.3 * row, 0.4 * phase + 50.0)
    return 0.8 * sample_noise_3d(column, row, phase) + 0.5 * swell


@register_jitable
def compute_fountain_opacity(stage, moment, x, y):
    jet = math.floor(x / stage.fountain_spacing)
    seed, time = int(stage.seed), moment.time
    center = (jet + 0.3 + 0.4 * hash_lattice(int(jet), 0, seed)) * stage.fountain_spacing
    length = stage.fountain_bottom - stage.fountain_top
    top = stage.fountain_top + 0.4 * length * sample_noise_2d(1.5 * time, 3.0 * jet, seed)
    descent = (y - top) / length
    if descent < -0.1 or y > stage.fountain_bottom + 6.0:
        return 0.0
    center += 14.0 * (1.0 - descent) * sample_noise_3d(jet, descent, 0.7 * time)
    spread = stage.fountain_spacing * (0.02 + 0.12 * hash_lattice(int(jet), 1, seed))
    offset = (x - center) / (spread * (0.6 + abs(descent)))
    spray = sample_noise_3d(x / 1.6, y / 6.0 - 9.0 * time, 7.0 * time)
    spray += sample_noise_3d(x / 5.0, y / 14.0 - 4.0 * time, 3.0 * time)
    profile = math.exp(-offset * offset) * soften_step(10.0 * descent)
    # Gusts blow sheets of mist away from the jet.
    gust = sample_noise_2d(0.35 * time, 5.0 * jet, seed + 1)
    drift = offset / 2.5 - 4.0 * gust
    mist = clamp(5.0 * abs(gust) - 0.5, 0.0, 1.0) * math.exp(
        -drift * drift - 6.0 * (descent - 0.55) ** 2
    )
    opacity = profile * (0.55 + 1.3 * spray) + mist * (0.35 + 0.35 * spray)
    return clamp(stage.fountain * opacity, 0.0, 0.95)


@register_jitable
def compute_precipitation_opacity(stage, frame_index, x, y):
    """Rain or snow: at most one flake in each cell of three grids of increasing size."""
    opacity, radius, density = 0.0, float(stage.flake_size), float(stage.precipitation)
    for layer in range(3):
        key = 9 * frame_index + 3 * layer
        grid_x = (x + 0.25 * y) / (8.0 * radius) + hash_lattice(key, 0, 0)
        grid_y = y / (8.0 * radius * stage.flake_length) + hash_lattice(key, 1, 0)
        column, row = int(grid_x + 1000.0) - 1000, int(grid_y + 1000.0) - 1000
        if hash_lattice(column, row, key) < density:
            dx = grid_x - column - 0.2 - 0.6 * hash_lattice(column, row, key + 1)
            dy = grid_y - row - 0.2 - 0.6 * hash_lattice(column, row, key + 2)
            opacity += math.exp(-64.0 * (dx * dx + dy * dy)) / (1.0 + 0.6 * layer)
        radius, density = 1.8 * radius, 0.4 * density
    return min(stage.flake_opacity * opacity, 1.0)


@register_jitable
def paint_screen(stage, moment, x, y, behind):
    """Draw a display that pans and cuts, or a burned-in clock, over the color `behind`."""
    x, y = x - stage.screen_x, y - stage.screen_y
    if not (0.0 <= x < stage.screen_width and 0.0 <= y < stage.screen_height):
        return behind
    if stage.screen_is_text > 0:
        glyph_x = x / (0.7 * stage.screen_height)
        digit = int(moment.time / 4.0 ** math.floor(glyph_x))
        stroke = hash_lattice(int(4.0 * glyph_x), int(5.0 * y / stage.screen_height), digit)
        return (240.0, 240.0, 240.0) if stroke < 0.5 and glyph_x % 1.0 < 0.75 else behind
    cut = 5 * int(moment.time / stage.screen_period) + int(stage.seed)
    x = (x + 40.0 * (hash_lattice(cut, 0, 0) - 0.5) * moment.time) / stage.screen_grain
    y /= stage.screen_grain
    luma = 30.0 + 120.0 * hash_lattice(cut, 1, 0)
    luma += 100.0 * soften_step(6.0 * sample_fractal(x, y, cut))
    red, blue = (
        sample_noise_2d(0.4 * x, 0.4 * y, cut + 1),
        sample_noise_2d(0.4 * x, 0.4 * y, cut + 2),
    )
    return luma * (1.0 + red), luma, luma * (1.0 + blue)


@register_jitable
def compute_sunlight(stage, moment, x, y):
    """Return the fraction of direct light that the clouds let through."""
    if stage.cloud == 0:
        return float(moment.sun)
    drift = moment.time * stage.cloud_speed
    cloud = sample_noise_3d(x / stage.cloud_size + drift, y / stage.cloud_size, drift + stage.seed)
    return moment.sun * (1.0 - stage.cloud * soften_step(3.0 * cloud))


@register_jitable
def compute_lamp_light(stage, moment, x, y):
    if moment.lamp == 0:
        return 0.0
    radius = math.hypot(
        (x - stage.lamp_x) / stage.lamp_width, (y - stage.lamp_y) / stage.lamp_height
    )
    return moment.lamp * math.exp(-(min(radius, 4.0) ** (2.0 * stage.lamp_sharpness)))

"""Noise-free frames of a scene. One shader serves the CPU and CUDA."""

import math
from functools import cache

import numba
import torch
from numba.extending import register_jitable

from training.synthetic.effects import (
    compute_fountain_opacity,
    compute_lamp_light,
    compute_precipitation_opacity,
    compute_ripple,
    compute_sunlight,
    compute_wind,
    paint_backdrop,
    paint_foliage,
    paint_screen,
)
from training.synthetic.noise import (
    clamp,
    mix,
    mix_colors,
    sample_fractal,
    sample_noise_3d,
    scale_color,
    soften_step,
)
from training.synthetic.ray_casting import (
    NO_HIT,
    advance_ray,
    dot,
    intersect_actors,
    intersect_backdrop,
    make_camera_ray,
    shade_actor,
    transform_to_actor,
)

CHANNELS = "red", "green", "blue", "depth", "foreground", "shadow", "illumination"
_MARGIN = 32
"""Pixels of backdrop beyond the frame, for a camera that moves."""
_SUBSAMPLES = (-0.375, -0.125), (0.375, 0.125), (0.125, -0.375), (-0.125, 0.375)
_NIGHT_ALBEDO = 0.3


@register_jitable
def _sample_backdrop(backdrop, x, y):
    x = clamp(x + _MARGIN, 0.0, backdrop.shape[3] - 1.001)
    y = clamp(y + _MARGIN, 0.0, backdrop.shape[2] - 1.001)
    column, row = int(x), int(y)
    top, bottom = backdrop[0, :, row], backdrop[0, :, row + 1]
    return mix_colors(
        mix_colors(top[:, column], top[:, column + 1], x - column),
        mix_colors(bottom[:, column], bottom[:, column + 1], x - column),
        y - row,
    )


@register_jitable
def _compute_actor_light(stage, cast, origin, direction, point):
    """Return what actors do to the light at `point`: a factor, headlight beams and their bloom."""
    factor, beam, bloom = 1.0, 0.0, 0.0
    for index in range(len(cast[0])):
        actor, pose = cast[0][index], cast[2][index]
        if pose.visible == 0 or actor.is_foreground == 0:
            continue
        forward, up, side = transform_to_actor(pose, point)
        spread = (forward / (actor.length + 0.1)) ** 2 + (side * side + up * up) / (
            0.1 + 0.5 * min(actor.length, 2.0)
        )
        if spread < 60.0:
            factor *= 1.0 - stage.contact_shadow * math.exp(-spread)
            factor *= 1.0 + stage.glow * math.exp(-0.08 * spread)
        if actor.headlights > 0:
            ahead = (forward - actor.length) / stage.beam_length
            if 0.0 < ahead < 4.0:
                offset = (side * side + up * up) / (0.9 + 1.5 * ahead) ** 2
                beam += stage.beam * min(6.0 * ahead, 1.0) * math.exp(-offset - 1.5 * ahead)
            for lamp_side in (-0.6, 0.6):
                lamp = (
                    pose.x + actor.length * pose.cos - lamp_side * pose.sin - origin[0],
                    0.68 - origin[1],
                    pose.z + actor.length * pose.sin + lamp_side * pose.cos - origin[2],
                )
                miss = dot(lamp, lamp) - dot(lamp, direction) ** 2 / dot(direction, direction)
                facing = soften_step(-2.0 * (direction[0] * pose.cos + direction[2] * pose.sin))
                bloom += facing / (1.0 + miss / (0.4 * stage.bloom**2)) ** 1.5
    return factor, beam, bloom


@register_jitable
def _trace_sample(stage, cast, x, y, sample_index, surface, sunlight, ripple):
    """Return the color, depth, foreground flag and moving shadow of one ray.

    `surface` is the backdrop's color in full sun.
    """
    offset_x, offset_y = _SUBSAMPLES[sample_index]
    shutter_phase = offset_x
    origin, direction = make_camera_ray(stage, x + offset_x, y + offset_y)
    limit = intersect_backdrop(stage, origin, direction)
    depth, actor, part, hit = intersect_actors(cast, origin, direction, limit, shutter_phase)
    point = advance_ray(origin, direction, depth - 0.03)
    sun, softness = stage.sun_direction, 2.5 * stage.shadow_softness
    to_sun = sun[0] + softness * offset_x, float(sun[1]), sun[2] + softness * offset_y
    occluder = intersect_actors(cast, point, to_sun, NO_HIT, shutter_phase)[1]
    shadow = 0.0
    if occluder >= 0:
        shadow = sunlight * stage.sun_fraction[1] * cast[0][occluder].is_foreground
        sunlight = 0.0
    if actor >= 0:
        color = shade_actor(stage, cast, actor, part, hit, sunlight)
        is_foreground = float(cast[0][actor].is_foreground)
        return color, depth, is_foreground, shadow * (1.0 - is_foreground)
    fraction, shade = stage.sun_fraction, 1.0 - sunlight
    color = (
        surface[0] * (1.0 - shade * fraction[0]),
        surface[1] * (1.0 - shade * fraction[1]),
        surface[2] * (1.0 - shade * fraction[2]),
    )
    if stage.reflection > 0 and direction[1] < 0.0 and point[1] < 0.05:
        mirrored = direction[0] + 0.15 * offset_x, 0.5 * ripple - direction[1], direction[2]
        distance, actor, part, hit = intersect_actors(cast, point, mirrored, NO_HIT, shutter_phase)
        if actor >= 0:
            reflected = shade_actor(stage, cast, actor, part, hit, sunlight)
            color = mix_colors(color, reflected, stage.reflection / (1.0 + 0.25 * distance))
    return color, depth, 0.0, shadow


@register_jitable
def shade_backdrop(arguments, output, _, row, column):
    stages, shapes = arguments
    color = paint_backdrop(shapes, int(stages[0].seed), column - _MARGIN, row - _MARGIN)
    output[0, 0, row, column], output[0, 1, row, column], output[0, 2, row, column] = color


@register_jitable
def shade_frame(arguments, output, frame_index, row, column):
    stages, backdrop, moments, actors, parts, poses = arguments
    stage, moment, cast = stages[0], moments[frame_index], (actors, parts, poses[frame_index])
    center_x, center_y = 0.5 * output.shape[3], 0.5 * output.shape[2]
    x = column + moment.shift_x + moment.roll * (row - center_y)
    y = row + moment.shift_y - moment.roll * (column - center_x)
    if stage.turbulence > 0:
        x += stage.turbulence * sample_noise_3d(x / 12.0, y / 12.0, 6.0 * moment.time)
        y += stage.turbulence * sample_noise_3d(x / 12.0, y / 12.0, 6.0 * moment.time + 70.0)

    surface = _sample_backdrop(backdrop, x, y)
    ripple = 0.0
    if stage.water > 0 and y > stage.water_top:
        ripple = compute_ripple(stage, moment, x, y)
        crest = stage.water * soften_step(stage.wave_sharpness * (ripple - 0.05))
        water = _sample_backdrop(backdrop, x + 12.0 * ripple, y + 25.0 * ripple)
        water = mix_colors(water, _sample_backdrop(backdrop, center_x, 2.0 * center_y), 0.7)
        surface = mix_colors(water, stage.wave_color, crest)
    wind_x, wind_y = 0.0, 0.0
    if stage.foliage > 0 or stage.dapple * stage.static_shade > 0:
        wind_x, wind_y = compute_wind(stage, moment, x, y)
    leaf, leaf_opacity = surface, 0.0
    if stage.foliage > 0:
        leaf, leaf_opacity = paint_foliage(stage, x + wind_x, y + wind_y)
        surface = mix_colors(surface, leaf, leaf_opacity)
    sunlight = compute_sunlight(stage, moment, x, y)
    if stage.static_shade > 0:
        shade_x = (x + 0.5 * stage.dapple * wind_x) / stage.shade_size
        shade_y = (y + 0.5 * stage.dapple * wind_y) / stage.shade_size
        pattern = sample_fractal(shade_x, 2.0 * shade_y, int(stage.seed) + 9)
        sunlight *= soften_step(14.0 * (pattern + 0.12))
    if moment.screen > 0:
        surface = paint_screen(stage, moment, x, y, surface)
    origin, direction = make_camera_ray(stage, x - center_x, y - center_y)
    point = advance_ray(origin, direction, intersect_backdrop(stage, origin, direction))
    factor, beam, bloom = _compute_actor_light(stage, cast, origin, direction, point)
    surface = scale_color(surface, factor * (1.0 + beam))
    surface = mix_colors(surface, (700.0, 700.0, 720.0), min(0.5 * stage.reflection * beam, 1.0))

    color, depth, foreground, shadow = (0.0, 0.0, 0.0), 0.0, 0.0, 0.0
    for index in range(4):
        sample_color, depth, sample_foreground, sample_shadow = _trace_sample(
            stage, cast, x - center_x, y - center_y, index, surface, sunlight, ripple
        )
        color = mix_colors(color, sample_color, 1.0 / (index + 1))
        foreground = mix(foreground, sample_foreground, 1.0 / (index + 1))
        shadow = mix(shadow, sample_shadow, 1.0 / (index + 1))
        if index == 1 and foreground + shadow == 0.0:
            break
    shadow += (1.0 - foreground) * max(1.0 - factor, 0.0)
    if stage.foliage_in_front > 0:
        color = mix_colors(color, leaf, leaf_opacity * foreground)
        foreground *= 1.0 - leaf_opacity
    if leaf_opacity > 0.5 and foreground < 0.5:
        depth *= 0.8

    spray = 0.0
    if stage.fountain > 0:
        spray = compute_fountain_opacity(stage, moment, x, y)
        foreground *= soften_step(4.0 * (0.8 - spray))
    if stage.precipitation > 0:
        spray = max(spray, compute_precipitation_opacity(stage, frame_index, x, y))
    color = mix_colors(color, (240.0, 243.0, 248.0), spray)
    lamp, lamp_color = compute_lamp_light(stage, moment, x, y), stage.lamp_color
    ambient = math.exp(moment.gradient * (x / center_x - 1.3))
    exposure = ambient * (_NIGHT_ALBEDO if stage.beam > 0 else 1.0)
    pixel = output[frame_index, :, row, column]
    pixel[0] = color[0] * exposure * (1.0 + lamp * lamp_color[0]) + 255.0 * bloom
    pixel[1] = color[1] * exposure * (1.0 + lamp * lamp_color[1]) + 250.0 * bloom
    pixel[2] = color[2] * exposure * (1.0 + lamp * lamp_color[2]) + 235.0 * bloom
    pixel[3], pixel[4], pixel[5] = depth, foreground, shadow
    cloud_factor = mix(1.0, compute_sunlight(stage, moment, x, y), stage.sun_fraction[1])
    pixel[6] = ambient * (1.0 + lamp * lamp_color[1]) * cloud_factor


@cache
def _compile_for_cpu(shader):
    @numba.njit(fastmath=True, error_model="numpy")
    def run_shader(arguments, output):
        for frame_index in range(output.shape[0]):
            for row in range(output.shape[2]):
                for column in range(output.shape[3]):
                    shader(arguments, output, frame_index, row, column)

    return lambda arguments, output: run_shader(arguments, output.numpy())


@cache
def _compile_for_cuda(shader):
    from numba import cuda

    @cuda.jit(fastmath=True)
    def run_shader(arguments, output):
        column, row, frame_index = cuda.grid(3)
        if column < output.shape[3] and row < output.shape[2]:
            shader(arguments, output, frame_index, row, column)

    def launch(arguments, output):
        frame_count, _, height, width = output.shape
        on_device = tuple(
            array if cuda.is_cuda_array(array) else cuda.to_device(array) for array in arguments
        )
        grid = math.ceil(width / 16), math.ceil(height / 8), frame_count
        run_shader[grid, (16, 8, 1)](on_device, cuda.as_cuda_array(output))

    return launch


def render_scene(scene, height, width, device):
    """Return a tensor indexed by frame, `CHANNELS`, row and column. Color is not yet clipped."""
    backdrop = torch.empty(1, 3, height + 2 * _MARGIN, width + 2 * _MARGIN, device=device)
    frames = torch.empty(len(scene.moments), len(CHANNELS), height, width, device=device)
    if frames.is_cuda:
        from numba import cuda

        compile_shader, backdrop_array = _compile_for_cuda, cuda.as_cuda_array(backdrop)
    else:
        compile_shader, backdrop_array = _compile_for_cpu, backdrop.numpy()
    compile_shader(shade_backdrop)((scene.stage, scene.shapes), backdrop)
    cast = scene.actors, scene.parts, scene.poses
    compile_shader(shade_frame)((scene.stage, backdrop_array, scene.moments, *cast), frames)
    return frames

"""A random scene: a camera, a backdrop, actors, dynamic backgrounds, illumination and events."""

import math
from typing import NamedTuple

import numpy as np

from training.synthetic import actors
from training.synthetic.sampling import Sampler


def _make_dtype(scalars, colors=""):
    fields = [(name, "f4") for name in scalars.split()]
    return np.dtype(fields + [(name, "f4", 3) for name in colors.split()])


SHAPE = _make_dtype(
    "x y cos sin half_width half_height is_round softness slope"
    " roughness grain anisotropy stripe_period stripe_contrast",
    "color",
)
"""One layer of the backdrop's dead-leaves texture, in pixels."""
STAGE = _make_dtype(
    "seed focal_length camera_y camera_z cos_pitch sin_pitch wall_z"
    " shadow_softness contact_shadow reflection glow static_shade shade_size dapple"
    " cloud cloud_size cloud_speed turbulence"
    " foliage foliage_size leaf_size leaf_density leaf_contrast foliage_in_front"
    " wind_rate gust_size"
    " water water_top wave_width wave_height wave_rate wave_sharpness"
    " fountain fountain_spacing fountain_top fountain_bottom"
    " precipitation flake_size flake_length flake_opacity"
    " screen_x screen_y screen_width screen_height screen_period screen_grain screen_is_text"
    " lamp_x lamp_y lamp_width lamp_height lamp_sharpness beam beam_length bloom",
    "sun_direction sun_fraction leaf_color wave_color lamp_color",
)
"""What is constant during a clip. An effect whose first field is 0 is absent."""
MOMENT = _make_dtype("time shift_x shift_y roll wind sun lamp screen gradient")
"""What changes from frame to frame."""


class Scene(NamedTuple):
    seed: int
    stage: np.ndarray
    shapes: np.ndarray
    moments: np.ndarray
    actors: np.ndarray
    parts: np.ndarray
    poses: np.ndarray
    """Indexed by frame and actor."""
    is_night: bool
    is_primed: bool
    """Whether the first frame is known to hold no foreground, as after `Subtractor.prime`."""
    view_index: np.ndarray
    """0 in the frames that show the original view, and 1 where the camera is moved or covered."""
    is_covered: np.ndarray


def draw_times(rng, frame_count):
    """Many clips start at a low frame rate, so that their model is mature after few frames."""
    intervals = np.full(frame_count, rng.log_uniform(0.05, 0.16))
    if rng.flip(0.3):
        intervals[:] = rng.log_uniform(0.17, 0.7 if rng.flip(0.7) else 2.5)
    elif rng.flip(0.7):
        intervals[: rng.integers(frame_count // 4, frame_count // 2)] = rng.uniform(0.3, 1)
    return np.cumsum(intervals) - intervals[0]


def draw_shapes(rng, height, width):
    count = int(rng.log_uniform(4, 200)) if rng.flip(0.93) else rng.integers(1, 4)
    luma, contrast = rng.uniform(60, 200), rng.uniform(0.1, 0.65)
    saturation = rng.log_uniform(0.02, 0.25)
    palette = [
        rng.draw_color(min(luma * math.exp(contrast * rng.normal()), 255), saturation)
        for _ in range(12)
    ]
    shapes = np.zeros(count, SHAPE)
    size = width * np.geomspace(0.5, rng.log_uniform(0.006, 0.06), count)
    aspect = rng.log_uniform(0.5, 2, count) * np.where(rng.random(count) < 0.25, 6, 1)
    angle = rng.uniform(0, math.pi) * rng.flip(0.5) + rng.integers(2, size=count) * math.pi / 2
    angle += rng.normal(size=count) * rng.choice([0.02, 0.02, 0.3, 2], count)
    shapes["x"], shapes["y"] = rng.uniform(0, width, count), rng.uniform(0, height, count)
    # Clutter gathers in part of the view, and leaves a plain road, floor or wall.
    shapes["y"][count // 8 :] *= rng.choice([0.4, 0.6, 1])
    shapes["cos"], shapes["sin"] = np.cos(angle), np.sin(angle)
    shapes["half_width"], shapes["half_height"] = size * aspect, size / aspect
    shapes["half_width"][0] = shapes["half_height"][0] = 10 * width
    shapes["is_round"] = rng.random(count) < 0.25
    shapes["softness"] = np.where(rng.random(count) < 0.12, 0.5 * size, 1).clip(min=1)
    shapes["slope"] = 0.12 * rng.normal(size=count)
    shapes["roughness"] = rng.log_uniform(0.1, 1.5) * rng.log_uniform(0.02, 0.7, count)
    shapes["grain"] = rng.log_uniform(1, 7, count)
    shapes["anisotropy"] = np.where(rng.random(count) < 0.3, rng.log_uniform(1, 20, count), 1)
    shapes["stripe_period"] = rng.log_uniform(3, 40, count)
    shapes["stripe_contrast"] = (rng.random(count) < 0.15) * rng.uniform(-0.6, 0.6, count)
    shapes["color"] = rng.choice(palette, count) * rng.log_uniform(0.85, 1.15, (count, 1))
    if count < 4:
        shapes["roughness"] *= rng.flip(0.5)
        shapes["slope"] = 0
    return shapes


def place_camera(rng, stage, actor_size, width):
    """Aim at an actor that is `actor_size` pixels tall. Return the distance to it."""
    stage["focal_length"] = width * rng.log_uniform(0.8, 3)
    distance = stage["focal_length"] * 1.7 / actor_size
    pitch = math.radians(rng.uniform(2, 40) if rng.flip(0.8) else rng.uniform(40, 89))
    stage["cos_pitch"], stage["sin_pitch"] = math.cos(pitch), math.sin(pitch)
    stage["camera_y"] = rng.uniform(0.7, 1.2) + distance * math.sin(pitch)
    stage["camera_z"] = -distance * math.cos(pitch)
    stage["wall_z"] = 0.8 + distance * rng.log_uniform(0.15, 4)
    return distance


def draw_anchor(rng, stage, distance, height, width):
    """Return a ground position (x, z) at which an actor is in view."""
    right = rng.uniform(-0.45, 0.45) * width / stage["focal_length"]
    up = rng.uniform(-0.45, 0.4) * height / stage["focal_length"]
    descent = stage["sin_pitch"] - up * stage["cos_pitch"]
    along = (stage["camera_y"] - 0.8) / max(descent, 1e-3)
    along = np.clip(along, 0.6 * distance, rng.uniform(1, 2.2) * distance)
    z = stage["camera_z"] + along * (stage["cos_pitch"] + up * stage["sin_pitch"])
    return along * right, min(z, stage["wall_z"] - rng.uniform(0.3, 1))


def draw_lighting(rng, stage, moments, category, is_night, height, width):
    times = moments["time"]
    azimuth, elevation = rng.uniform(0, 2 * math.pi), math.radians(rng.uniform(14, 70))
    horizontal = math.cos(elevation) * np.array([math.cos(azimuth), math.sin(azimuth)])
    stage["sun_direction"] = horizontal[0], math.sin(elevation), horizontal[1]
    is_hard = rng.flip(0.65 if category == "vehicle" else 0.4) and not is_night
    strength = rng.uniform(0.4, 0.85) if is_hard else rng.uniform(0, 0.4) * rng.flip(0.85)
    tint = rng.normal(0.05, 0.06) * np.array([1, 0, -1.3]) + rng.normal(0, 0.015, 3)
    stage["sun_fraction"] = (strength * (1 + tint)).clip(0, 0.92)
    stage["shadow_softness"] = rng.log_uniform(0.005, 0.04) if is_hard else rng.uniform(0.03, 0.3)
    stage["contact_shadow"] = rng.draw_optional(0.7, 0.1, 0.7)
    stage["reflection"] = rng.draw_optional(0.25, 0.05, 0.4)
    stage["glow"] = rng.draw_optional(0.4, 0.03, 0.25) * rng.choice([-1, -1, 1])
    stage["static_shade"], stage["shade_size"] = rng.flip(0.3), rng.log_uniform(25, 250)
    stage["cloud"], stage["cloud_size"] = rng.draw_optional(0.3, 0.3, 1), rng.log_uniform(50, 500)
    stage["cloud_speed"] = rng.log_uniform(0.03, 0.6)
    stage["static_shade"] = stage["static_shade"] or (stage["cloud"] > 0 and rng.flip(0.4))
    moments["sun"] = 1 - rng.flip(0.15) * rng.uniform(0.3, 1) * rng.draw_step(times)
    moments["gradient"] = rng.draw_optional(0.12, 0.1, 0.8) * rng.draw_step(times)
    if rng.flip(0.2):
        stage["lamp_x"], stage["lamp_y"] = rng.uniform(0, width), rng.uniform(0, height)
        stage["lamp_width"] = rng.log_uniform(12, 120)
        stage["lamp_height"] = stage["lamp_width"] * rng.log_uniform(0.5, 1.5)
        stage["lamp_sharpness"] = rng.choice([1, 1, 2, 8])
        stage["lamp_color"] = rng.draw_color(100, 0.35) / 100 * rng.log_uniform(0.2, 1.4)
        step = rng.draw_step(times)
        blink = times / rng.log_uniform(0.4, 3) % 1 < 0.5 if rng.flip(0.35) else 1
        moments["lamp"] = (step if rng.flip(0.7) else 1 - step) * blink
    if is_night:
        stage["beam"], stage["beam_length"] = rng.log_uniform(0.3, 4), rng.uniform(3, 12)
        stage["bloom"] = rng.log_uniform(0.15, 0.9)
        stage["reflection"] = rng.draw_optional(0.7, 0.05, 0.5)


def draw_dynamic_background(rng, stage, moments, has_water, height, width):
    times = moments["time"]
    moments["wind"] = rng.log_uniform(0.4, 12) * np.exp(0.45 * rng.draw_process(times, 4))
    if rng.flip(0.15):
        moments["wind"] *= rng.draw_step(times)
    stage["wind_rate"], stage["gust_size"] = rng.log_uniform(0.5, 5), rng.log_uniform(12, 150)
    stage["dapple"] = rng.flip(0.3)
    stage["turbulence"] = rng.draw_optional(0.06, 0.4, 3)
    if rng.flip(0.3):
        stage["foliage"], stage["foliage_size"] = rng.uniform(0.3, 0.65), rng.log_uniform(40, 200)
        stage["leaf_size"], stage["leaf_density"] = rng.log_uniform(1.5, 9), rng.uniform(0.35, 0.8)
        stage["leaf_contrast"], stage["foliage_in_front"] = rng.uniform(0.3, 1.6), rng.flip(0.2)
        green = np.array([0.9, 1.1, 0.6]) ** rng.uniform(0, 1.3)
        stage["leaf_color"] = rng.draw_color(rng.uniform(25, 150), 0.1) * green
    if has_water:
        stage["water"] = rng.log_uniform(0.12, 1)
        stage["water_top"] = rng.uniform(-0.3, 0.7) * height
        stage["wave_height"] = rng.log_uniform(1, 5)
        stage["wave_width"] = stage["wave_height"] * rng.log_uniform(1.5, 10)
        stage["wave_rate"], stage["wave_sharpness"] = rng.log_uniform(0.7, 9), rng.uniform(2, 8)
        stage["wave_color"] = rng.draw_color(rng.choice([40, 200, 240]), 0.1)
    if rng.flip(0.13):
        stage["fountain"], stage["fountain_spacing"] = rng.uniform(0.5, 1.6), rng.uniform(14, 60)
        stage["fountain_top"] = rng.uniform(0, 0.5) * height
        stage["fountain_bottom"] = stage["fountain_top"] + rng.uniform(0.2, 0.6) * height
    if rng.flip(0.1):
        stage["precipitation"] = rng.log_uniform(0.02, 0.7)
        stage["flake_size"] = rng.log_uniform(0.5, 2.2)
        stage["flake_length"] = rng.choice([1, 1.5, 3, 8])
        stage["flake_opacity"] = rng.uniform(0.15, 0.9)
    if rng.flip(0.12):
        is_text = stage["screen_is_text"] = rng.flip(0.4)
        stage["screen_x"], stage["screen_y"] = rng.uniform(0, 0.8, 2) * (width, height)
        stage["screen_width"] = rng.uniform(15, 100)
        stage["screen_height"] = rng.uniform(6, 14) if is_text else 0.65 * stage["screen_width"]
        stage["screen_period"], stage["screen_grain"] = rng.log_uniform(0.2, 3), rng.uniform(4, 40)
        moments["screen"] = 1 if rng.flip(0.8) else rng.draw_step(times) > 0.5


def draw_camera_motion(rng, moments):
    """Fill in shake and displacement. Return `view_index` and `is_covered`."""
    times, frame_count = moments["time"], len(moments)
    shake = rng.draw_optional(0.38, 0.25, 7) * np.exp(0.4 * rng.draw_process(times, 3))
    time_constant = rng.log_uniform(0.03, 1.5)
    for field, scale in ("shift_x", rng.uniform(0.3, 1)), ("shift_y", 1), ("roll", 0.002):
        moments[field] = scale * shake * rng.draw_process(times, time_constant)
    view_index, is_covered = np.zeros(frame_count, int), np.zeros(frame_count, bool)
    start, end = np.sort(rng.choice(np.arange(1, frame_count), 2, replace=False))
    if rng.flip(0.09):
        is_moved = rng.flip(0.55) and shake.max() < 1
        length = rng.log_uniform(4, 45) if is_moved else rng.uniform(0.5, 2.5)
        angle = rng.uniform(0, 2 * math.pi)
        moments["shift_x"][start:] += length * math.cos(angle)
        moments["shift_y"][start:] += length * math.sin(angle)
        view_index[start:] = is_moved
    elif rng.flip(0.02):
        start *= rng.flip(0.6)
        is_covered[start : end if rng.flip(0.8) else start + 1] = True
        view_index[is_covered] = 1
    return view_index, is_covered


def draw_cast(rng, stage, times, category, is_night, palette, distance, size):
    """Return the actors, their parts and their poses. The static ones are background."""
    view_width = distance * size[1] / stage["focal_length"]
    max_count = np.clip(1.5 * view_width, 2, 18)
    moving_count = int(rng.log_uniform(1.4, max_count + 1)) * rng.flip(0.94)
    road = rng.uniform(0, math.pi) if rng.flip(0.6) else rng.normal(0, 0.15)
    disorder = 0.03 if category == "vehicle" else rng.choice([0.2, 2])
    pace, sparsity = rng.random(), rng.log_uniform(1.1, 4)
    stop_probability = rng.choice([0, 0.2, 0.7] if category == "vehicle" else [0.2, 0.7, 0.95])
    shutter = rng.draw_optional(0.6, 0.004, 0.035)
    if rng.flip(0.1):
        moving_count, sparsity, stop_probability = int(min(2.5 * max_count, 24)), 1.0, 0.1
    cast = []
    for index in range(max(moving_count + rng.integers(0, 6), 1)):
        is_moving = index < moving_count
        own_category = category
        if rng.flip(0.2 if is_moving else 0.7):
            own_category = rng.choice(["prop", "prop", "person" if is_moving else "prop"])
        actor, parts = actors.build_actor(rng, own_category, is_night and is_moving, palette)
        anchor = draw_anchor(rng, stage, distance, *size)
        if is_moving:
            slowest, fastest = actors.SPEEDS[own_category]
            poses = actors.plan_trajectory(
                rng,
                times,
                anchor=anchor,
                heading=road + math.pi * rng.flip(0.4) + disorder * rng.normal(),
                speed=slowest * (fastest / slowest) ** np.clip(rng.normal(pace, 0.15), 0, 1),
                loop_length=(view_width + 2 * actor[2]) * sparsity,
                stop_probability=stop_probability,
                shutter=shutter,
            )
        else:
            actor, poses = (actor[0], 0, *actor[2:]), actors.place_static(rng, len(times), anchor)
            # A static object that fills the view would hide the scene.
            poses["visible"] = actor[2] < 0.3 * view_width
        cast.append((actor, parts, poses))
    records, parts, poses = zip(*cast, strict=True)
    return np.array(list(records), actors.ACTOR), np.stack(parts), np.stack(poses, axis=1)


def draw_scene(seed, frame_count, height, width):
    rng = Sampler(seed)
    stages, moments = np.zeros(1, STAGE), np.zeros(frame_count, MOMENT)
    stage = stages[0]
    stage["seed"] = rng.integers(1000)
    times = moments["time"] = draw_times(rng, frame_count)
    category = rng.choice(list(actors.BUILDERS), p=[0.42, 0.34, 0.08, 0.05, 0.08, 0.03])
    is_night = rng.flip(0.27 if category == "vehicle" else 0.02)
    largest = 0.55 if category in ("vehicle", "boat") else 2.0
    smallest = 5 if category == "vehicle" else 9
    actor_size = smallest * (largest * height / smallest) ** rng.beta(1.5, 1.5)
    if category in ("prop", "animal", "blob") and rng.flip(0.2):
        actor_size = rng.uniform(1.8, 7)
    elif category != "vehicle" and rng.flip(0.2):
        actor_size = rng.uniform(0.6, 1.8) * height
    distance = place_camera(rng, stage, actor_size, width)
    shapes = draw_shapes(rng, height, width)
    draw_lighting(rng, stage, moments, category, is_night, height, width)
    if category == "blob" and rng.flip(0.7):
        stage["sun_fraction"] = stage["contact_shadow"] = stage["reflection"] = stage["glow"] = 0
    has_water = rng.flip(0.9 if category == "boat" else 0.08)
    draw_dynamic_background(rng, stage, moments, has_water, height, width)
    view_index, is_covered = draw_camera_motion(rng, moments)
    cast, parts, poses = draw_cast(
        rng, stage, times, category, is_night, shapes["color"][:4], distance, (height, width)
    )
    is_primed = rng.flip(0.08)
    if is_primed or rng.flip(0.35):
        empty_count = 1 if is_primed else int(rng.log_uniform(1, frame_count / 2))
        poses["visible"][:empty_count, cast["is_foreground"] > 0] = 0
    return Scene(
        seed,
        stages,
        shapes,
        moments,
        cast,
        parts,
        poses,
        is_night,
        is_primed,
        view_index,
        is_covered,
    )

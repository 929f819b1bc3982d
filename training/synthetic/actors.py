"""People, vehicles, animals and props, each a few convex parts that follow a trajectory.

Lengths are in meters. In an actor's own coordinates x points forward and y points up.
"""

import math

import numpy as np

MAX_PARTS = 12
ELLIPSOID, ROUNDED, BOX = 1.0, 1.3, 1.8
"""A part is a unit cube intersected with a sphere of one of these radii, and then scaled."""

PART = np.dtype(
    [
        ("center", "f4", 3),
        ("half_size", "f4", 3),
        ("radius", "f4"),
        ("swing", "f4"),  # The amplitude of a limb's shear during a stride.
        ("color", "f4", 3),
        ("pattern_color", "f4", 3),
        ("pattern_frequency", "f4"),
        ("pattern_sharpness", "f4"),
        ("stripes", "f4"),
        ("roughness", "f4"),
        ("emission", "f4"),
        (
            "patchwork",
            "f4",
        ),  # The contrast of blocks of random brightness, as of prints and pockets.
    ]
)
ACTOR = np.dtype(
    [
        ("part_count", "i4"),
        ("is_foreground", "i4"),
        ("bounding_radius", "f4"),
        ("height", "f4"),
        ("length", "f4"),
        ("shading", "f4"),
        ("headlights", "f4"),
    ]
)
POSE = np.dtype(
    [(name, "f4") for name in ("x", "y", "z", "cos", "sin", "stride", "lean", "blur", "visible")]
)


def draw_material(rng, luma=None, saturation=0.25, patterned=0.4):
    luma = rng.choice([rng.log_uniform(10, 90), rng.uniform(30, 250)]) if luma is None else luma
    color = rng.draw_color(luma, saturation)
    is_patterned = rng.flip(patterned)
    return (
        color,
        rng.draw_color(luma * rng.log_uniform(0.3, 3), saturation) if is_patterned else color,
        rng.log_uniform(1.5, 40),
        rng.log_uniform(2, 30),
        rng.flip(0.3),
        rng.log_uniform(0.05, 0.9),
        0.0,
        rng.draw_optional(0.55, 0.3, 2),
    )


def build_person(rng, _):
    girth, swing = rng.uniform(0.85, 1.45), rng.uniform(0.2, 0.5)
    shirt, trousers = draw_material(rng), draw_material(rng, rng.log_uniform(10, 160), 0.15, 0.1)
    skin_color = np.array([1.25, 0.93, 0.78]) * rng.uniform(50, 190)
    skin = (skin_color, skin_color, 9, 1, 0, 0.3, 0, 0.3)
    hair = draw_material(rng, rng.log_uniform(10, 110), 0.1, 0)
    torso_height = rng.choice([0.34, 0.34, 0.45])
    parts = [
        ((0.01, 1.58, 0), (0.1, 0.13, 0.085), ELLIPSOID, 0, *skin),
        ((-0.025, 1.63, 0), (0.105, 0.105, 0.095), ELLIPSOID, 0, *hair),
        ((0, 1.48 - torso_height, 0), (0.13 * girth, torso_height, 0.19 * girth), 1.2, 0, *shirt),
    ]
    sleeve = skin if rng.flip(0.25) else shirt
    for side in (-1, 1):
        leg_size, arm_size = (0.08 * girth, 0.48, 0.08 * girth), (0.055, 0.33, 0.05)
        arm_swing = -side * swing * rng.choice([0.6, 0.6, 2])
        parts.append(((0, 0.47, side * 0.09), leg_size, 1.25, side * swing, *trousers))
        parts.append(((0, 1.1, side * (0.19 * girth + 0.04)), arm_size, 1.2, arm_swing, *sleeve))
    if rng.flip(0.35):
        center = rng.uniform((-0.3, 0.3, -0.35), (0.4, 1.3, 0.35))
        parts.append((center, rng.uniform(0.07, 0.25, 3), ROUNDED, 0, *draw_material(rng)))
    return parts


def build_vehicle(rng, is_night):
    length, width = rng.uniform(1.8, 2.5), rng.uniform(0.8, 1.0)
    paint = draw_material(rng, None, rng.choice([0.04, 0.04, 0.4]), 0.15)
    glass = draw_material(rng, rng.log_uniform(15, 130), 0.08, 0.5)
    rubber = draw_material(rng, rng.uniform(8, 35), 0.03, 0)
    parts = [((0, 0.58, 0), (length, 0.34, width), rng.uniform(1.35, 1.6), 0, *paint)]
    if rng.flip(0.2):
        length, height = length * rng.uniform(1.2, 3), rng.uniform(0.9, 1.5)
        cargo = draw_material(rng, rng.uniform(60, 255), 0.08, 0.3)
        parts = [
            ((-0.8, 0.7 + height, 0), (length - 0.8, height, 1.2), BOX, 0, *cargo),
            ((length - 0.8, 1.3, 0), (0.75, 0.95, 1.1), 1.55, 0, *paint),
            ((length - 0.5, 1.8, 0), (0.5, 0.3, 1.12), BOX, 0, *glass),
        ]
    else:
        cabin, offset, top = length * rng.uniform(0.55, 0.8), -0.3, rng.uniform(1.35, 1.8)
        parts.append(((offset, 0.85, 0), (cabin, top - 0.87, 0.92 * width), 1.25, 0, *glass))
        parts.append(((offset, top - 0.06, 0), (0.65 * cabin, 0.06, 0.75 * width), 1.5, 0, *paint))
    for end in (-1, 1):
        parts.append(((0.62 * length * end, 0.32, 0), (0.33, 0.33, width), 1.35, 0, *rubber))
        color = (255, 250, 235) if end > 0 else (200, 40, 30)
        lamp = (color, color, 1, 1, 0, 0, 2.0 * is_night, 0)
        for side in (-1, 1):
            center = 0.97 * length * end, 0.68, 0.65 * side * width
            parts.append((center, (0.1, 0.09, 0.17), ROUNDED, 0, *lamp))
    return parts


def build_boat(rng, _):
    length = rng.uniform(1.5, 3.5)
    parts = [((0, 0.15, 0), (length, rng.uniform(0.25, 0.6), 0.7), 1.15, 0, *draw_material(rng))]
    for _ in range(rng.integers(1, 5)):
        x, material = rng.uniform(-0.7, 0.7) * length, draw_material(rng)
        parts.append(((x, 0.7, 0), (0.18, 0.35, 0.22), 1.15, 0, *material))
        parts.append(((x, 1.15, 0), (0.11, 0.13, 0.11), ELLIPSOID, 0, *draw_material(rng)))
    if rng.flip(0.4):
        sail_size = rng.log_uniform(0.06, 1.2), 1.8, 0.05
        parts.append(((0, 2.3, 0), sail_size, 1.1, 0, *draw_material(rng, 220, 0.05)))
    return parts


def build_animal(rng, _):
    fur, leg = draw_material(rng, None, 0.08, 0.2), rng.choice([0.05, 0.35])
    girth = rng.uniform(0.2, 0.45)
    return [
        ((0, leg + girth, 0), (0.8, girth, girth), 1.05, 0, *fur),
        ((0.8, leg + 1.2 * girth, 0), (0.35, 0.2, 0.2), ELLIPSOID, 0, *fur),
        ((-1.1, leg + girth, 0), (0.5, 0.04, 0.04), ROUNDED, 0, *fur),
        *(((x, leg, 0), (0.08, leg, 0.7 * girth), ROUNDED, x, *fur) for x in (-0.5, 0.5)),
    ]


def build_prop(rng, _):
    """Return an arbitrary object, so that the network does not rely on known shapes."""
    parts, spread = [], 0.0
    for _ in range(rng.choice([1, 1, 2, 4, 7])):
        half_size = rng.log_uniform(0.25, 1, 3) * (1 if not parts else rng.log_uniform(0.1, 1, 3))
        center = spread * rng.normal(size=3) + (0, half_size[1] + spread, 0)
        radius = rng.choice([ELLIPSOID, ROUNDED, BOX])
        parts.append((center, half_size, radius, 0, *draw_material(rng)))
        spread = 0.4
    return parts


def build_blob(rng, _):
    """Return one part of a uniform color, as in thermal video or a laboratory arena."""
    half_size = rng.log_uniform((0.2, 0.45, 0.2), (0.9, 0.95, 0.9))
    color = rng.draw_color(rng.choice([rng.uniform(3, 40), rng.uniform(30, 255), 255]), 0.4)
    radius = rng.choice([ELLIPSOID, ELLIPSOID, BOX])
    return [((0, half_size[1], 0), half_size, radius, 0, color, color, 1, 1, 0, 0, 0, 0)]


BUILDERS = {
    "person": build_person,
    "vehicle": build_vehicle,
    "boat": build_boat,
    "animal": build_animal,
    "prop": build_prop,
    "blob": build_blob,
}
SPEEDS = {
    "person": (0.3, 2.5),
    "vehicle": (1.5, 25),
    "boat": (0.3, 3),
    "animal": (0.5, 8),
    "prop": (0.2, 6),
    "blob": (0.3, 6),
}
"""Meters a second."""


def build_actor(rng, category, is_night, palette):
    """Return an `ACTOR` and its parts. Some are camouflaged with the `palette` of the scene."""
    used = np.array(BUILDERS[category](rng, is_night), PART)
    scale = rng.uniform(0.8, 1.15)
    used["center"] *= scale
    used["half_size"] *= scale
    if rng.flip(0.15):
        index, amount = rng.integers(len(used), size=len(used) // 2 + 1), rng.uniform(0.5, 0.9)
        for field in ("color", "pattern_color"):
            used[field][index] += amount * (rng.choice(palette) - used[field][index])
    shading = rng.uniform(0.4, 1)
    if category == "blob" or (category == "animal" and rng.flip(0.3)):
        shading, used["roughness"], used["pattern_color"] = 0, 0, used["color"]
        used["patchwork"] = 0
    parts = np.zeros(MAX_PARTS, PART)
    parts[: len(used)] = used
    extent = np.abs(used["center"]) + used["half_size"]
    extent[:, 0] += 2 * np.abs(used["swing"]) * used["half_size"][:, 1]
    length, height, _ = extent.max(axis=0)
    radius = np.linalg.norm(np.maximum(extent - (0, height / 2, 0), (0, height / 2, 0)), axis=1)
    headlights = is_night and category == "vehicle"
    return (len(used), 1, radius.max() + 0.15, height, length, shading, headlights), parts


def plan_trajectory(rng, times, *, anchor, heading, speed, loop_length, stop_probability, shutter):
    """Return a `POSE` for each time, on a path through `anchor` that repeats after `loop_length`.

    An actor that stops does so at `anchor`, which is in view.
    """
    moving = np.ones(len(times))
    first = rng.integers(len(times))
    if rng.flip(stop_probability):
        first = int(0.6 * first) * rng.flip(0.72)
        moving[
            first : first + rng.integers(3, 3 * len(times) // 2 if first else len(times) // 2)
        ] = 0
    velocity = speed * moving * np.exp(0.15 * rng.draw_process(times, 2))
    distance = np.cumsum(velocity * np.diff(times, prepend=times[0]))
    along = (distance - distance[first] + loop_length / 2) % loop_length - loop_length / 2
    curvature = rng.normal() * rng.choice([0.2, 3]) / loop_length
    chord = heading + curvature * along / 2
    fidget = rng.draw_optional(0.7, 0.003, 0.08) * (speed < 2.5)
    facing = heading + curvature * along + 4 * fidget * rng.draw_process(times, 2)
    poses = np.zeros(len(times), POSE)
    poses["x"] = anchor[0] + along * np.cos(chord) + fidget * rng.draw_process(times, 3)
    poses["z"] = anchor[1] + along * np.sin(chord)
    poses["cos"], poses["sin"] = np.cos(facing), np.sin(facing)
    poses["stride"] = np.sin(4.5 * distance) + 3 * fidget * rng.draw_process(times, 0.7)
    poses["lean"] = 0.5 * fidget * rng.draw_process(times, 1.5)
    poses["blur"], poses["visible"] = velocity * shutter, 1
    return poses


def place_static(rng, frame_count, anchor):
    poses, heading = np.zeros(frame_count, POSE), rng.uniform(0, 2 * math.pi)
    poses[:] = anchor[0], 0, anchor[1], math.cos(heading), math.sin(heading), 0, 0, 0, 1
    return poses

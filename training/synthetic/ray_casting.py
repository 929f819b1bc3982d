"""Rays against the actors, the ground (y = 0) and the back wall. Vectors are 3-tuples."""

import math

from numba.extending import register_jitable

from training.synthetic.noise import (
    hash_lattice,
    mix,
    mix_colors,
    sample_noise_3d,
    scale_color,
    soften_step,
)

NO_HIT = 1e9


@register_jitable
def dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@register_jitable
def advance_ray(origin, direction, distance):
    x, y = origin[0] + distance * direction[0], origin[1] + distance * direction[1]
    return x, y, origin[2] + distance * direction[2]


@register_jitable
def make_camera_ray(stage, x, y):
    """Return the ray through the pixel (x, y) from the image center. Distance along it is depth."""
    up = -y / stage.focal_length
    rise = up * stage.cos_pitch - stage.sin_pitch
    direction = x / stage.focal_length, rise, stage.cos_pitch + up * stage.sin_pitch
    return (0.0, float(stage.camera_y), float(stage.camera_z)), direction


@register_jitable
def intersect_backdrop(stage, origin, direction):
    ground = -origin[1] / direction[1] if direction[1] < -1e-6 else NO_HIT
    wall = (stage.wall_z - origin[2]) / direction[2] if direction[2] > 1e-6 else NO_HIT
    return min(ground, wall)


@register_jitable
def rotate_to_actor(pose, vector):
    forward = vector[0] * pose.cos + vector[2] * pose.sin + pose.lean * vector[1]
    return forward, vector[1], vector[2] * pose.cos - vector[0] * pose.sin


@register_jitable
def transform_to_actor(pose, point):
    return rotate_to_actor(pose, (point[0] - pose.x, point[1] - pose.y, point[2] - pose.z))


@register_jitable
def _intersect_sphere(origin, direction, radius):
    """Return the distances at which a ray enters and leaves a sphere around (0, 0, 0)."""
    scale, projection = dot(direction, direction), dot(origin, direction)
    discriminant = projection * projection - scale * (dot(origin, origin) - radius * radius)
    if discriminant <= 0.0:
        return NO_HIT, -NO_HIT
    root = math.sqrt(discriminant)
    return (-projection - root) / scale, (root - projection) / scale


@register_jitable
def _clip_to_slab(near, far, origin, direction):
    inverse = 1.0 / (direction + 1e-12)
    middle, half_length = -origin * inverse, abs(inverse)
    return max(near, middle - half_length), min(far, middle + half_length)


@register_jitable
def _intersect_part(part, stride, origin, direction):
    """Return the distance to a part, and the point that is hit in the part's unit cube."""
    center, size, shear = part.center, part.half_size, part.swing * stride
    x = origin[0] - center[0] + shear * (origin[1] - center[1] - size[1])
    origin = x / size[0], (origin[1] - center[1]) / size[1], (origin[2] - center[2]) / size[2]
    dx = direction[0] + shear * direction[1]
    direction = dx / size[0], direction[1] / size[1], direction[2] / size[2]
    near, far = _intersect_sphere(origin, direction, part.radius)
    if near < far:
        near, far = _clip_to_slab(near, far, origin[0], direction[0])
        near, far = _clip_to_slab(near, far, origin[1], direction[1])
        near, far = _clip_to_slab(near, far, origin[2], direction[2])
    if not 0.02 < near < far:
        return NO_HIT, origin
    return near, advance_ray(origin, direction, near)


@register_jitable
def intersect_actors(cast, origin, direction, limit, shutter_phase):
    """Return the distance, actor index, part index and point of the first hit before `limit`.

    `cast` is (actors, parts, poses). Without a hit, the actor index is -1.
    """
    actors, parts, poses = cast
    actor_index, part_index, point = -1, 0, (0.0, 0.0, 0.0)
    for index in range(len(actors)):
        actor, pose = actors[index], poses[index]
        center = origin[0] - pose.x, origin[1] - pose.y - 0.5 * actor.height, origin[2] - pose.z
        near, far = _intersect_sphere(center, direction, actor.bounding_radius + pose.blur)
        if pose.visible == 0 or near > limit or far < 0.0:
            continue
        x, y, z = transform_to_actor(pose, origin)
        local_origin = x + shutter_phase * pose.blur, y, z
        local_direction = rotate_to_actor(pose, direction)
        for candidate in range(actor.part_count):
            part = parts[index, candidate]
            distance, hit = _intersect_part(part, pose.stride, local_origin, local_direction)
            if distance < limit:
                limit, actor_index, part_index, point = distance, index, candidate, hit
    return limit, actor_index, part_index, point


@register_jitable
def shade_actor(stage, cast, actor_index, part_index, point, sunlight):
    """Return the color of a hit. `sunlight` is 0 in shadow and 1 in full sun."""
    actor, part, pose = cast[0][actor_index], cast[1][actor_index, part_index], cast[2][actor_index]
    size, frequency = part.half_size, part.pattern_frequency
    x, y, z = point[0] * size[0], point[1] * size[1], point[2] * size[2]
    offset = 7.3 * actor_index + 3.1 * part_index
    if part.stripes > 0:
        pattern = 0.3 * (math.sin(5.0 * frequency * y) + math.sin(5.0 * frequency * (x + z)))
    else:
        pattern = sample_noise_3d(frequency * x, frequency * y, frequency * z + offset)
    amount = soften_step(part.pattern_sharpness * (pattern - 0.1))
    color = mix_colors(part.color, part.pattern_color, amount)
    if part.emission > 0:
        return scale_color(color, 4.0 * part.emission)
    folds = sample_noise_3d(14.0 * x + 5.0 * y, 6.0 * y, 14.0 * z + offset + 0.3 * pose.stride)
    folds += sample_noise_3d(2.5 * x + 0.3 * pose.x, 5.0 * y, 2.5 * z + 0.3 * pose.z)
    block = 3.0 + 0.3 * frequency
    cell_x, cell_y = block * (x + 0.3 * folds * size[0] + z) + offset, block * y + folds
    patch = hash_lattice(int(cell_x + 999.0), int(cell_y + 999.0), part_index) - 0.5
    color = scale_color(color, math.exp(4.0 * part.patchwork * patch * abs(patch)))
    # This approximates the normal: high powers keep the faces of a box flat.
    power = 1.0 + 8.0 * (part.radius - 1.0)
    normal = (
        math.copysign(abs(point[0]) ** power, point[0]),
        math.copysign(abs(point[1]) ** power, point[1]),
        math.copysign(abs(point[2]) ** power, point[2]),
    )
    length = math.sqrt(dot(normal, normal)) + 1e-6
    sun = stage.sun_direction
    facing = dot(normal, rotate_to_actor(pose, (float(sun[0]), float(sun[1]), float(sun[2]))))
    direct = stage.sun_fraction[1] * sunlight * math.sqrt(max(facing / length, 0.0))
    ambient = (1.0 - 0.8 * stage.sun_fraction[1]) * (0.85 + 0.25 * normal[1] / length)
    brightness = mix(1.0, ambient + direct, actor.shading)
    return scale_color(color, brightness * max(1.0 + part.roughness * folds, 0.1))

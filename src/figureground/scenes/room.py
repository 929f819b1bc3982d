"""The ten-minute test sequence of Harville, Gordon and Woodfill (2001), section 3."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np
from numpy.random import Generator

from figureground.scenes.dynamic_objects import Carried, Display, Sign
from figureground.scenes.environments import (
    FAR_WALL_Z,
    casing,
    chair,
    office,
    oval_table,
    partition,
)
from figureground.scenes.people import Look, Person
from figureground.scenes.scene import Scene
from figureground.scenes.shapes import Model, SceneObject, rods
from figureground.scenes.textures import paint
from figureground.scenes.trajectory import Route

_DURATION, _MIDPOINT = 600.0, 300.0  # seconds
_PARTITION_COLOR = (74, 98, 140)

# Positions are (x, z) on the floor, in meters.
_DOOR_POSITION = (3.3, 4.0)
_TABLE_POSITION = (-0.6, 4.95)
_CHAIR_START, _CHAIR_END = (-1.65, 3.35), (-0.75, 2.95)
_STANDING_POSITION = (0.25, 5.6)
_CROWD_CENTER, _CROWD_RADII = (1.2, 3.2), (0.62, 0.45)

# Color camouflage: a person in the partition's color passes in front of it.
_PARTITION_LOOP = ((0.2, 4.2), (1.7, 4.5), (2.7, 4.75), (1.2, 4.3), (-0.6, 4.0), (-1.9, 4.4))
# Depth camouflage: a person walks directly along the far wall.
_WALL_LOOP = ((-2.3, 5.2), (-0.8, 5.7), (-0.4, 6.27), (1.2, 6.27), (1.2, 4.6), (-1.0, 4.25))


def make_room_scene(rng: Generator) -> Scene:
    """Build a room that is never empty, with displays, a sign, a moved chair and a busy area."""
    display_z = FAR_WALL_Z - 0.08
    displays = {
        "display1": Display((-3.15, 1.35, display_z), (0.95, 0.58), channel=1),
        "display2": Display((-1.95, 1.35, display_z), (0.95, 0.58), (0, _MIDPOINT), channel=2),
        "display3": Display(
            (-2.4, 0.79, FAR_WALL_Z - 0.4), (0.62, 0.4), (_MIDPOINT, math.inf), channel=3
        ),
    }
    sign = Sign((_TABLE_POSITION[0], 0.92, _TABLE_POSITION[1]))
    sign_pole = rods([((0, 0.75, 0), (0, 0.91, 0))], 0.02, (60, 60, 60))
    environment = (
        office(paint((172, 168, 158), 0.004), textureless_floor=True)
        + partition(1.85, 3.3, 5.6, _PARTITION_COLOR)
        + (oval_table() + sign_pole).placed(*_TABLE_POSITION)
    )
    chair_route = Route(*_CHAIR_START, start=_MIDPOINT).to(*_CHAIR_END, speed=0.4)
    moved_chair = Carried(chair(), chair_route)

    entry = Route(*_DOOR_POSITION, start=_MIDPOINT)
    entry = entry.to(1.0, 4.7).to(0.4, 5.9).to(*_STANDING_POSITION)
    standing_person = Person(entry.wait_until(_DURATION), Look.random(rng))
    crowd = [
        Person(_make_crowd_route(_MIDPOINT + 1 + 1.25 * index, rng), Look.random(rng))
        for index in range(3)
    ]
    chair_mover = Person(
        _make_chair_mover_route(rng), replace(Look.random(rng), shirt=_PARTITION_COLOR, stripes=0)
    )
    wall_pedestrian = Person(
        _append_loops(Route(*_WALL_LOOP[-1]), _WALL_LOOP, _DURATION, rng), Look.random(rng)
    )
    objects: list[SceneObject] = [
        sum(map(casing, displays.values()), environment),
        *displays.values(),
        sign,
        moved_chair,
        chair_mover,
        wall_pedestrian,
        standing_person,
        *crowd,
    ]
    return Scene(
        objects,
        duration=_DURATION,
        scored_from=30,
        moments={
            "displays_switch": _MIDPOINT,
            "chair_lifted": chair_route.start,
            "chair_set_down": chair_route.end,
            "person_stands": entry.end,
            "traffic_starts": crowd[0].route.start,
        },
        landmarks={
            **{name: display.at(0) for name, display in displays.items()},
            "sign": _make_swept_volume(sign, 0, 2),
            "chair_before": moved_chair.initial_model,
            "chair_after": moved_chair.final_model,
            "standing_person": _make_swept_volume(
                replace(standing_person, restlessness=0), 400, 400
            ),
            "high_traffic": _make_swept_volume(crowd[0], 400, 408),
        },
    )


def _append_loops(
    route: Route, loop: Sequence[tuple[float, float]], end_time: float, rng: Generator
) -> Route:
    """Cycle through the waypoints of `loop` until `end_time`, with random jitter and pauses."""
    waypoints = cycle(loop)
    while route.end < end_time:
        x, z = next(waypoints)
        route = route.to(
            x + rng.uniform(-0.15, 0.15), z - rng.uniform(0, 0.12), speed=rng.uniform(0.7, 1.2)
        )
        if rng.random() < 0.2:
            route = route.wait(rng.uniform(0.5, 2))
    return route


def _make_chair_mover_route(rng: Generator) -> Route:
    """Return a route along `_PARTITION_LOOP` that follows the chair at `_MIDPOINT`."""
    pickup, dropoff = ((x, z + 0.45) for x, z in (_CHAIR_START, _CHAIR_END))
    route = _append_loops(Route(*_PARTITION_LOOP[-1]), _PARTITION_LOOP, _MIDPOINT - 10, rng)
    route = route.to(*pickup, speed=1.2).wait_until(_MIDPOINT).to(*dropoff, speed=0.4).wait(0.5)
    return _append_loops(route, _PARTITION_LOOP, _DURATION, rng)


def _make_crowd_route(start_time: float, rng: Generator) -> Route:
    """Return laps of a jittered ellipse. The lap time is constant, so that people stay apart."""
    route, segments_per_lap, lap_seconds = Route(*_DOOR_POSITION, start=start_time), 10, 3.75
    for index in range(round((_DURATION - start_time) / lap_seconds * segments_per_lap)):
        angle, radius_scale = math.tau * (index + 1) / segments_per_lap, rng.uniform(0.9, 1.1)
        x = _CROWD_CENTER[0] + radius_scale * _CROWD_RADII[0] * math.cos(angle)
        z = _CROWD_CENTER[1] + radius_scale * _CROWD_RADII[1] * math.sin(angle)
        seconds = lap_seconds / segments_per_lap if index else 1.5
        route = route.to(x, z, speed=math.dist(route.destination, (x, z)) / seconds)
    return route


def _make_swept_volume(scene_object: SceneObject, start_time: float, end_time: float) -> Model:
    """Return the union of the object's geometry, sampled from `start_time` to `end_time`."""
    times = np.arange(start_time, end_time + 0.01, 0.05).tolist()
    return sum((model for model in map(scene_object.at, times) if model is not None), Model())

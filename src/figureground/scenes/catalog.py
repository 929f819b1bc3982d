"""The predefined scenes, and `make`, which builds one by name.

Each short scene isolates one challenge. Accuracy tests depend on them, so their content must not
change. That includes the order in which they draw random numbers.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from figureground.errors import SettingError
from figureground.scenes.camera import Camera
from figureground.scenes.dynamic_objects import Display, Foliage
from figureground.scenes.environments import (
    FAR_WALL_Z,
    SUNLIGHT,
    casing,
    chair,
    office,
    oval_table,
    partition,
    yard,
)
from figureground.scenes.lighting import Light
from figureground.scenes.people import Look, Person
from figureground.scenes.room import make_room_scene
from figureground.scenes.scene import Scene, validate_seed
from figureground.scenes.shapes import SceneObject, rods
from figureground.scenes.textures import paint
from figureground.scenes.trajectory import Route

_DURATION, _LEARNING_TIME = 20.0, 5.0  # seconds
_OUT_OF_VIEW_X = 3.3
_SHADOW_OUT_OF_VIEW_X = 6.0  # at this distance, a person's longest shadow is out of view too


def _make_walk_scene(rng: Generator) -> Scene:
    """Three people cross an office."""
    return _make_short_scene([office(), *_make_pedestrians(rng)])


def _make_color_camouflage_scene(rng: Generator) -> Scene:
    """A person wears the colors of the carpet and of a partition one meter behind."""
    fabric, carpet = (76, 104, 134), (84, 90, 104)
    look = replace(Look.random(rng), shirt=fabric, trousers=carpet, stripes=0, long_sleeves=True)
    route = _make_entry_route(-1).to(1.8, 4.2, speed=0.9).to(-1.7, 3.9, speed=0.9)
    environment = office(paint(carpet, 0.12)) + partition(-2.6, 2.4, 5.2, fabric)
    return _make_short_scene([environment, Person(route.to(_OUT_OF_VIEW_X, 3.7), look)])


def _make_depth_camouflage_scene(rng: Generator) -> Scene:
    """A person walks along a partition, almost touching it with one shoulder."""
    z = 4.9 - 0.22
    route = _make_entry_route(1).to(2.4, z)
    for x in (-2, 2.2, -2):
        route = route.to(x, z, speed=0.8)
    environment = office() + partition(-2.6, 2.8, 4.9, (178, 170, 150))
    return _make_short_scene([environment, Person(route, Look.random(rng))])


def _make_shadows_scene(rng: Generator) -> Scene:
    """A low sun casts long, hard shadows."""
    light = replace(SUNLIGHT, direction=(-1.0, 0.7, -0.3))
    return _make_short_scene([yard(), *_make_pedestrians(rng)], light)


def _make_display_scene(rng: Generator) -> Scene:
    """People pass in front of a large screen that flickers, pans and cuts."""
    display = Display((-1.1, 0.75, 5.5), (2.0, 1.15), channel=int(rng.integers(100)))
    legs = rods([((x, 0, 5.56), (x, 0.75, 5.56)) for x in (-0.8, 0.6)], 0.03, (50, 50, 54))
    return _make_short_scene([office() + casing(display) + legs, display, *_make_pedestrians(rng)])


def _make_foliage_scene(rng: Generator) -> Scene:
    """People pass in front of a tree and two bushes in gusts of wind."""
    spheres = (((-1.7, 1.75, 5.9), 0.95), ((1.2, 0.65, 5.8), 0.7), ((2.6, 0.8, 5.9), 0.8))
    plants = [
        Foliage(center, radius, wind=0.16, leaf_count=300, seed=int(rng.integers(2**32)))
        for center, radius in spheres
    ]
    trunk = rods([((-1.7, 0, 5.9), (-1.7, 1.5, 5.9))], 0.07, (96, 74, 54))
    return _make_short_scene([yard() + trunk, *plants, *_make_pedestrians(rng)], SUNLIGHT)


def _make_gradual_light_scene(rng: Generator) -> Scene:
    """A cloud covers most of the sun over six seconds, and later starts to clear."""

    def compute_gains(time: float) -> tuple[float, float]:
        cloud_cover = float(np.interp(time, (6, 12, 15, 23), (0, 1, 1, 0)))
        return 1 - 0.1 * cloud_cover, 1 - 0.75 * cloud_cover

    light = replace(SUNLIGHT, dimmer=compute_gains)
    scene = _make_short_scene([yard(), *_make_pedestrians(rng)], light)
    return replace(scene, moments={"cloud_arrives": 6})


def _make_light_switch_scene(rng: Generator) -> Scene:
    """The light is switched off and on again, both times with a person in view."""
    off_time, on_time = 8.0, 15.0
    light = Light(dimmer=lambda time: (0.6, 0.0) if off_time <= time < on_time else (1.0, 1.0))
    scene = _make_short_scene([office(), *_make_pedestrians(rng)], light)
    return replace(scene, moments={"light_off": off_time, "light_on": on_time})


def _make_camera_shake_scene(rng: Generator) -> Scene:
    """The camera vibrates by up to 1% of the image width."""
    return replace(_make_walk_scene(rng), camera=Camera(shake=0.01))


def _make_stop_scene(rng: Generator) -> Scene:
    """A person enters, stands almost motionless for 17 seconds, and leaves."""
    arrival = _make_entry_route(-1).to(0.3, 4.2)
    pause = arrival.wait(17)
    person = Person(pause.to(_OUT_OF_VIEW_X, 3.6), Look.random(rng), restlessness=0.3)
    moments = {"person_stops": arrival.end, "person_leaves": pause.end}
    return replace(_make_short_scene([office(), person]), duration=30, moments=moments)


def _make_ghost_scene(rng: Generator) -> Scene:
    """A person is present in the first frame and then leaves. Two others pass later."""
    departure_time = _LEARNING_TIME - 1
    route = Route(-0.6, 4.5).wait_until(departure_time).to(_OUT_OF_VIEW_X, 3.8, speed=0.9)
    initial_person = Person(route, Look.random(rng), restlessness=0.3)
    scene = _make_short_scene([office(), initial_person, *_make_pedestrians(rng)[1:]])
    return replace(scene, moments={"person_leaves": departure_time})


def _make_demo_scene(rng: Generator) -> Scene:
    """The scene of `figureground demo`: three people, shadows, a display and color camouflage."""
    blue = (74, 98, 140)
    display = Display((-2.8, 1.2, FAR_WALL_Z - 0.08), (1.4, 0.8), channel=4)
    environment = (
        office()
        + casing(display)
        + partition(1.3, 2.35, 5.7, blue)
        + oval_table().placed(-0.2, 5.7)
        + chair().placed(0.6, 5.8, 0.9)
    )
    routes_and_shirts = (
        (Route(3.3, 4.0, start=4).to(1.6, 4.3).to(1.4, 4.1).wait(2).to(-3.3, 4.2), blue),
        (Route(-3.3, 3.7, start=4).to(0.2, 3.2).to(3.3, 3.5), (196, 64, 54)),
        (Route(-3.3, 4.2, start=5).to(-1.2, 4.7).to(1, 4.8).to(3.3, 4.1), (226, 176, 60)),
    )
    people = [
        Person(route, replace(Look.random(rng), shirt=shirt, stripes=0))
        for route, shirt in routes_and_shirts
    ]
    return Scene(
        [environment, display, *people], duration=13, scored_from=4, moments={"poster": 7.2}
    )


def _make_short_scene(objects: Sequence[SceneObject], light: Light | None = None) -> Scene:
    return Scene(objects, duration=_DURATION, scored_from=_LEARNING_TIME, light=light or Light())


def _make_entry_route(side: int, entry_time: float = _LEARNING_TIME, z: float = 4.0) -> Route:
    """Return a route that reaches the left (`side` -1) or right (1) image edge at `entry_time`."""
    start_time = entry_time - (_SHADOW_OUT_OF_VIEW_X - _OUT_OF_VIEW_X)
    route = Route(side * _SHADOW_OUT_OF_VIEW_X, z, start=start_time)
    return route.to(side * _OUT_OF_VIEW_X, z, speed=1)


def _make_pedestrians(rng: Generator) -> list[Person]:
    """Return three people who cross one after another, at medium, far and near range."""
    crossings = ((-1, 5, 3.6, 4.2), (1, 9, 4.25, 4.9), (-1, 13, 3.4, 3.2))
    people = []
    for side, entry_time, edge_z, middle_z in crossings:
        speed, middle_x = rng.uniform(0.9, 1.2), rng.uniform(-0.5, 0.5)
        route = _make_entry_route(side, entry_time, edge_z).to(middle_x, middle_z, speed=speed)
        for x in (_OUT_OF_VIEW_X, _SHADOW_OUT_OF_VIEW_X):
            route = route.to(-side * x, edge_z, speed=speed)
        people.append(Person(route, Look.random(rng)))
    return people


_SHORT_SCENE_BUILDERS = {
    "walk": _make_walk_scene,
    "color-camouflage": _make_color_camouflage_scene,
    "depth-camouflage": _make_depth_camouflage_scene,
    "shadows": _make_shadows_scene,
    "display": _make_display_scene,
    "foliage": _make_foliage_scene,
    "gradual-light": _make_gradual_light_scene,
    "light-switch": _make_light_switch_scene,
    "camera-shake": _make_camera_shake_scene,
    "stop": _make_stop_scene,
    "ghost": _make_ghost_scene,
}
_SCENE_BUILDERS = {**_SHORT_SCENE_BUILDERS, "room": make_room_scene, "demo": _make_demo_scene}

SHORT_SCENES = tuple(_SHORT_SCENE_BUILDERS)
"""The names of the scenes that last 20 to 30 seconds and contain one challenge each."""
SCENES = tuple(_SCENE_BUILDERS)
"""The names of all predefined scenes."""


def make(name: str, *, size: tuple[int, int] = (320, 240), fps: float = 15, seed: int = 0) -> Scene:
    """Build a predefined scene.

    Parameters
    ----------
    name
        One of `SCENES`.
    size, fps
        Image width and height in pixels, and the frame rate. They change how the scene is sampled,
        but not its content.
    seed
        The random seed of clothing, walking speeds, foliage and noise.

    Returns
    -------
    Scene
        The scene. Frames are rendered on demand.

    Raises
    ------
    SettingError
        If `name` is unknown, `fps` is not positive, or `seed` is negative.

    Examples
    --------
    >>> len(make("walk", fps=30))
    600
    """
    if name not in _SCENE_BUILDERS:
        raise SettingError(f"unknown scene {name!r}; choose from {', '.join(SCENES)}")
    validate_seed(seed)
    # The name is part of the seed, so that different scenes contain different people.
    scene = _SCENE_BUILDERS[name](np.random.default_rng([seed, *name.encode()]))
    return replace(scene, name=name, size=size, fps=fps, seed=seed)

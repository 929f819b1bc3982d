"""A seeded simulator of fixed-camera video, with color, depth and exact ground truth.

`make` builds a predefined scene. `Scene` and the other exported names compose a custom one.
"""

from figureground.scenes import textures
from figureground.scenes.camera import Camera
from figureground.scenes.catalog import SCENES, SHORT_SCENES, make
from figureground.scenes.dynamic_objects import Carried, Display, Foliage, Sign
from figureground.scenes.environments import (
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
from figureground.scenes.scene import Scene, SceneFrame
from figureground.scenes.sensor import Sensor
from figureground.scenes.shapes import Model, Panel, SceneObject, box, rods
from figureground.scenes.trajectory import Pose, Route

__all__ = [
    "SCENES",
    "SHORT_SCENES",
    "SUNLIGHT",
    "Camera",
    "Carried",
    "Display",
    "Foliage",
    "Light",
    "Look",
    "Model",
    "Panel",
    "Person",
    "Pose",
    "Route",
    "Scene",
    "SceneFrame",
    "SceneObject",
    "Sensor",
    "Sign",
    "box",
    "casing",
    "chair",
    "make",
    "office",
    "oval_table",
    "partition",
    "rods",
    "textures",
    "yard",
]

"""The geometric primitives of a scene: flat panels and capsules (cylinders with round ends)."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from figureground.scenes.camera import FloatArray, Point3D
from figureground.scenes.textures import Rgb, Texture

CAPSULE_DTYPE = np.dtype(
    [
        ("start", np.float32, 3),
        ("end", np.float32, 3),
        ("start_radius", np.float32),
        ("end_radius", np.float32),
        ("color", np.float32, 3),
        ("stripes", np.float32),  # the contrast of dark horizontal stripes, in 0..1
    ]
)
type CapsuleArray = NDArray[np.void]


@dataclass(frozen=True)
class Panel:
    """A textured parallelogram that is visible from both sides.

    Attributes
    ----------
    corner
        Position of one corner, in meters. It is the origin of the texture coordinates (u, v).
    u_edge, v_edge
        The two edge vectors that start at `corner`, in meters.
    texture
        The surface color as a function of (u, v). See `figureground.scenes.textures`.
    textureless
        Whether the depth sensor treats the surface as textureless, with holes and more noise.
    emissive
        Whether the texture is shown independently of the lighting, as on a screen.
    oval
        Whether to draw only the ellipse inscribed in the parallelogram.
    casts_shadow
        Whether the panel blocks the directional light.
    """

    corner: Point3D
    u_edge: Point3D
    v_edge: Point3D
    texture: Texture
    textureless: bool = False
    emissive: bool = False
    oval: bool = False
    casts_shadow: bool = True


@dataclass(frozen=True, eq=False)
class Model:
    """The geometry of an object at one instant.

    `a + b` combines two models. A model is also a `SceneObject` that never moves.

    Attributes
    ----------
    panels
        The flat surfaces.
    capsules
        The rounded parts, as a structured array. `rods` builds them.
    foreground
        Whether the ground truth labels the model as foreground (255).
    static
        Whether this same instance is returned in later frames. A static background model is
        rendered once and cached.
    """

    panels: tuple[Panel, ...] = ()
    capsules: CapsuleArray = field(default_factory=lambda: np.empty(0, CAPSULE_DTYPE))
    foreground: bool = False
    static: bool = True

    def at(self, time: float) -> "Model":
        """Return this model, for any `time`."""
        return self

    def __add__(self, other: "Model") -> "Model":
        return Model(
            self.panels + other.panels,
            np.concatenate([self.capsules, other.capsules]),
            foreground=self.foreground or other.foreground,
            static=self.static and other.static,
        )

    def placed(self, x: float, z: float, heading: float = 0.0) -> "Model":
        """Return a copy that is rotated about the y axis and then translated along the floor.

        Parameters
        ----------
        x, z
            The translation, in meters.
        heading
            The rotation, in radians from the z axis toward the x axis.
        """
        sin, cos = math.sin(heading), math.cos(heading)
        rotation: FloatArray = np.array([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]])
        capsules = self.capsules.copy()
        for endpoint in ("start", "end"):
            capsules[endpoint] = capsules[endpoint] @ rotation + (x, 0, z)
        panels = tuple(
            replace(
                panel,
                corner=tuple(panel.corner @ rotation + (x, 0, z)),
                u_edge=tuple(panel.u_edge @ rotation),
                v_edge=tuple(panel.v_edge @ rotation),
            )
            for panel in self.panels
        )
        return replace(self, panels=panels, capsules=capsules)


class SceneObject(Protocol):
    """The interface of the objects in a `Scene`."""

    def at(self, time: float) -> Model | None:
        """Return the geometry at `time` seconds, or None if the object is absent."""


def box(min_corner: Point3D, max_corner: Point3D, texture: Texture) -> Model:
    """Return an axis-aligned box. The bottom face is omitted, because no camera sees it.

    Parameters
    ----------
    min_corner, max_corner
        Two opposite corners, in meters.
    texture
        The texture of every face.
    """
    (x0, y0, z0), (x1, y1, z1) = min_corner, max_corner
    x_edge, y_edge, z_edge = (x1 - x0, 0, 0), (0, y1 - y0, 0), (0, 0, z1 - z0)
    faces = [
        ((x0, y0, z0), x_edge, y_edge),
        ((x0, y0, z1), x_edge, y_edge),
        ((x0, y0, z0), z_edge, y_edge),
        ((x1, y0, z0), z_edge, y_edge),
        ((x0, y1, z0), x_edge, z_edge),
    ]
    return Model(tuple(Panel(*face, texture) for face in faces))


def rods(segments: Iterable[tuple[Point3D, Point3D]], radius: float, color: Rgb) -> Model:
    """Return one capsule for each line segment.

    Parameters
    ----------
    segments
        Pairs of end points, in meters.
    radius
        The radius of every capsule, in meters.
    color
        The RGB color.
    """
    capsules = [(*segment, radius, radius, color, 0) for segment in segments]
    return Model(capsules=np.array(capsules, CAPSULE_DTYPE))

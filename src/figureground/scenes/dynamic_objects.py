"""Dynamic background objects: moved furniture, displays, a rotating sign and foliage."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from figureground.scenes.camera import Point3D
from figureground.scenes.shapes import CAPSULE_DTYPE, Model, Panel
from figureground.scenes.textures import Rgb, bands, blobs, paint, sample_noise_1d
from figureground.scenes.trajectory import Route


class Carried:
    """An object that is static, moves along a route, and is static again.

    It is labeled as foreground only while it moves.

    Parameters
    ----------
    model
        The geometry, centered at the origin.
    route
        The trajectory. The object is translated along it and does not rotate.

    Attributes
    ----------
    initial_model, final_model
        The geometry at the start and at the end of the route.
    """

    def __init__(self, model: Model, route: Route) -> None:
        self._model, self._route = model, route
        self.initial_model = self._translate_model(route.start - 1)
        self.final_model = self._translate_model(route.end + 1)

    def at(self, time: float) -> Model:
        """Return the geometry at `time` seconds."""
        # Routes are smoothed, so motion begins slightly before `start` and ends after `end`.
        if self._route.pose(time).speed > 0 or self._route.start < time < self._route.end:
            return replace(self._translate_model(time), foreground=True, static=False)
        return self.initial_model if time <= self._route.start else self.final_model

    def _translate_model(self, time: float) -> Model:
        pose = self._route.pose(time)
        return self._model.placed(pose.x, pose.z)


@dataclass(frozen=True)
class Display:
    """A screen that faces the camera and plays procedural video with pans, cuts and flicker.

    Attributes
    ----------
    corner
        Position of the lower left corner, in meters.
    size
        Width and height, in meters.
    active_interval
        The times at which the screen is switched on and off, in seconds.
    channel
        An integer that selects the video content.
    """

    corner: Point3D
    size: tuple[float, float]
    active_interval: tuple[float, float] = (0.0, math.inf)
    channel: int = 0

    def at(self, time: float) -> Model:
        """Return the geometry and the screen content at `time` seconds."""
        is_on = self.active_interval[0] <= time < self.active_interval[1]
        width, height = self.size
        if is_on:
            pan_offset = time * 0.8 + 40 * self._get_shot_index(time)
            texture = blobs(*self._make_palette(time), size=height / 2, offset=pan_offset)
        else:
            texture = paint((24, 26, 30), 0)
        screen = Panel(
            self.corner,
            (width, 0, 0),
            (0, height, 0),
            texture,
            textureless=not is_on,
            emissive=is_on,
            casts_shadow=False,
        )
        return Model((screen,), static=False)

    def _get_shot_index(self, time: float) -> int:
        """Return the index of the current shot. There is a cut about every two seconds."""
        jitter = 0.3 * sample_noise_1d(time / 2 + 61 * self.channel)
        return int(time / 2 + jitter + 101 * self.channel) % 997

    def _make_palette(self, time: float) -> Sequence[Rgb]:
        """Return the three colors of the current shot, scaled by the flicker."""
        flicker = 1 + 0.1 * sample_noise_1d(time * 23 + self.channel)
        start = self._get_shot_index(time) * 9
        values = [flicker * (128 + 110 * sample_noise_1d(start + index)) for index in range(9)]
        return list(zip(values[:3], values[3:6], values[6:], strict=True))


@dataclass(frozen=True)
class Sign:
    """A board with two different faces that rotates about a vertical axis.

    Attributes
    ----------
    pivot
        Position of the midpoint of the bottom edge, in meters. The axis passes through it.
    size
        Width and height, in meters.
    turns_per_second
        The rotation rate.
    """

    pivot: Point3D
    size: tuple[float, float] = (0.6, 0.42)
    turns_per_second: float = 0.5

    def at(self, time: float) -> Model:
        """Return the geometry at `time` seconds."""
        (x, y, z), (width, height) = self.pivot, self.size
        faces = (
            (-0.005, bands((214, 52, 46), (240, 236, 226), width=height / 3, vertical=False)),
            (0.005, bands((244, 200, 56), (40, 70, 140), width=width / 3)),
        )
        panels = tuple(
            Panel((-width / 2, y, z_offset), (width, 0, 0), (0, height, 0), texture)
            for z_offset, texture in faces
        )
        return Model(panels, static=False).placed(x, z, math.tau * self.turns_per_second * time)


class Foliage:
    """A spherical cluster of leaves, which sways and flutters in wind.

    Parameters
    ----------
    center, radius
        The sphere, in meters.
    wind
        The maximum sway in gusts, in meters. With 0 the foliage is static.
    leaf_count
        The number of leaves.
    seed
        The random seed of the leaves' positions, colors and motion.
    """

    def __init__(
        self,
        center: Point3D,
        radius: float,
        *,
        wind: float = 0.0,
        leaf_count: int = 400,
        seed: int = 0,
    ) -> None:
        rng = np.random.default_rng(seed)
        directions = rng.standard_normal((leaf_count, 3))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        relative_radii = rng.uniform(0.2, 1, (leaf_count, 1)) ** 0.5
        leaf_length = 2.4 * radius / math.sqrt(leaf_count)

        leaves = np.zeros(leaf_count, CAPSULE_DTYPE)
        leaves["start"] = center + radius * relative_radii * directions
        leaf_axes = directions + rng.normal(0, 0.5, (leaf_count, 3))
        leaves["end"] = leaves["start"] + leaf_length * leaf_axes / 1.3
        leaves["start_radius"], leaves["end_radius"] = 0.55 * leaf_length, 0.2 * leaf_length
        lightness = rng.random((leaf_count, 1)) * relative_radii  # outer leaves are lighter
        leaves["color"] = (1 - lightness) * (34, 74, 38) + lightness * (136, 176, 72)

        self._rest_model, self._wind = Model(capsules=leaves), wind
        # Higher leaves sway farther, and the sway travels along x as a wave.
        self._sway_gain = (leaves["start"][:, 1] - center[1] + 1.5 * radius) / (2.5 * radius)
        self._sway_phase = leaves["start"][:, 0] * 1.5 + rng.normal(0, 0.4, leaf_count)
        self._flutter_phase = rng.uniform(0, math.tau, (leaf_count, 3))
        self._flutter_rate = math.tau * rng.uniform(1.5, 4, (leaf_count, 3))
        self._flutter_amplitude = leaf_length / 2
        self._sway_rate = math.tau * rng.uniform(0.5, 0.8)

    def at(self, time: float) -> Model:
        """Return the geometry at `time` seconds."""
        if not self._wind:
            return self._rest_model
        gust = 0.65 + 0.35 * sample_noise_1d(time / 2.5)
        sway = np.sin(self._sway_rate * time - self._sway_phase)
        flutter = np.sin(self._flutter_rate * time + self._flutter_phase)
        displacement = np.outer(self._wind * gust * self._sway_gain * sway, (1, 0.15, 0.3))
        leaves = self._rest_model.capsules.copy()
        leaves["start"] += displacement
        leaves["end"] += displacement + gust * self._flutter_amplitude * flutter
        return Model(capsules=leaves, static=False)

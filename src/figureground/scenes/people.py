"""Articulated human figures, built from capsules, with walking and idle animation."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from figureground.scenes.camera import Point3D
from figureground.scenes.shapes import CAPSULE_DTYPE, Model
from figureground.scenes.textures import Rgb, sample_noise_1d
from figureground.scenes.trajectory import Route

type _Capsule = tuple[Point3D, Point3D, float, float, Rgb, float]
"""The fields of `CAPSULE_DTYPE`."""

_SHIRT_COLORS = (
    *((186, 58, 52), (52, 104, 168), (226, 222, 212), (62, 128, 92), (222, 168, 58)),
    *((58, 58, 66), (128, 82, 146), (208, 116, 66), (132, 138, 146), (70, 150, 160)),
)
_TROUSER_COLORS = ((52, 68, 104), (44, 44, 50), (150, 132, 100), (92, 96, 104), (84, 62, 50))
_SKIN_COLORS = ((232, 190, 160), (204, 154, 116), (160, 112, 80), (112, 76, 56))
_HAIR_COLORS = ((36, 30, 28), (84, 56, 36), (176, 140, 84), (140, 138, 136))
_SHOE_COLOR = (40, 36, 36)

# All lengths in this module are in meters, for a figure of _REFERENCE_HEIGHT.
_REFERENCE_HEIGHT = 1.75
_STRIDE_LENGTH = 1.35  # two steps
_THIGH_LENGTH, _SHIN_LENGTH, _UPPER_ARM_LENGTH, _FOREARM_LENGTH = 0.44, 0.43, 0.29, 0.25


@dataclass(frozen=True)
class Look:
    """The appearance of a `Person`.

    Attributes
    ----------
    shirt, trousers, skin, hair
        RGB colors.
    stripes
        The contrast of dark horizontal stripes on the shirt, from 0 (none) to 1 (black).
    long_sleeves
        Whether the shirt covers the forearms.
    height
        Body height, in meters.
    """

    shirt: Rgb = _SHIRT_COLORS[0]
    trousers: Rgb = _TROUSER_COLORS[0]
    skin: Rgb = _SKIN_COLORS[1]
    hair: Rgb = _HAIR_COLORS[0]
    stripes: float = 0.0
    long_sleeves: bool = True
    height: float = _REFERENCE_HEIGHT

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        """Return an appearance that is sampled with `rng`."""
        palettes = _SHIRT_COLORS, _TROUSER_COLORS, _SKIN_COLORS, _HAIR_COLORS
        shirt, trousers, skin, hair = (palette[rng.integers(len(palette))] for palette in palettes)
        stripes, long_sleeves = 0.35 * (rng.random() < 0.3), rng.random() < 0.6
        return cls(shirt, trousers, skin, hair, stripes, long_sleeves, rng.uniform(1.6, 1.88))


@dataclass(frozen=True)
class Person:
    """A walking person, labeled as foreground.

    Attributes
    ----------
    route
        The trajectory. The person is present only from `route.start` to `route.end`.
    look
        The appearance.
    restlessness
        The amplitude of idle motion: a standing person occasionally leans or raises an arm.
        With 0 the person stands motionless.
    """

    route: Route
    look: Look = Look()
    restlessness: float = 1.0

    def at(self, time: float) -> Model | None:
        """Return the geometry at `time` seconds, or None outside the route's time range."""
        if not self.route.start <= time <= self.route.end:
            return None
        pose = self.route.pose(time)
        scale = self.look.height / _REFERENCE_HEIGHT
        gait_phase = math.tau * pose.distance / (_STRIDE_LENGTH * scale)
        gait_amplitude = min(1.0, pose.speed)

        idle_amplitude = self.restlessness * (1 - gait_amplitude)
        idle_time = time + 977 * self.look.height  # the offset desynchronizes different people
        lean = idle_amplitude * 0.06 * _sample_sparse_noise(idle_time / 2.5)
        parts = self._make_torso_and_head(lean)
        for side in (-1, 1):
            swing = side * gait_amplitude * math.sin(gait_phase)
            lift = side * gait_amplitude * math.cos(gait_phase)
            gesture = idle_amplitude * abs(_sample_sparse_noise(idle_time / 1.5 + 500 * side))
            parts += self._make_leg(side, lean, swing, lift)
            parts += self._make_arm(side, lean, -swing, gesture)

        capsules = np.array(parts, CAPSULE_DTYPE)
        # Lower the body as the legs spread, so that one foot stays on the floor.
        leg_angle = 0.36 * gait_amplitude * math.sin(gait_phase)
        hip_drop = (_THIGH_LENGTH + _SHIN_LENGTH) * (1 - math.cos(leg_angle))
        for endpoint in ("start", "end"):
            capsules[endpoint] = (capsules[endpoint] - (0, hip_drop, 0)) * scale
            capsules[f"{endpoint}_radius"] *= scale
        body = Model(capsules=capsules, foreground=True, static=False)
        return body.placed(pose.x, pose.z, pose.heading)

    def _make_torso_and_head(self, x: float) -> list[_Capsule]:
        """Return both halves of the torso, the shoulders, the neck, the face and the hair."""
        look = self.look
        shirt = look.shirt, look.stripes
        return [
            ((x - 0.05, 1.03, 0), (x - 0.065, 1.35, 0), 0.112, 0.12, *shirt),
            ((x + 0.05, 1.03, 0), (x + 0.065, 1.35, 0), 0.112, 0.12, *shirt),
            ((x - 0.17, 1.41, 0), (x + 0.17, 1.41, 0), 0.068, 0.068, *shirt),
            ((x, 1.47, 0), (x, 1.57, 0.01), 0.05, 0.048, look.skin, 0),
            ((x, 1.59, 0.03), (x, 1.645, 0.015), 0.072, 0.088, look.skin, 0),
            ((x, 1.62, -0.03), (x, 1.665, -0.005), 0.078, 0.092, look.hair, 0),
        ]

    def _make_leg(self, side: int, lean: float, swing: float, lift: float) -> list[_Capsule]:
        knee_angle = 0.9 * max(0.0, lift)  # the knee bends while the leg swings forward
        pitch = 0.36 * swing + 0.3 * knee_angle
        hip = (side * 0.085 + lean, 0.92, 0.0)
        knee = _compute_limb_end(hip, _THIGH_LENGTH, pitch, -lean / 2)
        ankle = _compute_limb_end(knee, _SHIN_LENGTH, pitch - knee_angle, -lean / 2)
        toe = _compute_limb_end(ankle, 0.15, math.pi / 2 + (pitch - knee_angle) / 2)
        return [
            (hip, knee, 0.092, 0.064, self.look.trousers, 0),
            (knee, ankle, 0.064, 0.046, self.look.trousers, 0),
            (ankle, toe, 0.05, 0.04, _SHOE_COLOR, 0),
        ]

    def _make_arm(self, side: int, lean: float, swing: float, gesture: float) -> list[_Capsule]:
        look = self.look
        pitch = 0.4 * swing + 0.4 * gesture
        forearm_pitch = pitch + 0.25 + 0.3 * max(0.0, swing) + 1.5 * gesture
        shoulder = (side * 0.195 + lean, 1.4, 0.0)
        elbow_offset = side * (0.04 + 0.08 * gesture)
        elbow = _compute_limb_end(shoulder, _UPPER_ARM_LENGTH, pitch, elbow_offset)
        wrist = _compute_limb_end(elbow, _FOREARM_LENGTH, forearm_pitch)
        fingertip = _compute_limb_end(wrist, 0.07, forearm_pitch)
        color, stripes = (look.shirt, look.stripes) if look.long_sleeves else (look.skin, 0.0)
        return [
            (shoulder, elbow, 0.056, 0.046, look.shirt, look.stripes),
            (elbow, wrist, 0.044, 0.034, color, stripes),
            (wrist, fingertip, 0.033, 0.036, look.skin, 0),
        ]


def _compute_limb_end(joint: Point3D, length: float, pitch: float, dx: float = 0.0) -> Point3D:
    """Return the end of a limb that is rotated `pitch` radians forward from straight down."""
    x, y, z = joint
    return x + dx, y - length * math.cos(pitch), z + length * math.sin(pitch)


def _sample_sparse_noise(time: float) -> float:
    """Return soft-thresholded noise in -1..1, which is 0 most of the time."""
    value = sample_noise_1d(time)
    return math.copysign(max(0.0, 2 * abs(value) - 1), value)

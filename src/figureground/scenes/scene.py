"""`Scene`: objects, a camera and lighting, rendered as a stream of labeled frames."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from figureground.errors import SettingError
from figureground.frame import Frame, Image, Intrinsics, Mask, check_size
from figureground.scenes.camera import Camera, FloatArray
from figureground.scenes.lighting import Light
from figureground.scenes.rasterizer import Rasterizer
from figureground.scenes.renderer import RenderedFrame, Renderer
from figureground.scenes.sensor import Sensor, SensorSimulator
from figureground.scenes.shapes import Model, SceneObject
from figureground.scenes.textures import sample_noise_1d

_SHAKE_RATE = 7.0  # direction changes per second


class SceneFrame(Frame):
    """A simulated `Frame` with its ground truth. Iterating over a `Scene` creates these.

    Parameters
    ----------
    index, time
        The zero-based frame index, and the time in seconds from the start of the scene.
    color, depth
        The BGR image and the depth image, with simulated sensor noise.
    rendered
        The renderer's noise-free output, which provides `truth` and `true_depth`. Its type is
        internal.

    Attributes
    ----------
    truth
        CDnet labels: 255 for foreground, 50 for a moving shadow (scored as background), and 0 for
        background.
    true_depth
        Depth along the optical axis in meters, without noise or holes. It is infinite where the
        pixel's ray hits nothing.
    right
        The BGR image of the right camera, or None unless `stereo=True` was passed.
    """

    time: float

    def __init__(
        self, index: int, time: float, color: Image, depth: Image, rendered: RenderedFrame
    ) -> None:
        super().__init__(index, time, color, depth)
        self.truth: Mask = rendered.truth
        self.true_depth: FloatArray = rendered.depth
        self.right: Image | None = None


@dataclass(frozen=True, eq=False)
class Scene:
    """A simulated video. Each iteration over it yields the same `SceneFrame` sequence.

    Attributes
    ----------
    objects
        The contents of the scene: models, people, or any other `SceneObject`.
    duration
        The length, in seconds.
    name
        The name in reports and error messages.
    scored_from
        The time at which scoring starts, in seconds. Earlier frames are for learning the
        background.
    size
        Image width and height, in pixels.
    fps
        The frame rate.
    seed
        The random seed of the sensor noise and the camera shake.
    camera, light, sensor
        The viewpoint, the lighting and the noise parameters.
    moments
        The times of named events, in seconds.
    landmarks
        Named models that define the masks that `region` returns. They are not rendered.
    """

    objects: Sequence[SceneObject] = field(repr=False)
    _: KW_ONLY
    duration: float
    name: str = "scene"
    scored_from: float = 0.0
    size: tuple[int, int] = (320, 240)
    fps: float = 15.0
    seed: int = 0
    camera: Camera = field(default_factory=Camera, repr=False)
    light: Light = field(default_factory=Light, repr=False)
    sensor: Sensor = field(default_factory=Sensor, repr=False)
    moments: Mapping[str, float] = field(default_factory=dict, repr=False)
    landmarks: Mapping[str, Model] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        check_size(*self.size, "the scene")
        for name, value in (("duration", self.duration), ("fps", self.fps)):
            if not 0 < value < math.inf:
                raise SettingError(f"a scene's {name} must be positive and finite, got {value}")
        validate_seed(self.seed)

    def __len__(self) -> int:
        return self.get_frame_index(self.duration)

    def __iter__(self) -> Iterator[SceneFrame]:
        return self.frames()

    @property
    def scored(self) -> range:
        """The indices of the frames that are scored."""
        return range(self.get_frame_index(self.scored_from), len(self))

    @property
    def focal_length(self) -> float:
        """The focal length in pixels. Disparity is `focal_length * camera.baseline / depth`."""
        return self.camera.compute_focal_length(self.size[0])

    @property
    def intrinsics(self) -> Intrinsics:
        """The pinhole parameters of both cameras."""
        width, height = self.size
        return Intrinsics(self.focal_length, self.focal_length, (width - 1) / 2, (height - 1) / 2)

    def get_frame_index(self, time: float) -> int:
        """Return the index of the first frame at or after `time` seconds."""
        return math.ceil(round(time * self.fps, 6))

    def frames(self, *, stereo: bool = False) -> Iterator[SceneFrame]:
        """Return an iterator over all frames.

        Parameters
        ----------
        stereo
            Whether to render `SceneFrame.right` too.
        """
        context = _RenderContext(self)
        return (context.render_frame(index, stereo) for index in range(len(self)))

    def frame(self, index: int, *, stereo: bool = False) -> SceneFrame:
        """Render one frame. The result is identical to that frame of `frames`.

        Parameters
        ----------
        index
            The frame index, from 0 to `len(scene) - 1`.
        stereo
            Whether to render `SceneFrame.right` too.

        Raises
        ------
        SettingError
            If `index` is out of range.
        """
        if not 0 <= index < len(self):
            raise SettingError(
                f"frame index {index} is out of range: {self.name} has frames 0 to {len(self) - 1}"
            )
        return self._render_context.render_frame(index, stereo)

    def region(self, name: str) -> NDArray[np.bool_]:
        """Return the mask of a landmark.

        Parameters
        ----------
        name
            A key of `landmarks`.

        Returns
        -------
        numpy.ndarray
            An H×W boolean mask of the pixels that the landmark covers, without those where a
            model that is static at time 0 occludes it.

        Raises
        ------
        SettingError
            If there is no landmark of that name.
        """
        if name not in self.landmarks:
            available = ", ".join(self.landmarks) or "none"
            raise SettingError(f"{self.name} has no region {name!r}; its regions are: {available}")
        rasterizer = Rasterizer(self.camera.make_projection(self.size))
        depth_buffer = rasterizer.make_depth_buffer()
        occluders = [model for model in self.get_models(0) if model.static]
        list(rasterizer.draw_models(occluders, depth_buffer))  # fills depth_buffer
        depth_buffer += 0.01  # a landmark that is also an occluder must not hide itself
        mask = np.zeros(depth_buffer.shape, np.bool_)
        for fragments in rasterizer.draw_models([self.landmarks[name]], depth_buffer):
            mask[fragments.pixels] = True
        return mask.reshape(self.size[::-1])

    def get_models(self, time: float) -> list[Model]:
        """Return the geometry of every object that is present at `time` seconds."""
        models = (scene_object.at(time) for scene_object in self.objects)
        return [model for model in models if model is not None]

    @cached_property
    def _render_context(self) -> "_RenderContext":
        return _RenderContext(self)


class _RenderContext:
    """The renderers and noise tables of a scene. Each iterator owns one, which is freed with it."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._shake_pixels = scene.camera.shake * scene.size[0]
        self._margin = math.ceil(self._shake_pixels) + 1 if self._shake_pixels else 0
        self._sensor = SensorSimulator(scene.sensor, scene.size, scene.seed)
        self._left_renderer, self._right_renderer = (
            Renderer(
                scene.camera.make_projection(scene.size, right=right, margin=self._margin),
                scene.light,
            )
            for right in (False, True)
        )

    def render_frame(self, index: int, stereo: bool) -> SceneFrame:
        time = index / self._scene.fps
        models = self._scene.get_models(time)
        left = self._apply_shake(self._left_renderer.render_models(models, time), time)
        color = self._sensor.capture_color(left, index)
        depth = self._sensor.capture_depth(left, index)
        frame = SceneFrame(index, time, color, depth, left)
        frame.intrinsics = self._scene.intrinsics
        if stereo:
            right = self._apply_shake(self._right_renderer.render_models(models, time), time)
            frame.right = self._sensor.capture_color(right, index, right=True)
        return frame

    def _apply_shake(self, rendered: RenderedFrame, time: float) -> RenderedFrame:
        """Crop at a random offset: a small camera rotation shifts all depths equally."""
        if not self._margin:
            return rendered
        phase = time * _SHAKE_RATE + 331 * (self._scene.seed % 4096)
        left, top = (
            self._margin + self._shake_pixels * sample_noise_1d(phase + offset)
            for offset in (0, 2000.5)
        )
        return rendered.crop_subpixel(left, top, *self._scene.size)


def validate_seed(seed: int) -> None:
    """Raise `SettingError` if `seed` is negative."""
    if seed < 0:
        raise SettingError(f"a scene's seed must be 0 or greater, got {seed}")

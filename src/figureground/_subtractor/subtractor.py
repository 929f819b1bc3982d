"""`Subtractor`: the public interface to every background subtraction method."""

import threading
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self, override

import numpy as np
from numpy.typing import ArrayLike

from figureground._backend.protocol import create_backend
from figureground._config.method import Settings
from figureground._methods import DEFAULT_METHOD, METHODS, find_method
from figureground._methods.base import Components, Method
from figureground._subtractor import validation
from figureground._subtractor.initialization import estimate_background, sample_frames
from figureground._subtractor.input_format import InputFormat, ValidatedFrame, validate_frame
from figureground._subtractor.model_file import (
    SubtractorState,
    deserialize_state,
    load_state,
    serialize_state,
)
from figureground._subtractor.npz import write_arrays
from figureground.errors import InputError, SettingError, StateError
from figureground.frame import Frame, Image, Mask


class Background(NamedTuple):
    """The estimated background of a scene.

    Attributes
    ----------
    color
        A gray or 3-channel image with the dtype and channel order of the input, or None if the
        model has no color.
    depth
        float32 meters, with 0 where the background has no reliable depth, or None if the model
        has no depth.
    """

    color: Image | None
    depth: Image | None


class Subtractor:
    """Learn the background of one fixed camera, and segment the foreground of its frames.

    Calls from several threads are serialized by a lock.

    Parameters
    ----------
    method
        A method name, as listed by `figureground methods`.
    **settings
        Settings of the method, as listed by `figureground methods NAME`.

    Raises
    ------
    SettingError
        If the method or a setting is unknown, or a value is out of range.

    Examples
    --------
    >>> subtractor = Subtractor("harville")
    >>> frame = np.full((48, 64, 3), 40, np.uint8)
    >>> int(subtractor.apply(frame).max())
    0
    >>> frame[10:20, 10:20] = 200
    >>> int(np.count_nonzero(subtractor.apply(frame)))
    100
    """

    def __init__(self, /, method: str = DEFAULT_METHOD, **settings: object) -> None:
        validated = find_method(method).Settings.validate_options(settings)
        self._set_state(
            SubtractorState(method, validated, None, None, create_backend(validated.device))
        )

    def _set_state(self, state: SubtractorState) -> None:
        self._method_name, self._settings, self._input_format, self._model, self._backend = state
        self._latest_frame: ValidatedFrame | None = None
        self._lock = threading.Lock()

    @property
    def method(self) -> str:
        """The name of the method."""
        return self._method_name

    @property
    def settings(self) -> Settings:
        """All settings, including defaults. They are read-only; use `configure` to change them."""
        return self._settings

    @property
    def levels(self) -> tuple[float, float] | None:
        """The 16-bit values mapped to black and white in the latest frame, or None before any."""
        input_format = self._input_format
        return None if input_format is None else input_format.current_levels

    @property
    def disturbed(self) -> bool:
        """Whether the camera was moved or covered in the latest frame. Only `auto` detects it."""
        return self._model is not None and self._model.camera_tampered

    def apply(
        self,
        frame_or_color: Frame | ArrayLike | None = None,
        depth: ArrayLike | None = None,
        *,
        time: float | None = None,
        learn: bool = True,
        hold: ArrayLike | None = None,
        absorb: ArrayLike | None = None,
        out: Mask | None = None,
    ) -> Mask:
        """Compute the foreground mask of a frame, and update the model with the frame.

        The first frame initializes the background, so its mask is empty. With `device="cuda"`,
        any array may be on the GPU, and the mask has the same array library as the frame.

        Parameters
        ----------
        frame_or_color
            A `Frame`, or a gray, 3- or 4-channel image: uint8, uint16, or float in 0..1.
        depth
            Integer millimeters or float meters, unless the setting `depth_unit` is given.
            0, 65535, NaN, ±inf and negative values mark invalid pixels.
        time
            The timestamp in seconds. The default is that of the `Frame`, or else the previous
            timestamp plus 1 / `fps`.
        learn
            If False, the model is not updated, and the mask depends only on the model and this
            frame.
        hold
            A mask of pixels whose model is not updated, or True for all pixels.
        absorb
            A mask of pixels that become background immediately, or True for all pixels.
            `hold` takes precedence where both are set.
        out
            A C-contiguous H×W uint8 array to write the mask to, instead of a new array.

        Returns
        -------
        Mask
            H×W uint8, with 255 on the foreground.

        Raises
        ------
        InputError
            If an argument is invalid, or the size or channel count differs from that of the first
            frame. The model is then unchanged.
        """
        if time is None and isinstance(frame_or_color, Frame):
            time = frame_or_color.time
        with self._lock:
            backend = self._backend
            if self._settings.device == "cpu":
                # Nothing needs wrapping, and a mask that is allocated here needs no validation.
                frame = validate_frame(frame_or_color, depth, self._settings, backend)
                return self._process_frame(frame, time, learn, hold, absorb, out)
            with backend:
                frame = validate_frame(frame_or_color, depth, self._settings, backend)
                mask: Any = backend.allocate_mask(frame.shape) if out is None else out
                regions = backend.wrap_array(hold, "hold"), backend.wrap_array(absorb, "absorb")
                self._process_frame(frame, time, learn, *regions, backend.wrap_array(mask, "out"))
                return mask  # type: ignore[no-any-return]

    def _process_frame(
        self,
        frame: ValidatedFrame,
        time: float | None,
        learn: bool,
        hold: object,
        absorb: object,
        out: object,
    ) -> Mask:
        time = validation.check_time(time)
        old_format = self._input_format
        new_format = self._resolve_format(old_format, frame, learn).update_level_offset(frame)
        kernel_input = new_format.make_kernel_input(frame)
        hold_mask = validation.check_region_mask(hold, "hold", frame.shape)
        absorb_mask = validation.check_region_mask(absorb, "absorb", frame.shape)
        if out is None:
            mask = np.empty(frame.shape, np.uint8)
        else:
            mask = validation.check_output_mask(out, frame.shape, kernel_input.images)
        if hold_mask is not None:
            kernel_input = kernel_input.with_freeze_mask(hold_mask)

        # All arguments are valid, so the state may change from here on.
        if learn:
            self._latest_frame = frame
        if self._model is None or old_format is None or new_format.levels != old_format.levels:
            if learn:
                model = self._create_model(new_format)
                model.initialize(kernel_input, time)
                self._input_format, self._model = new_format, model
            mask.fill(0)
            return mask
        if new_format.has_depth != self._model.shape.has_depth:
            self._model = self._model.with_settings(self._settings, new_format.model_shape)
        if learn:
            self._input_format = new_format
        if learn and absorb_mask is not None:
            frozen_mask = np.logical_not(absorb_mask)
            if hold_mask is not None:
                frozen_mask = np.logical_or(frozen_mask, hold_mask)
            self._model.absorb(kernel_input.with_freeze_mask(frozen_mask))
        self._model.apply(kernel_input, mask, time=time, learn=bool(learn))
        return mask

    def prime(self, frames: Iterable[Frame | ArrayLike | tuple[ArrayLike, ArrayLike]]) -> None:
        """Replace the model with one that is initialized from a whole recording.

        Each pixel is set to its temporal median, so an object that occludes a pixel in fewer than
        half of the frames is detected from frame 0. At most 48 frames are kept in memory.

        Parameters
        ----------
        frames
            `Frame` objects, color images, or (color, depth) tuples.

        Raises
        ------
        InputError
            If `frames` is empty or contains an invalid frame. The model is then unchanged.
        """
        with self._lock:
            input_format = None

            def validate_frames() -> Iterator[ValidatedFrame]:
                nonlocal input_format
                for images in frames:
                    color, depth = images if isinstance(images, tuple) else (images, None)
                    with self._backend:
                        frame = validate_frame(color, depth, self._settings, self._backend)
                    input_format = self._resolve_format(input_format, frame, learn=True)
                    yield frame

            samples = sample_frames(validate_frames())
            if input_format is None:
                raise InputError("there are no frames to learn from")
            model = self._create_model(input_format)
            background = estimate_background(samples, self._settings.background_quantile)
            input_format = input_format.update_level_offset(background)
            model.prime(input_format.make_kernel_input(background))
            self._input_format, self._model, self._latest_frame = input_format, model, None

    def _create_model(self, input_format: InputFormat) -> Method[Any]:
        return METHODS[self._method_name](self._settings, input_format.model_shape, self._backend)

    def _resolve_format(
        self, input_format: InputFormat | None, frame: ValidatedFrame, learn: bool
    ) -> InputFormat:
        """Check `frame` against `input_format`, and return the format that applies to it.

        With `learn`, the frame may recalibrate the levels or add depth to the format.
        """
        if frame.depth is not None and not METHODS[self._method_name].uses_depth:
            names = ", ".join(name for name, method in METHODS.items() if method.uses_depth)
            raise InputError(f"{self._method_name} does not use depth; these methods do: {names}")
        input_format = input_format or InputFormat.from_first_frame(frame, self._settings)
        input_format.check_frame(frame)
        if self._settings.roi is not None:
            validation.check_same_size("roi", self._settings.roi.shape, frame.shape)
        if learn:
            input_format = input_format.recalibrate_levels(frame, self._settings)
        if learn and frame.depth is not None and not input_format.has_depth:
            depth_fields = {"has_depth": True, "depth_noise": frame.depth_noise}
            return input_format.model_copy(update=depth_fields)
        return input_format

    def _require_model(self) -> tuple[InputFormat, Method[Any]]:
        if self._input_format is None or self._model is None:
            raise StateError("nothing has been learned yet; apply a frame first")
        return self._input_format, self._model

    def background(self) -> Background:
        """Return the model's current estimate of the background.

        Returns
        -------
        Background
            The color image and the depth image.

        Raises
        ------
        StateError
            If no frame has been learned.
        """
        with self._lock:
            input_format, model = self._require_model()
            color, depth = model.get_background()
            to_rgb = self._settings.channels == "rgb"
        if color is not None:
            color = input_format.convert_model_colors(color, to_rgb=to_rgb)
        return Background(color, depth)

    def score(
        self, frame_or_color: Frame | ArrayLike | None = None, depth: ArrayLike | None = None
    ) -> Image:
        """Compute each pixel's foreground score against the current model, before any cleanup.

        Parameters
        ----------
        frame_or_color, depth
            As for `apply`. The default is the latest frame that was learned. That frame is not
            copied, so call `score` before drawing on it.

        Returns
        -------
        Image
            H×W float32 from 0 to 1, where 0.5 is the foreground threshold.

        Raises
        ------
        StateError
            If no frame has been learned, or there is no frame to score.
        """
        with self._lock, self._backend:
            input_format, model = self._require_model()
            frame = self._latest_frame
            if frame_or_color is not None or depth is not None:
                frame = validate_frame(frame_or_color, depth, self._settings, self._backend)
                input_format = self._resolve_format(input_format, frame, learn=False)
                input_format = input_format.update_level_offset(frame)
            if frame is None:
                raise StateError("there is no frame to score; pass one, or apply one first")
            distance = model.compute_distance(input_format.make_kernel_input(frame))
            if self._settings.roi is not None:
                distance[self._settings.roi == 0] = 0
            return np.asarray(distance / (1 + distance))

    def saturated(self) -> Mask:
        """Return the pixels whose variance is too large to detect foreground (Bouttefroy §3).

        Returns
        -------
        Mask
            H×W uint8, with 255 on saturated pixels.

        Raises
        ------
        SettingError
            Unless the method is `stauffer-grimson`, `lee` or `bouttefroy`.
        StateError
            If no frame has been learned.
        """
        with self._lock:
            return self._require_model()[1].get_saturated_mask() * np.uint8(255)

    def components(self) -> Components:
        """Return a copy of every pixel's Gaussian mixture.

        Returns
        -------
        Components
            The weights, means and variances, and which components are background.

        Raises
        ------
        StateError
            If no frame has been learned.
        """
        with self._lock:
            return self._require_model()[1].get_components()

    def configure(self, /, **settings: object) -> None:
        """Change settings, and keep the learned model.

        Parameters
        ----------
        **settings
            New values. Settings that are not given keep their current values.

        Raises
        ------
        SettingError
            If a value is invalid, or if the setting can change only after `reset`. The subtractor
            is then unchanged.
        """
        with self._lock:
            old_settings = self._settings
            new_settings = old_settings.validate_options({**dict(old_settings), **settings})
            same_device = new_settings.device == old_settings.device
            backend = self._backend if same_device else create_backend(new_settings.device)
            if self._model is not None:
                for name in old_settings.REQUIRES_RESET:
                    if getattr(new_settings, name) != getattr(old_settings, name):
                        raise SettingError(
                            f"changing {name} would invalidate the learned model; "
                            "call reset() first"
                        )
                if new_settings.roi is not None:
                    frame_shape = self._model.shape[:2]
                    validation.check_same_size("roi", new_settings.roi.shape, frame_shape)
                model = self._model if backend is self._backend else self._model.to_backend(backend)
                self._model = model.with_settings(new_settings, model.shape)
            if backend is not self._backend:
                self._backend, self._latest_frame = backend, None
            self._settings = new_settings

    def reset(self) -> None:
        """Discard the learned model and the frame size, and keep the settings."""
        with self._lock:
            self._input_format = self._model = self._latest_frame = None

    def save(self, path: str | PathLike[str]) -> None:
        """Write the settings and the learned model to a `.npz` file, atomically.

        Parameters
        ----------
        path
            The file to create or replace. No extension is added.

        Raises
        ------
        FileError
            If the file cannot be written. An existing file is then unchanged.
        """
        write_arrays(self.__getstate__(), Path(path))

    @classmethod
    def load(cls, path: str | PathLike[str], *, device: str | None = None) -> Self:
        """Read a subtractor that `save` wrote, in this release or an earlier one.

        Parameters
        ----------
        path
            The model file.
        device
            "cpu" or "cuda". The default is the device that the model was saved from.

        Returns
        -------
        Subtractor
            A subtractor that continues exactly as the saved one would have.

        Raises
        ------
        FileError
            If the file cannot be read.
        InputError
            If the file is corrupt, or is not a model file.
        """
        subtractor = cls.__new__(cls)
        subtractor._set_state(load_state(Path(path), device))
        return subtractor

    @override
    def __getstate__(self) -> dict[str, Image]:
        with self._lock:
            state = SubtractorState(
                self._method_name, self._settings, self._input_format, self._model, self._backend
            )
            return serialize_state(state)

    def __setstate__(self, arrays: dict[str, Image]) -> None:
        self._set_state(deserialize_state(arrays))

    @override
    def __repr__(self) -> str:
        overrides = self._settings.model_dump(exclude_defaults=True)
        keywords = "".join(f", {name}={value!r}" for name, value in overrides.items())
        return f"Subtractor({self._method_name!r}{keywords})"

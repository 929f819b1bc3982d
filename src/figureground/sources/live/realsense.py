"""RealSense cameras, and playback of their recordings, through the RealSense SDK."""

from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from time import monotonic
from typing import Any

import numpy as np

from figureground.errors import CameraError, require_extra
from figureground.frame import CameraModel, Frame, Intrinsics
from figureground.sources.live.reader import CAMERA_TIMEOUT_SECONDS
from figureground.sources.rgbd.calibration import RgbdCalibration, is_fisheye, make_pose
from figureground.sources.video.timestamps import Timeline

POLL_INTERVAL_MILLISECONDS = 100


class RealSenseConnection:
    """A running SDK pipeline with a color stream and a depth stream.

    Parameters
    ----------
    device
        A serial number, the path of a recording, or an empty string for any attached camera.
    depth_unit
        Meters per raw depth value. By default, the depth scale that the device reports.
    """

    def __init__(self, device: str, depth_unit: float | None) -> None:
        with require_extra("realsense", "a RealSense camera"):
            self._sdk = sdk = import_module("pyrealsense2")
        name = f"realsense:{device}".removesuffix(":")
        self.is_endless = not device.endswith((".bag", ".db3"))
        config = sdk.config()
        if self.is_endless:
            if device:
                config.enable_device(device)
            config.enable_stream(sdk.stream.depth, sdk.format.z16)
            config.enable_stream(sdk.stream.color, sdk.format.rgb8)
        else:
            config.enable_device_from_file(device, repeat_playback=False)
        try:
            self._pipeline = sdk.pipeline()
            # Without a camera, `start` would block for 15 seconds.
            if self.is_endless and not _is_attached(sdk, device):
                raise CameraError(f"cannot open {name}: there is no such camera")
            pipeline_profile = self._pipeline.start(config)
            self._device = pipeline_profile.get_device()
            color_profile, depth_profile = (
                pipeline_profile.get_stream(stream_type).as_video_stream_profile()
                for stream_type in (sdk.stream.color, sdk.stream.depth)
            )
            depth_unit = depth_unit or self._device.first_depth_sensor().get_depth_scale()
            extrinsics = depth_profile.get_extrinsics_to(color_profile)
        except RuntimeError as error:
            raise CameraError(f"cannot open {name}: {error}") from error
        rotation = np.reshape(extrinsics.rotation, (3, 3), order="F")
        self._calibration = RgbdCalibration(
            name,
            depth_unit,
            _read_camera(color_profile),
            _read_camera(depth_profile),
            make_pose(rotation, extrinsics.translation),
        )
        self.fps = float(color_profile.fps())
        color_format = color_profile.format()
        if color_format not in (sdk.format.rgb8, sdk.format.bgr8):
            self.close()
            raise CameraError(
                f"{name} has the unsupported color format {color_format}; open the file by its path"
            )
        self._bgr_channel_order = [2, 1, 0] if color_format == sdk.format.rgb8 else [0, 1, 2]

    def read_frames(self, shape: tuple[int, ...] | None) -> Iterator[Frame]:
        """Yield frames. `shape` is ignored, because every connection has the same resolution."""
        timeline = Timeline(self.fps)
        for frameset in self._receive_framesets():
            color, depth = frameset.get_color_frame(), frameset.get_depth_frame()
            if color:
                timeline.advance_frame(color.get_timestamp() / 1000)
                # Both are copied, because the SDK's buffers come from a small pool.
                bgr = np.take(np.asarray(color.get_data()), self._bgr_channel_order, axis=2)
                raw_depth = np.array(depth.get_data()) if depth else None
                yield self._calibration.make_frame(0, timeline.time, bgr, raw_depth)

    def close(self) -> None:
        """Stop the pipeline."""
        # Stopping an unplugged camera fails, but leaves nothing to release.
        with suppress(RuntimeError):
            self._pipeline.stop()

    def _receive_framesets(self) -> Iterator[Any]:
        wait_start = monotonic()
        while monotonic() - wait_start < CAMERA_TIMEOUT_SECONDS:
            try:
                received, frameset = self._pipeline.try_wait_for_frames(POLL_INTERVAL_MILLISECONDS)
            except RuntimeError as error:
                raise CameraError(str(error)) from error
            if received:
                yield frameset
                wait_start = monotonic()
            elif self._is_playback_finished():
                return
        raise CameraError(f"no frame within {CAMERA_TIMEOUT_SECONDS:g} s")

    def _is_playback_finished(self) -> bool:
        stopped = self._sdk.playback_status.stopped
        return not self.is_endless and bool(self._device.as_playback().current_status() == stopped)


def _is_attached(sdk: Any, serial_number: str) -> bool:
    """Return whether the camera with `serial_number` is attached, or any camera if it is empty."""
    attached = [device.get_info(sdk.camera_info.serial_number) for device in sdk.context().devices]
    return serial_number in attached if serial_number else bool(attached)


def _read_camera(stream_profile: Any) -> CameraModel:
    parameters = stream_profile.get_intrinsics()
    return CameraModel(
        Intrinsics(parameters.fx, parameters.fy, parameters.ppx, parameters.ppy),
        parameters.width,
        parameters.height,
        tuple(parameters.coeffs),
        is_fisheye(str(parameters.model)),
    )

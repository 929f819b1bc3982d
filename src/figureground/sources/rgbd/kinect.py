"""Azure Kinect recordings: Matroska, with COLOR and DEPTH tracks and an attached calibration."""

import json
from collections.abc import Mapping, Set
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from figureground._config.source import SourceOptions
from figureground.frame import CameraModel, DepthNoise, Image, Intrinsics
from figureground.sources.base import Modality, ReadErrorLog
from figureground.sources.rgbd.calibration import (
    RgbdCalibration,
    make_pose,
    wrap_calibration_errors,
)
from figureground.sources.rgbd.reader import RgbdReader
from figureground.sources.video.stream import VideoFileStream, open_container

# The manufacturer's bound. The time-of-flight error is modeled as independent of range.
DEPTH_NOISE = DepthNoise(0.017, 0)
# The narrow field-of-view depth modes crop the square sensor. Maps each mode's (width, height) to
# the side length of the sensor after binning, and the left and top offsets of the crop.
DEPTH_MODE_CROPS = {(640, 576): (1024, 192, 180), (320, 288): (512, 96, 90)}
CALIBRATION_FILENAME = "calibration.json"
TRACK_TITLES: dict[Modality, str] = {"color": "COLOR", "depth": "DEPTH"}
# The track list and the calibration are well within this many bytes from the start of the file.
MAX_HEADER_SIZE = 65_536
# The ID and size bytes of a Matroska Name element that has five characters.
TRACK_NAME_PREFIX = bytes.fromhex("536e85")


def open_kinect(path: Path, options: SourceOptions, error_log: ReadErrorLog) -> RgbdReader | None:
    """Open `path`, or return None if it is not a Matroska file with a DEPTH track."""
    if path.suffix.lower() != ".mkv" or not path.is_file():
        return None
    with open_container(path) as container:
        tracks = {track.metadata.get("title"): track for track in container.streams.video}
        _report_damaged_tracks(tracks.keys(), path, error_log)
        if "DEPTH" not in tracks:
            return None
        calibration = _read_calibration(container, tracks, path, options.depth_unit)
        stream_indexes = {
            modality: tracks[title].index
            for modality, title in TRACK_TITLES.items()
            if title in tracks
        }

    streams: dict[Modality, VideoFileStream] = {}
    with ExitStack() as cleanup:
        for modality, stream_index in stream_indexes.items():
            stream = VideoFileStream(
                open_container(path),
                path,
                modality,
                error_log,
                stream_index=stream_index,
                threads=options.threads,
                has_fixed_size=True,
            )
            streams[modality] = cleanup.enter_context(closing(stream))
            stream.first_timestamp = _read_first_timestamp(path, stream_index)
        cleanup.pop_all()
    if "color" in streams:
        streams["depth"].name = calibration.name
    return RgbdReader(streams.get("color"), streams["depth"], calibration, error_log)


def _report_damaged_tracks(titles: Set[str | None], path: Path, error_log: ReadErrorLog) -> None:
    """Report a COLOR or DEPTH track that was recorded, but is missing from `titles`.

    The evidence is a track with an unknown title, or the missing title in the file header.
    """
    # FFmpeg silently skips a track entry that it cannot parse, so search the raw bytes.
    with path.open("rb") as file:
        header = file.read(MAX_HEADER_SIZE)
    if CALIBRATION_FILENAME.encode() not in header:
        return
    unknown_titles = titles - {*TRACK_TITLES.values(), "IR"}
    for title in TRACK_TITLES.values():
        if title not in titles and (unknown_titles or TRACK_NAME_PREFIX + title.encode() in header):
            error_log.report_error(f"the {title} track of {path} is damaged, and cannot be found")


def _read_first_timestamp(path: Path, stream_index: int) -> float:
    """Read the first packet's timestamp, because `start_time` is an estimate for a late track."""
    # Errors are ignored here, because reading the stream encounters and reports them again.
    with open_container(path) as container, suppress(av.FFmpegError):
        for packet in container.demux(stream_index):
            return float((packet.pts or 0) * packet.time_base) if packet.size else 0
    return 0


def _read_calibration(
    container: InputContainer,
    tracks: Mapping[str | None, av.VideoStream],
    path: Path,
    depth_unit: float | None,
) -> RgbdCalibration:
    name = f"the depth track of {path}"
    attachments = {attachment.name: attachment for attachment in container.streams.attachments}
    if CALIBRATION_FILENAME not in attachments:
        return RgbdCalibration(name, depth_unit)
    with wrap_calibration_errors(f"the {CALIBRATION_FILENAME} inside {path}"):
        document = json.loads(attachments[CALIBRATION_FILENAME].data.rstrip(b"\0"))
        entries = {
            entry["Purpose"].removeprefix("CALIBRATION_CameraPurpose"): entry
            for entry in document["CalibrationInformation"]["Cameras"]
        }
        depth_entry = entries["Depth"]
        depth_camera = _parse_depth_camera(depth_entry, tracks["DEPTH"])
        if "COLOR" not in tracks:
            return RgbdCalibration(
                name, depth_unit, depth_camera=depth_camera, depth_noise=DEPTH_NOISE
            )
        color_entry = entries["PhotoVideo"]
        color_camera = _parse_color_camera(color_entry, tracks["COLOR"])
        depth_to_color = _parse_pose(color_entry) @ np.linalg.inv(_parse_pose(depth_entry))
        return RgbdCalibration(
            name, depth_unit, color_camera, depth_camera, depth_to_color, DEPTH_NOISE
        )


def _parse_depth_camera(entry: Mapping[str, Any], track: av.VideoStream) -> CameraModel:
    width, height = track.cctx.width, track.cctx.height
    sensor_side, left, top = DEPTH_MODE_CROPS.get((width, height), (width, 0, 0))
    return _parse_camera(entry, (width, height), (sensor_side, sensor_side), (left, top))


def _parse_color_camera(entry: Mapping[str, Any], track: av.VideoStream) -> CameraModel:
    # Every color mode scales the sensor to the image width, and crops the rows symmetrically.
    width, height = track.cctx.width, track.cctx.height
    sensor_height = width * entry["SensorHeight"] / entry["SensorWidth"]
    crop_offset = 0, (sensor_height - height) / 2
    return _parse_camera(entry, (width, height), (width, sensor_height), crop_offset)


def _parse_camera(
    entry: Mapping[str, Any],
    image_size: tuple[int, int],
    sensor_size: tuple[float, float],
    crop_offset: tuple[float, float],
) -> CameraModel:
    """Convert the intrinsics in `entry` to pixels.

    They are stored normalized by the sensor size, with the origin at the first pixel's corner.
    """
    parameters = entry["Intrinsics"]["ModelParameters"]
    cx, cy, fx, fy, k1, k2, k3, k4, k5, k6, _, _, p2, p1 = parameters[:14]
    intrinsics = Intrinsics(
        fx * sensor_size[0],
        fy * sensor_size[1],
        cx * sensor_size[0] - crop_offset[0] - 0.5,
        cy * sensor_size[1] - crop_offset[1] - 0.5,
    )
    return CameraModel(intrinsics, *image_size, (k1, k2, p1, p2, k3, k4, k5, k6))


def _parse_pose(entry: Mapping[str, Any]) -> Image:
    return make_pose(np.reshape(entry["Rt"]["Rotation"], (3, 3)), entry["Rt"]["Translation"])

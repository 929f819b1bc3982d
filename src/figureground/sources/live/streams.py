"""Cameras that FFmpeg reads: RTSP, RTMP and HTTP streams, and webcams."""

import errno
import re
import ssl
import sys
from collections.abc import Callable, Iterator
from functools import partial
from time import monotonic, sleep

import av
from av.container import InputContainer
from av.format import Flags
from av.video.reformatter import VideoReformatter

from figureground.errors import CameraError, InputError, SettingError
from figureground.frame import Frame, check_size
from figureground.sources.base import FrameReader, ReadErrorLog
from figureground.sources.live.reader import CAMERA_TIMEOUT_SECONDS, LiveReader
from figureground.sources.redaction import redact_name
from figureground.sources.rgbd.calibration import RgbdCalibration
from figureground.sources.rgbd.reader import RgbdReader
from figureground.sources.video.pixel_format import PixelConverter
from figureground.sources.video.stream import (
    DECODER_OPTIONS,
    VideoFileStream,
    get_nominal_fps,
    select_video_stream,
)
from figureground.sources.video.timestamps import Timeline

URL_PATTERN = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
SUPPORTED_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https")
TLS_SCHEMES = ("rtsps", "rtmps", "https")
V4L_DEVICE_PATTERN = re.compile(r"/dev/(video\d+|v4l/.+)")
# For each platform, FFmpeg's input device and the template of its device names.
WEBCAM_DRIVERS = {
    "linux": ("v4l2", "/dev/video{}"),
    "darwin": ("avfoundation", "{}:none"),
    "win32": ("dshow", "video={}"),
}
NETWORK_OPTIONS = {
    # "file" is omitted so that a remote playlist cannot reference local files.
    "protocol_whitelist": "http,https,httpproxy,rtmp,rtmps,rtp,tcp,tls,udp,crypto",
    "fpsprobesize": "4",
}
RTSP_OPTIONS = {
    # Over UDP, packet loss causes decoding artifacts that would be detected as foreground.
    "rtsp_flags": "prefer_tcp",
    "allowed_media_types": "video",
}
# For these formats, Content-Length is the size of a playlist or of one image, not of the video.
UNSIZED_FORMATS = ("dash", "hls", "mpjpeg")


class FfmpegConnection:
    """A connection to a network camera or webcam. It takes ownership of `container`."""

    is_endless = True

    def __init__(
        self, container: InputContainer, name: str, error_log: ReadErrorLog, threads: int | None
    ) -> None:
        self._container = container
        self._name = name
        self._error_log = error_log
        try:
            self._stream = select_video_stream(container, name, "color", threads=threads)
        except InputError:
            self.close()
            raise
        self.fps = get_nominal_fps(self._stream)

    def read_frames(self, shape: tuple[int, ...] | None) -> Iterator[Frame]:
        """Yield frames, resized to `shape` or else to the size of the first frame."""
        converter, resizer = PixelConverter(), VideoReformatter()
        last_reported_shape = shape
        for video_frame, time in self._assign_times(self._decode_frames()):
            check_size(video_frame.width, video_frame.height, self._name)
            decoded_shape = video_frame.height, video_frame.width
            height, width = shape = shape or decoded_shape
            if decoded_shape != shape:
                if decoded_shape != last_reported_shape:
                    self._error_log.report_error(
                        f"{self._name} changed resolution to {video_frame.width}×"
                        f"{video_frame.height}; its frames are resized to the initial "
                        f"{width}×{height}"
                    )
                last_reported_shape = decoded_shape
                video_frame = resizer.reformat(video_frame, width, height, threads=1)
            yield Frame(0, time, converter.convert_color(video_frame))

    def close(self) -> None:
        """Disconnect from the camera."""
        self._container.close()

    def _decode_frames(self) -> Iterator[av.VideoFrame]:
        has_decoded_frame = False
        try:
            for packet in self._container.demux(self._stream):
                try:
                    video_frames = packet.decode()
                except av.FFmpegError:
                    # Errors are expected before the first keyframe, for lack of a reference frame.
                    if has_decoded_frame:
                        self._error_log.report_error(f"{self._name}: a frame could not be decoded")
                    continue
                has_decoded_frame = has_decoded_frame or bool(video_frames)
                yield from video_frames
            return
        except av.FFmpegError as error:
            reason = _describe_error(error)
        # Raised outside the handler to avoid chaining FFmpeg's error, which contains the full URL.
        raise CameraError(reason)

    def _assign_times(
        self, video_frames: Iterator[av.VideoFrame]
    ) -> Iterator[tuple[av.VideoFrame, float]]:
        container_format = self._container.format
        # For Motion JPEG, FFmpeg synthesizes timestamps at 25 fps, so arrival times are used.
        has_timestamps = not container_format.flags & Flags.no_timestamps.value
        timeline, start_time = Timeline(self.fps), monotonic()
        for video_frame in video_frames:
            timeline.advance_frame(video_frame.time if has_timestamps else monotonic())
            if container_format.name == "hls":
                # A segment delivers seconds of video at once, which would overflow the buffer.
                sleep(min(max(0, start_time + timeline.time - monotonic()), 1))
            yield video_frame, timeline.time


def open_url(url: str, error_log: ReadErrorLog, threads: int | None) -> FrameReader:
    """Open `url` as a recording if it is a file on a server, or else as a live camera."""
    name = redact_name(url)
    scheme, _, remainder = url.partition(":")
    if (scheme := scheme.lower()) not in SUPPORTED_SCHEMES:
        raise SettingError(
            f"{name} cannot be read; the URL scheme should be one of {', '.join(SUPPORTED_SCHEMES)}"
        )
    options = _build_network_options(scheme)
    connect = partial(_open_live_container, f"{scheme}:{remainder}", name, None, options)
    container = connect()
    if _is_remote_file(container):
        stream = VideoFileStream(container, name, "color", error_log, threads=threads)
        return RgbdReader(stream, None, RgbdCalibration(name), error_log)
    return _create_live_reader(container, connect, name, error_log, threads)


def _build_network_options(scheme: str) -> dict[str, str]:
    options = NETWORK_OPTIONS | (RTSP_OPTIONS if scheme.startswith("rtsp") else {})
    if scheme in TLS_SCHEMES:
        options["tls_verify"] = "1"
        # FFmpeg uses the CA path of the system on which it was built, and ignores SSL_CERT_FILE.
        if ca_file := ssl.get_default_verify_paths().cafile:
            options["ca_file"] = ca_file
    return options


def _is_remote_file(container: InputContainer) -> bool:
    """Return whether `container` is a finite file, which can be read at any speed."""
    has_size = (container.size or 0) > 0 and container.format.name not in UNSIZED_FORMATS
    has_duration = container.duration and container.duration_estimation_method != "bitrate"
    return bool(has_size or has_duration)


def open_webcam(name: str, error_log: ReadErrorLog, threads: int | None) -> FrameReader:
    """Open the webcam `name`: ``webcam``, ``webcam:DEVICE`` or a Video4Linux device path."""
    driver, device_template = WEBCAM_DRIVERS.get(sys.platform, WEBCAM_DRIVERS["linux"])
    if V4L_DEVICE_PATTERN.fullmatch(name):
        device = name
    else:
        device = device_template.format(name.partition(":")[2] or 0)
    # Apple's cameras reject AVFoundation's default of 29.97 fps.
    options = {"framerate": "30"} if driver == "avfoundation" else {}
    connect = partial(_open_live_container, device, name, driver, options)
    return _create_live_reader(connect(), connect, name, error_log, threads)


def _create_live_reader(
    container: InputContainer,
    connect: Callable[[], InputContainer],
    name: str,
    error_log: ReadErrorLog,
    threads: int | None,
) -> FrameReader:
    def reconnect() -> FfmpegConnection:
        return FfmpegConnection(connect(), name, error_log, threads)

    initial_connection = FfmpegConnection(container, name, error_log, threads)
    return LiveReader(name, reconnect, error_log, initial_connection)


def _open_live_container(
    address: str, name: str, driver: str | None, options: dict[str, str]
) -> InputContainer:
    """Connect to `address`. Error messages use the redacted `name` instead."""
    timeout, start_time = CAMERA_TIMEOUT_SECONDS, monotonic()
    try:
        return av.open(
            address, "r", driver, DECODER_OPTIONS, container_options=options, timeout=timeout
        )
    except av.FFmpegError as error:
        # FFmpeg's RTSP client reports a timeout as invalid data.
        timed_out = isinstance(error, av.InvalidDataError) and monotonic() - start_time >= timeout
        reason = _describe_timeout() if timed_out else _describe_error(error)
        if error.errno == errno.EIO and "tls_verify" in options:
            reason += ", or its certificate is not trusted (SSL_CERT_FILE sets the CA bundle)"
    # Raised outside the handler to avoid chaining FFmpeg's error, which contains the full URL.
    raise CameraError(f"cannot open {name}: {reason}")


def _describe_timeout() -> str:
    return f"no response within {CAMERA_TIMEOUT_SECONDS:g} s"


def _describe_error(error: av.FFmpegError) -> str:
    """Describe `error` without the URL, which may contain credentials."""
    if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
        return "the user name or the password was rejected"
    if isinstance(error, av.HTTPNotFoundError):
        return "the server has no stream at that path"
    if isinstance(error, av.ExitError) or error.errno == errno.ETIMEDOUT:
        return _describe_timeout()
    if isinstance(error, av.InvalidDataError):
        return "the response is not a video stream"
    if error.errno == errno.ENOENT:
        return "there is no such camera"
    if error.errno == errno.EIO:
        return "its host name is unknown, or the connection was lost"
    return str(error.strerror).lower()

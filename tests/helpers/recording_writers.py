"""Writers for synthetic ROS bags, Azure Kinect recordings and RealSense recordings."""

import json
import struct
import time
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from helpers.synthetic_media import EPOCH, HEIGHT, WIDTH

FOCAL_LENGTH = 50.0
PRINCIPAL_POINT = (WIDTH - 1) / 2, (HEIGHT - 1) / 2
GRAY_ENCODINGS = {"uint8": "mono8", "uint16": "16UC1", "float32": "32FC1"}
ROS1_TYPESTORE = get_typestore(Stores.ROS1_NOETIC)
ROS1_TYPESTORE.register(
    get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
)
ROS2_TYPESTORE = get_typestore(Stores.ROS2_HUMBLE)


class BagWriter:
    """Writes a ROS 1 bag if `path` ends in .bag, or else a ROS 2 bag.

    Each `time` is a log time in seconds since `EPOCH`. The image writers also accept the header
    fields `frame_id` and `stamp`, an absolute timestamp that defaults to the log time.
    """

    def __init__(self, path, storage="SQLITE3", compress=False):
        self._is_ros1 = path.suffix == ".bag"
        self._typestore = ROS1_TYPESTORE if self._is_ros1 else ROS2_TYPESTORE
        self._connections = {}
        if self._is_ros1:
            self._writer = rosbag1.Writer(path)
            if compress:
                self._writer.set_compression(rosbag1.Writer.CompressionFormat.LZ4)
        else:
            plugin = rosbag2.StoragePlugin[storage]
            self._writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)

    def __enter__(self):
        self._writer.open()
        return self

    def __exit__(self, *_):
        self._writer.close()

    def write_image(
        self, topic, image, time=0, encoding=None, *, width=None, edit_bytes=bytes, **header_fields
    ):
        """Write a raw image. A smaller `width` turns the remaining columns into row padding."""
        encoding = encoding or ("bgr8" if image.ndim == 3 else GRAY_ENCODINGS[image.dtype.name])
        data = np.frombuffer(image.tobytes(), np.uint8)
        header = self._make_header(time, **header_fields)
        size = len(image), width or image.shape[1]
        layout = encoding, image.dtype.byteorder == ">", data.size // len(image)
        message = self._make_message("sensor_msgs/Image", header, *size, *layout, data)
        self._write_message(topic, time, message, edit_bytes)

    def write_compressed_image(self, topic, encoded, format, time=0, **header_fields):
        fields = self._make_header(time, **header_fields), format, np.frombuffer(encoded, np.uint8)
        self._write_message(topic, time, self._make_message("sensor_msgs/CompressedImage", *fields))

    def write_camera_info(self, topic, scale=1):
        """Write the calibration of a pinhole camera of `scale` times the default image size."""
        width, height = int(WIDTH * scale), int(HEIGHT * scale)
        fx = fy = FOCAL_LENGTH * scale
        k = np.array([[fx, 0, (width - 1) / 2], [0, fy, (height - 1) / 2], [0, 0, 1]])
        matrices = np.zeros(5), k.ravel(), np.eye(3).ravel(), np.c_[k, np.zeros(3)].ravel()
        roi = self._make_message("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        fields = self._make_header(0), height, width, "plumb_bob", *matrices, 0, 0, roi
        self._write_message(topic, 0, self._make_message("sensor_msgs/CameraInfo", *fields))

    def write_static_transform(self, parent, child, translation, rotation=(0, 0, 0, 1)):
        transform = self._make_message(
            "geometry_msgs/Transform",
            self._make_message("geometry_msgs/Vector3", *translation),
            self._make_message("geometry_msgs/Quaternion", *rotation),
        )
        header = self._make_header(0, frame_id=parent)
        edge = self._make_message("geometry_msgs/TransformStamped", header, child, transform)
        self._write_message("/tf_static", 0, self._make_message("tf2_msgs/TFMessage", [edge]))

    def _make_header(self, time, frame_id="camera", stamp=None):
        nanoseconds = _convert_to_unix_nanoseconds(time) if stamp is None else round(stamp * 1e9)
        timestamp = self._make_message("builtin_interfaces/Time", *divmod(nanoseconds, 10**9))
        sequence_field = [0] if self._is_ros1 else []
        return self._make_message("std_msgs/Header", *sequence_field, timestamp, frame_id)

    def _make_message(self, message_type, *fields):
        return self._typestore.types[message_type.replace("/", "/msg/")](*fields)

    def _write_message(self, topic, time, message, edit_bytes=bytes):
        message_type, typestore = message.__msgtype__, self._typestore
        if topic not in self._connections:
            connection = self._writer.add_connection(topic, message_type, typestore=typestore)
            self._connections[topic] = connection
        serialize = typestore.serialize_ros1 if self._is_ros1 else typestore.serialize_cdr
        serialized = edit_bytes(bytes(serialize(message, message_type)))
        self._writer.write(self._connections[topic], _convert_to_unix_nanoseconds(time), serialized)


def _convert_to_unix_nanoseconds(time):
    return EPOCH * 10**9 + round(time * 1e9)


def write_bag(path, color_images, depth_images, *, compress_images=False, **options):
    """Write registered color and depth at 30 fps. `options` are passed to `BagWriter`."""
    with BagWriter(path, **options) as bag:
        bag.write_camera_info("/rgb/camera_info")
        for index, (color, depth) in enumerate(zip(color_images, depth_images, strict=True)):
            log_time = index / 30
            if compress_images:
                jpeg = encode_image(color, ".jpg")
                bag.write_compressed_image("/rgb/image/compressed", jpeg, "jpeg", log_time)
                png, format = bytes(12) + encode_image(depth), "16UC1; compressedDepth"
                bag.write_compressed_image("/depth/image/compressedDepth", png, format, log_time)
            else:
                bag.write_image("/rgb/image", color, log_time)
                bag.write_image("/depth/image", depth, log_time + 0.004)
    return path


def encode_image(image, suffix=".png"):
    return cv2.imencode(suffix, image)[1].tobytes()


def encode_rvl(depth):
    """Encode `depth` with a scalar reference implementation of Wilson's RVL codec."""
    values, integers, previous = depth.ravel().tolist(), [], 0
    while values:
        zero_count = next((index for index, value in enumerate(values) if value), len(values))
        values = values[zero_count:]
        nonzero_count = [*values, 0].index(0)
        integers += zero_count, nonzero_count
        for value in values[:nonzero_count]:
            delta, previous = value - previous, value
            integers.append(2 * delta if delta >= 0 else -2 * delta - 1)
        values = values[nonzero_count:]
    nibbles = ""
    for integer in integers:
        while integer > 7:
            nibbles, integer = nibbles + f"{integer & 7 | 8:x}", integer >> 3
        nibbles += f"{integer:x}"
    starts = range(0, len(nibbles), 8)
    words = [int(nibbles[start : start + 8].ljust(8, "0"), 16) for start in starts]
    return struct.pack(f"<{2 + len(words)}I", *depth.shape[::-1], *words)


def write_kinect(
    path, color_images, depth_images, *, baseline=0.0, first_depth_index=0, calibration=None
):
    """Write an Azure Kinect recording in which both cameras have `FOCAL_LENGTH`.

    The depth images must be square. The depth track starts at frame `first_depth_index`.
    """

    def make_camera_entry(purpose, height, width, x):
        intrinsics = [0.5, 0.5, FOCAL_LENGTH / width, FOCAL_LENGTH / height]
        return {
            "Purpose": f"CALIBRATION_CameraPurpose{purpose}",
            "Intrinsics": {"ModelParameters": [*intrinsics, *[0] * 10]},
            "Rt": {"Rotation": np.eye(3).ravel().tolist(), "Translation": [x, 0, 0]},
            "SensorWidth": width,
            "SensorHeight": height,
        }

    cameras = [
        make_camera_entry("Depth", WIDTH, WIDTH, 0),
        make_camera_entry("PhotoVideo", HEIGHT, WIDTH, baseline),
    ]
    calibration = calibration or json.dumps({"CalibrationInformation": {"Cameras": cameras}})
    track_specs = [
        ("COLOR", color_images, "mjpeg", "yuvj422p", "bgr24", 0),
        ("IR", depth_images, "ffv1", "gray16le", "gray16le", first_depth_index),
        ("DEPTH", depth_images, "ffv1", "gray16le", "gray16le", first_depth_index),
    ]
    with av.open(path, "w") as container:
        tracks = []
        for title, images, codec, pix_fmt, input_format, first_index in track_specs:
            if not images:
                continue
            height, width = images[0].shape[:2]
            stream = container.add_stream(codec, 30, width=width, height=height, pix_fmt=pix_fmt)
            stream.metadata["title"] = title
            tracks.append((stream, images, input_format, first_index))
        container.add_attachment("calibration.json", "text/plain", calibration.encode() + b"\0")
        for stream, images, input_format, first_index in tracks:
            for pts, image in enumerate(images, 15 + first_index):
                content = np.full_like(image, 7) if stream.metadata["title"] == "IR" else image
                video_frame = av.VideoFrame.from_ndarray(content, input_format)
                video_frame.pts, video_frame.time_base = pts, Fraction(1, 30)
                container.mux(stream.encode(video_frame))
            container.mux(stream.encode())
    return path


def import_realsense_sdk():
    """Import pyrealsense2, or skip the test."""
    return pytest.importorskip("pyrealsense2", exc_type=ImportError)


def write_realsense(
    path, color_images, depth_images, *, depth_unit=0.001, baseline=0, format="bgr8", compress=True
):
    """Write a .db3 file with the SDK's recorder, from a software device."""
    sdk = import_realsense_sdk()
    device = sdk.software_device()
    streams = []
    for name, stream_type, pixel_format, images in (
        ("Stereo Module", sdk.stream.depth, sdk.format.z16, depth_images),
        ("RGB Camera", sdk.stream.color, getattr(sdk.format, format), color_images),
    ):
        intrinsics, stream = sdk.intrinsics(), sdk.video_stream()
        intrinsics.width, intrinsics.height = stream.width, stream.height = WIDTH, HEIGHT
        intrinsics.fx = intrinsics.fy = FOCAL_LENGTH
        intrinsics.ppx, intrinsics.ppy = PRINCIPAL_POINT
        stream.type, stream.fmt = stream_type, pixel_format
        stream.uid, stream.fps = len(streams), 30
        stream.bpp, stream.intrinsics = images[0][0, 0].nbytes, intrinsics
        sensor = device.add_sensor(name)
        streams.append((sensor, sensor.add_video_stream(stream), images))
    (depth_sensor, depth_profile, _), (_, color_profile, _) = streams
    extrinsics = sdk.extrinsics()
    extrinsics.rotation, extrinsics.translation = np.eye(3).ravel().tolist(), [baseline, 0, 0]
    depth_sensor.add_read_only_option(sdk.option.depth_units, depth_unit)
    depth_profile.register_extrinsics_to(color_profile, extrinsics)

    recorder = sdk.recorder(str(path), device, compress)
    for sensor, profile, _ in streams:
        sensor.open(profile)
        sensor.start(lambda _: None)
    for index in range(len(color_images)):
        for sensor, profile, images in streams:
            frame, image = sdk.software_video_frame(), images[index]
            frame.pixels = image.view(np.uint8).reshape(HEIGHT, -1)
            frame.bpp, frame.stride = image[0, 0].nbytes, image[0].nbytes
            frame.timestamp = 5000 + index / 0.03
            frame.domain = sdk.timestamp_domain.hardware_clock
            frame.frame_number, frame.depth_units = index + 1, depth_unit
            frame.profile = profile.as_video_stream_profile()
            sensor.on_video_frame(frame)
        # Playback reproduces the intervals at which the recorder received the frames.
        time.sleep(1 / 30)
    for sensor, _, _ in streams:
        sensor.stop()
        sensor.close()
    del recorder
    return path

"""The timestamps and calibration of image topics, in the conventions of ROS and of RealSense."""

import re
from collections.abc import Iterator
from itertools import chain, groupby, islice
from typing import Any, override

import numpy as np
from scipy.spatial.transform import Rotation

from figureground.frame import CameraModel, Image, Intrinsics
from figureground.sources.rgbd.calibration import is_fisheye, make_pose
from figureground.sources.ros.bag import Bag, BagMessage

CAMERA_INFO_TYPE = "sensor_msgs/msg/CameraInfo"
STRING_TYPE = "std_msgs/msg/String"
# Drivers that publish static transforms on /tf repeat them many times per second.
MAX_TF_MESSAGES = 1000
# In meters. A factor of ten beyond each end of the range that RealSense cameras support.
MIN_DEPTH_UNIT, MAX_DEPTH_UNIT = 1e-7, 0.1
REALSENSE_IMAGE_TOPIC = re.compile(r"/device_\d+/sensor_\d+/\w+/image/data")


class RosMetadata:
    """Reads the metadata of image topics from message headers, camera_info and tf."""

    def __init__(self, bag: Bag) -> None:
        self.bag = bag

    def filter_default_color_topics(self, topics: list[str]) -> list[str]:
        """Return the color `topics` that are candidates if `color_topic` is not specified."""
        return topics

    def read_timestamped_messages(self, topic: str) -> Iterator[tuple[float, BagMessage]]:
        """Yield the capture time in seconds (0 if unknown) and message of each image."""
        for message in self.bag.read_messages(topic):
            stamp = message.content and message.content.header.stamp
            yield (stamp.sec + stamp.nanosec / 1e9 if stamp else 0), message

    def get_frame_id(self, topic: str) -> str:
        """Return the coordinate frame of `topic`. Registered topics have the same one."""
        return str(self.bag.read_first_message(topic).header.frame_id).lstrip("/")

    def read_depth_unit(self, topic: str) -> float | None:
        """Return the meters per raw depth value of `topic`, or None if the bag has no unit."""
        return None

    def read_camera(self, topic: str) -> CameraModel | None:
        """Return the calibration of the camera of `topic`, or None if the bag has none."""
        namespace, _, base_name = strip_transport_suffix(topic).rpartition("/")
        for info_topic in (f"{namespace}/{base_name}/camera_info", f"{namespace}/camera_info"):
            is_camera_info = self.bag.message_types.get(info_topic) == CAMERA_INFO_TYPE
            if is_camera_info and (camera_info := self.bag.read_first_message(info_topic)):
                return _parse_camera_info(camera_info, is_rectified="rect" in base_name)
        return None

    def read_depth_to_color(self, depth_topic: str, color_topic: str) -> Image | None:
        """Return the 4×4 transform between the topics' cameras, or None if the bag has none."""
        depth_frame, color_frame = self.get_frame_id(depth_topic), self.get_frame_id(color_topic)
        if depth_frame == color_frame:
            return np.eye(4)
        tf_tree = self._read_tf_tree()
        depth_root, depth_to_root = _compute_pose_in_root(depth_frame, tf_tree)
        color_root, color_to_root = _compute_pose_in_root(color_frame, tf_tree)
        return np.linalg.inv(color_to_root) @ depth_to_root if depth_root == color_root else None

    def _read_tf_tree(self) -> dict[str, Any]:
        """Return the first TransformStamped message of each child frame."""
        dynamic_messages = islice(self.bag.read_messages("/tf"), MAX_TF_MESSAGES)
        tf_tree: dict[str, Any] = {}
        for message in chain(self.bag.read_messages("/tf_static"), dynamic_messages):
            for edge in message.content.transforms if message.content else ():
                tf_tree.setdefault(edge.child_frame_id.lstrip("/"), edge)
        return tf_tree


class RealSenseMetadata(RosMetadata):
    """Reads the RealSense SDK's metadata: ROS messages in a .bag, key=value strings in a .db3."""

    @override
    def filter_default_color_topics(self, topics: list[str]) -> list[str]:
        return [topic for topic in topics if "/Color_" in topic] or topics

    @override
    def read_timestamped_messages(self, topic: str) -> Iterator[tuple[float, BagMessage]]:
        metadata_topic = f"{self.get_frame_id(topic)}/image/metadata"
        if self.bag.message_types.get(metadata_topic) != STRING_TYPE:
            yield from super().read_timestamped_messages(topic)
            return
        # In a .db3, the image header has the arrival time. The capture time is in a metadata
        # message with the same log time.
        all_messages = self.bag.read_messages(topic, metadata_topic)
        for _, group in groupby(all_messages, lambda message: message.log_time):
            messages = {message.topic: message for message in group}
            metadata_message = messages.get(metadata_topic)
            fields = _parse_key_values(metadata_message.content) if metadata_message else {}
            if topic in messages:
                milliseconds = re.fullmatch(r"\d{1,15}(\.\d*)?", fields.get("timestamp", ""))
                yield float(milliseconds[0]) / 1000 if milliseconds else 0, messages[topic]

    @override
    def get_frame_id(self, topic: str) -> str:
        """Return the namespace of the stream, such as ``/device_0/sensor_0/Depth_0``."""
        return topic.partition("/image/data")[0]

    @override
    def read_depth_unit(self, topic: str) -> float | None:
        sensor_namespace = self.get_frame_id(topic).rpartition("/")[0]
        for option_name in ("Depth Units", "Depth_Units"):
            option_topic = f"{sensor_namespace}/option/{option_name}/value"
            if option_topic in self.bag.message_types:
                depth_unit = float(self.bag.read_first_message(option_topic).data)
                if not MIN_DEPTH_UNIT <= depth_unit <= MAX_DEPTH_UNIT:
                    raise ValueError(f"the depth unit {depth_unit:g} m is out of range")
                return depth_unit
        return None

    @override
    def read_camera(self, topic: str) -> CameraModel | None:
        namespace = self.get_frame_id(topic)
        if camera_info := self.bag.read_first_message(f"{namespace}/info/camera_info"):
            return _parse_camera_info(camera_info)
        fields = _parse_key_values(self.bag.read_first_message(f"{namespace}/camera_info"))
        if not fields:
            return None
        intrinsics = Intrinsics(*(float(fields[key]) for key in ("fx", "fy", "ppx", "ppy")))
        width, height = int(fields["width"]), int(fields["height"])
        distortion = _parse_floats(fields["coeffs"])
        return CameraModel(intrinsics, width, height, distortion, is_fisheye(fields["model"]))

    @override
    def read_depth_to_color(self, depth_topic: str, color_topic: str) -> Image | None:
        reference_to_depth = self._read_extrinsics(depth_topic)
        reference_to_color = self._read_extrinsics(color_topic)
        if reference_to_depth is None or reference_to_color is None:
            return None
        return reference_to_color @ np.linalg.inv(reference_to_depth)

    def _read_extrinsics(self, topic: str) -> Image | None:
        """Return the transform from the device's reference frame to the camera of `topic`."""
        tf_prefix = f"{self.get_frame_id(topic)}/tf/"
        for tf_topic, message_type in self.bag.message_types.items():
            if tf_topic.startswith(tf_prefix) and (
                content := self.bag.read_first_message(tf_topic)
            ):
                if message_type != STRING_TYPE:
                    return _parse_transform(content)
                fields = _parse_key_values(content)
                rotation = np.reshape(_parse_floats(fields["rotation"]), (3, 3), order="F")
                return make_pose(rotation, _parse_floats(fields["translation"]))
        return None


def create_metadata_reader(bag: Bag) -> RosMetadata:
    """Create the metadata reader for the convention that the topic names of `bag` follow."""
    is_realsense = any(map(REALSENSE_IMAGE_TOPIC.match, bag.message_types))
    return RealSenseMetadata(bag) if is_realsense else RosMetadata(bag)


def strip_transport_suffix(topic: str) -> str:
    """Return `topic` without the image_transport suffix /compressed or /compressedDepth."""
    return re.sub(r"/compressed(Depth)?$", "", topic)


def _parse_camera_info(camera_info: Any, *, is_rectified: bool = False) -> CameraModel | None:
    """Convert a CameraInfo message, or return None if the camera is uncalibrated."""
    # The fields d, k and p are uppercase in ROS 1.
    fields = {name.lower(): value for name, value in vars(camera_info).items()}
    uses_projection_matrix = is_rectified and fields["p"][0] > 0
    matrix = fields["p" if uses_projection_matrix else "k"].reshape(3, -1).tolist()
    intrinsics = Intrinsics(matrix[0][0], matrix[1][1], matrix[0][2], matrix[1][2])
    if not (intrinsics.fx > 0 and intrinsics.fy > 0):
        return None
    width, height = camera_info.width, camera_info.height
    if uses_projection_matrix:
        return CameraModel(intrinsics, width, height)
    distortion = tuple(fields["d"].tolist())
    return CameraModel(
        intrinsics, width, height, distortion, is_fisheye(camera_info.distortion_model)
    )


def _parse_transform(transform: Any) -> Image:
    """Convert a geometry_msgs/Transform message to a 4×4 matrix."""
    quaternion, translation = transform.rotation, transform.translation
    rotation = Rotation.from_quat([quaternion.x, quaternion.y, quaternion.z, quaternion.w])
    return make_pose(rotation.as_matrix(), (translation.x, translation.y, translation.z))


def _compute_pose_in_root(frame_id: str, tf_tree: dict[str, Any]) -> tuple[str, Image]:
    """Return the root frame above `frame_id`, and the transform from `frame_id` to that root."""
    pose = np.eye(4)
    # Each edge is removed once visited, so a cycle cannot cause an infinite loop.
    unvisited_edges = dict(tf_tree)
    while edge := unvisited_edges.pop(frame_id, None):
        frame_id, pose = edge.header.frame_id.lstrip("/"), _parse_transform(edge.transform) @ pose
    return frame_id, pose


def _parse_key_values(message: Any) -> dict[str, str]:
    """Parse a String message of the form ``key=value;key=value``. None gives no fields."""
    return dict(re.findall(r"([^;=]+)=([^;]*)", message.data)) if message else {}


def _parse_floats(text: str) -> tuple[float, ...]:
    return tuple(map(float, text.split(",")))

"""Selection of the color and depth topics among the image topics of a bag."""

import operator
import re
import warnings
from typing import Any

from figureground.errors import InputError, SettingError
from figureground.sources.base import Modality, ReadErrorLog
from figureground.sources.ros.bag import Bag
from figureground.sources.ros.decoding import GRAY_DTYPES, get_encoding
from figureground.sources.ros.metadata import RosMetadata, strip_transport_suffix

IMAGE_MESSAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
NO_TOPIC = "none"
"""The value of `color_topic` or `depth_topic` that disables the modality."""
# These images use the same encodings as depth, and often have "depth" in their namespace.
NON_DEPTH_TOPIC = re.compile(r"(?<![a-z])ir(?![a-z])|infra|therm|confidence|amplitude|disparity")


def select_topics(
    metadata: RosMetadata,
    requested_color: str | None,
    requested_depth: str | None,
    error_log: ReadErrorLog,
) -> tuple[str | None, str | None]:
    """Return the color and depth topics to read, with None for a modality that is not read.

    A topic that is not requested is inferred if there is exactly one candidate.
    """
    bag = metadata.bag
    _report_unreachable_messages(bag, error_log)
    first_messages = {
        topic: bag.read_first_message(topic)
        for topic, message_type in bag.message_types.items()
        if message_type in IMAGE_MESSAGE_TYPES
    }
    for topic, message in first_messages.items():
        if not message and (requested_color is None or requested_depth is None):
            error_log.report_error(f"every image of {topic} in {bag.path} is damaged")
    modalities = {
        topic: _infer_modality(topic, message)
        for topic, message in sorted(first_messages.items())
        if message
    }
    if not modalities:
        raise InputError(f"{bag.path} contains no images")
    topic_table = "".join(
        f"\n  {modality}  {topic} "
        f"({get_encoding(first_messages[topic])}, {bag.count_messages(topic):,})"
        for topic, modality in modalities.items()
    )

    def list_candidates(modality: Modality, requested: str | None) -> list[str]:
        if requested is None:
            topics = [topic for topic in modalities if modalities[topic] == modality]
            if modality == "color":
                topics = metadata.filter_default_color_topics(topics)
            return _remove_compressed_duplicates(topics)
        if requested.lower() == NO_TOPIC:
            return []
        if topics := [topic for topic in modalities if topic.lstrip("/") == requested.lstrip("/")]:
            return topics
        raise SettingError(f"{bag.path} has no images on {requested}; it has{topic_table}")

    color_topics = list_candidates("color", requested_color)
    depth_topics = list_candidates("depth", requested_depth)
    if requested_color is None:
        color_topics = [topic for topic in color_topics if topic not in depth_topics]
    elif requested_depth is None:
        depth_topics = [topic for topic in depth_topics if topic not in color_topics]
    if len(color_topics) == 1 and len(depth_topics) > 1:
        # Prefer depth that is already registered to the color camera.
        frame_id = metadata.get_frame_id(color_topics[0])
        registered = [topic for topic in depth_topics if metadata.get_frame_id(topic) == frame_id]
        depth_topics = registered or depth_topics

    if len(color_topics) == 1 and len(depth_topics) > 1 and requested_color:
        warn_modality_omitted("depth", f"{bag.path} has several depth topics")
    elif len(depth_topics) == 1 and len(color_topics) > 1 and requested_depth:
        warn_modality_omitted("color", f"{bag.path} has several color topics")
    elif max(len(color_topics), len(depth_topics)) != 1:
        raise SettingError(
            f"select the topics of {bag.path} with --color-topic and --depth-topic "
            f"(color_topic= and depth_topic= in Python); it has{topic_table}"
        )
    return (
        color_topics[0] if len(color_topics) == 1 else None,
        depth_topics[0] if len(depth_topics) == 1 else None,
    )


def warn_modality_omitted(modality: Modality, reason: str) -> None:
    """Warn that `modality` is not read because of `reason`."""
    warnings.warn(
        f"{reason}, so no {modality} is read; set {modality}_topic to a topic or to {NO_TOPIC!r}",
        stacklevel=2,
    )


def _report_unreachable_messages(bag: Bag, error_log: ReadErrorLog) -> None:
    """Report messages that a corrupt topic table hides in an otherwise valid bag."""
    if orphaned_count := bag.count_orphaned_messages():
        error_log.report_error(
            f"{bag.path} is damaged: the topic is unknown for {orphaned_count:,} of its messages"
        )
    for topic, message_type in bag.message_types.items():
        if any(_differs_by_one_character(message_type, valid) for valid in IMAGE_MESSAGE_TYPES):
            error_log.report_error(
                f"all {bag.count_messages(topic):,} images of {topic} in {bag.path} were skipped: "
                f"their message type is damaged ({message_type!r})"
            )


def _differs_by_one_character(actual_type: str, valid_type: str) -> bool:
    """Compare two message types in ROS 2 notation, and in ROS 1 notation, which has no `msg/`."""
    ros1_names = actual_type.replace("msg/", ""), valid_type.replace("msg/", "")
    return any(
        len(actual) == len(valid) and sum(map(operator.ne, actual, valid)) == 1
        for actual, valid in ((actual_type, valid_type), ros1_names)
    )


def _infer_modality(topic: str, message: Any) -> Modality:
    encoding, lowercase_topic = get_encoding(message), topic.lower()
    if topic.endswith("/compressedDepth"):
        return "depth"
    if NON_DEPTH_TOPIC.search(lowercase_topic):
        return "color"
    # ROS reserves mono16 for intensity and 16UC1 for depth, but RealSense records depth as mono16.
    can_store_depth = GRAY_DTYPES.get(encoding, "u1") != "u1" or encoding == "png"
    is_labeled_depth = "depth" in lowercase_topic or encoding.endswith("c1")
    return "depth" if can_store_depth and is_labeled_depth else "color"


def _remove_compressed_duplicates(topics: list[str]) -> list[str]:
    """Remove each compressed topic whose raw topic is also in `topics`."""
    return [
        topic
        for topic in topics
        if (raw_topic := strip_transport_suffix(topic)) == topic or raw_topic not in topics
    ]

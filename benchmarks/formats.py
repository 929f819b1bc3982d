"""Writers for every source format, each with a baseline reader that does not use figureground.

Each `prepare_*` function takes an output path without a suffix, an H.264 video, and that video's
color and depth images. It writes a recording, and returns the keyword arguments for `fg.open` and
a function that returns the baseline's frames.
"""

import sys
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
from rosbags.highlevel import AnyReader

# The test helpers have a writer for every format.
sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers import recording_writers, synthetic_media

KINECT_DEPTH_SIZE = 512
COMPRESSED_DEPTH_HEADER_SIZE = 12


def read_video_with_opencv(path):
    capture = cv2.VideoCapture(str(path))
    while (image := capture.read()[1]) is not None:
        yield image


def read_video_with_pyav(path, *stream_indexes):
    with av.open(path) as container:
        for video_frame in container.decode(*stream_indexes):
            is_depth = video_frame.format.name.startswith("gray")
            yield video_frame.to_ndarray(format=None if is_depth else "bgr24")


def read_images_with_opencv(directory):
    for path in sorted(directory.rglob("*.*g")):
        yield cv2.imread(str(path), cv2.IMREAD_UNCHANGED)


def write_images_with_opencv(directory, images, suffix):
    directory.mkdir(parents=True)
    for number, image in enumerate(images, 1):
        cv2.imwrite(str(directory / f"{number}{suffix}"), image)
    return directory


def prepare_h264(output_path, video, color_images, depth_images):
    return {"input": video}, partial(read_video_with_opencv, video)


def prepare_depth_video(output_path, video, color_images, depth_images):
    path = synthetic_media.write_depth_video(output_path.with_suffix(".mkv"), depth_images)
    return {"depth": path}, partial(read_video_with_pyav, path, 0)


def prepare_image_directory(suffix, output_path, video, color_images, depth_images):
    directory = write_images_with_opencv(output_path, color_images, suffix)
    return {"input": directory}, partial(read_images_with_opencv, directory)


def prepare_tiff_stack(output_path, video, color_images, depth_images):
    path = synthetic_media.write_tiff_stack(output_path.with_suffix(".tif"), color_images)
    return {"input": path}, lambda: cv2.imreadmulti(str(path), flags=cv2.IMREAD_UNCHANGED)[1]


def prepare_tum(output_path, video, color_images, depth_images):
    # TUM stores depth in units of 0.2 mm.
    for name, images in ("rgb", color_images), ("depth", [5 * depth for depth in depth_images]):
        write_images_with_opencv(output_path / name, images, ".png")
        lines = (
            f"{synthetic_media.EPOCH + index / 30:.6f} {name}/{index + 1}.png\n"
            for index in range(len(images))
        )
        (output_path / f"{name}.txt").write_text("".join(lines))
    return {"input": output_path}, partial(read_images_with_opencv, output_path)


def prepare_bag(suffix, output_path, video, color_images, depth_images, **options):
    path = output_path.with_suffix(suffix)
    recording_writers.write_bag(path, color_images, depth_images, **options)

    def read_with_rosbags():
        with AnyReader([path]) as reader:
            for connection, _, serialized in reader.messages():
                message = reader.deserialize(serialized, connection.msgtype)
                if hasattr(message, "format"):
                    offset = COMPRESSED_DEPTH_HEADER_SIZE if "Depth" in message.format else 0
                    yield cv2.imdecode(message.data[offset:], cv2.IMREAD_UNCHANGED)
                elif hasattr(message, "data"):
                    yield message.data.copy()

    return {"input": path}, read_with_rosbags


def prepare_kinect(output_path, video, color_images, depth_images):
    """The baseline only decodes, whereas figureground also registers the depth to the color."""
    size = min(KINECT_DEPTH_SIZE, len(color_images[0]))
    square_depths = [
        cv2.resize(depth, (size, size), interpolation=cv2.INTER_NEAREST) for depth in depth_images
    ]
    path = output_path.with_suffix(".mkv")
    recording_writers.write_kinect(path, color_images, square_depths)
    return {"input": path}, partial(read_video_with_pyav, path, 0, 2)


def prepare_stereo(output_path, video, color_images, depth_images, max_disparity=64):
    right_images = [np.roll(image, -8, axis=1) for image in color_images]
    left, right = (
        synthetic_media.write_video(
            output_path.with_suffix(f".{side}.mp4"), images, options={"preset": "ultrafast"}
        )
        for side, images in (("left", color_images), ("right", right_images))
    )

    def match_with_sgbm():
        mode = cv2.STEREO_SGBM_MODE_SGBM_3WAY
        matcher = cv2.StereoSGBM_create(0, max_disparity, 5, P1=200, P2=800, mode=mode)
        for views in zip(read_video_with_opencv(left), read_video_with_opencv(right), strict=True):
            yield matcher.compute(*(cv2.cvtColor(view, cv2.COLOR_BGR2GRAY) for view in views))

    return {"input": left, "right": right, "max_disparity": max_disparity}, match_with_sgbm


# Keyed by the name of the format and the name of its baseline.
FORMATS = {
    ("H.264", "`cv2.VideoCapture`"): prepare_h264,
    ("H.264, to BGR", "`cv2.VideoCapture`"): prepare_h264,
    ("Depth, FFV1", "PyAV"): prepare_depth_video,
    ("JPEG directory", "`cv2.imread`"): partial(prepare_image_directory, ".jpg"),
    ("PNG directory", "`cv2.imread`"): partial(prepare_image_directory, ".png"),
    ("TIFF stack", "`cv2.imreadmulti`"): prepare_tiff_stack,
    ("TUM", "`cv2.imread`"): prepare_tum,
    ("ROS 1, raw", "rosbags"): partial(prepare_bag, ".bag"),
    ("ROS 2, compressed", "rosbags, `cv2.imdecode`"): partial(
        prepare_bag, "", compress_images=True
    ),
    ("Azure Kinect", "PyAV, unregistered"): prepare_kinect,
    ("Stereo", "`cv2.StereoSGBM`"): prepare_stereo,
}

"""Truncated and bit-flipped files cause an error or a warning, never a crash or a hang."""

import faulthandler
import struct
import tracemalloc
import warnings
from contextlib import contextmanager

import av
import numpy as np
import pytest
from helpers.recording_writers import (
    BagWriter,
    encode_image,
    encode_rvl,
    write_kinect,
    write_realsense,
)
from helpers.synthetic_media import (
    make_numbered_color,
    make_numbered_depth,
    write_tiff_stack,
    write_tum,
)

import figureground as fg

MUTATION_COUNT = 40
MAX_MEMORY_BYTES = 32 * 2**20
TIMEOUT_SECONDS = 120

FRAME_COUNT = 4
# The images are tiny so that most mutations affect the file structure, not the pixels.
COLOR_IMAGES, DEPTH_IMAGES = (
    make_numbered_color(FRAME_COUNT, 8, 6),
    make_numbered_depth(FRAME_COUNT, 8, 6),
)


def generate_mutations(content, count=MUTATION_COUNT):
    """Yield copies of `content`: a quarter truncated, the rest with one to three corrupt bytes."""
    rng = np.random.default_rng(0)
    # Exclude long runs of one byte value, which are padding.
    byte_values = np.frombuffer(content, np.uint8)
    offsets = np.flatnonzero(np.convolve(np.diff(byte_values, prepend=0) != 0, np.ones(9), "same"))
    for index in range(count):
        mutation = bytearray(content)
        if index % 4 == 0:
            del mutation[rng.choice(offsets) :]
        else:
            for offset in rng.choice(offsets, index % 4):
                mutation[offset] ^= rng.choice([0xFF, 0x80, 1 << rng.integers(7)])
        yield bytes(mutation)


@contextmanager
def limit_time_and_memory():
    """Fail if memory exceeds `MAX_MEMORY_BYTES`, and exit with a traceback on a timeout."""
    faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True, file=2)
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < MAX_MEMORY_BYTES
    finally:
        tracemalloc.stop()
        faulthandler.cancel_dump_traceback_later()


def read_recording(path):
    """Return the frames of a recording, and whether it caused an error or a warning."""
    frames = []
    with warnings.catch_warnings(record=True) as recorded_warnings:
        warnings.simplefilter("always")
        warnings.simplefilter("error", RuntimeWarning)
        try:
            frames.extend(source := fg.open(path))
        except fg.Error as error:
            assert path.name in str(error)
            return frames, True
    times = [frame.index if frame.time is None else frame.time for frame in frames]
    assert np.isfinite(times).all() and (np.diff(times) > 0).all()
    assert len({frame.shape for frame in frames}) == 1
    # Pillow's own warnings do not count, since they do not mark a run as incomplete.
    package_warnings = [
        warning for warning in recorded_warnings if "figureground" in warning.filename
    ]
    return frames, bool(source.losses or package_warnings)


def summarize_frames(frames):
    return [(frame.index, frame.color is None, frame.depth is None) for frame in frames]


def is_complete(frames, expected_frames):
    """Compare two reads, allowing one frame without depth: timestamps have no checksum."""
    changed = set(summarize_frames(frames)) - set(summarize_frames(expected_frames))
    return len(frames) == len(expected_frames) and len(changed) <= 1


def write_calibrated_bag(path, **options):
    with BagWriter(path, **options) as bag:
        bag.write_static_transform("color", "depth", (0.01, 0, 0))
        for name, frames in (("color", COLOR_IMAGES), ("depth", DEPTH_IMAGES)):
            bag.write_camera_info(f"/{name}/camera_info", 1 / 8)
            for index, image in enumerate(frames):
                bag.write_image(f"/{name}/image", image, index / 30, frame_id=name)
    return path


RECORDING_WRITERS = {
    "ros1": lambda directory: write_calibrated_bag(directory / "a.bag"),
    "ros1 lz4": lambda directory: write_calibrated_bag(directory / "a.bag", compress=True),
    "db3": lambda directory: write_calibrated_bag(directory / "a") / "a.db3",
    "mcap": lambda directory: write_calibrated_bag(directory / "a", storage="MCAP") / "a.mcap",
    "realsense": lambda directory: write_realsense(
        directory / "a.db3", make_numbered_color(FRAME_COUNT), make_numbered_depth(FRAME_COUNT)
    ),
    "kinect": lambda directory: write_kinect(
        directory / "k.mkv",
        make_numbered_color(FRAME_COUNT),
        make_numbered_depth(FRAME_COUNT, 64, 64),
    ),
    "color stack": lambda directory: write_tiff_stack(directory / "a.tif", COLOR_IMAGES),
    "16-bit stack": lambda directory: write_tiff_stack(directory / "a.tif", DEPTH_IMAGES),
}


@pytest.mark.parametrize("name", RECORDING_WRITERS)
def test_mutated_file_is_reported_or_read_completely(tmp_path, name):
    path = RECORDING_WRITERS[name](tmp_path)
    expected_frames, was_reported = read_recording(path)
    assert len(expected_frames) == FRAME_COUNT and not was_reported
    content, reported_count = path.read_bytes(), 0
    with limit_time_and_memory():
        for mutation in generate_mutations(content):
            path.write_bytes(mutation)
            frames, was_reported = read_recording(path)
            # These files are not reproducible, so only truncation is certain to be detected.
            may_be_undetectable = name in ("kinect", "realsense") and len(mutation) == len(content)
            assert was_reported or may_be_undetectable or is_complete(frames, expected_frames)
            reported_count += was_reported
    assert reported_count > MUTATION_COUNT / 3


@pytest.mark.parametrize("encoding", ["16UC1", "32FC1"])
@pytest.mark.parametrize(("name", "encode_depth"), [("png", encode_image), ("rvl", encode_rvl)])
def test_mutated_compressed_depth_affects_only_its_frame(tmp_path, encoding, name, encode_depth):
    depth = np.random.default_rng(0).integers(0, 3, (6, 8), np.uint16) * 700
    encoded = struct.pack("<iff", 0, 10100, -1009) + encode_depth(depth)
    messages = [encoded, *generate_mutations(encoded, 5 * MUTATION_COUNT), encoded]
    with BagWriter(path := tmp_path / "a.bag") as bag:
        for index, message in enumerate(messages):
            format = f"{encoding}; compressedDepth {name}"
            bag.write_compressed_image("/depth/compressedDepth", message, format, index)
    with limit_time_and_memory():
        frames, was_reported = read_recording(path)
    assert was_reported and frames[-1].index == len(messages) - 1
    assert {(frame.shape, frame.depth.dtype) for frame in frames} == {
        ((6, 8), frames[0].depth.dtype)
    }
    np.testing.assert_array_equal(frames[-1].depth, frames[0].depth)


def test_mutated_kinect_calibration_is_reported_or_still_registers(tmp_path):
    images = make_numbered_color(1), make_numbered_depth(1, 64, 64)
    path = write_kinect(tmp_path / "k.mkv", *images, baseline=0.03)
    with av.open(path) as container:
        calibration = container.streams.attachments[0].data
    content, (expected_frames, _) = path.read_bytes(), read_recording(path)
    # A bit flip rarely leaves valid JSON, so numbers are also replaced with invalid values.
    invalid_values = [b"0", b"-1", b"NaN", b"1e9", b"1e-9", b"1e99", b"1e999", b'""', b"[]"]
    fields = calibration.split(b", ")
    rng = np.random.default_rng(0)
    mutations = list(generate_mutations(calibration))
    for _ in range(2 * MUTATION_COUNT):
        field_index = rng.integers(len(fields))
        key, separator, _ = fields[field_index].rpartition(b" ")
        edited = key + separator + rng.choice(invalid_values)
        mutations.append(b",".join([*fields[:field_index], edited, *fields[field_index + 1 :]]))
    with limit_time_and_memory():
        for mutation in mutations:
            path.write_bytes(content.replace(calibration, mutation.ljust(len(calibration), b"\0")))
            frames, was_reported = read_recording(path)
            assert was_reported or (
                summarize_frames(frames) == summarize_frames(expected_frames)
                and frames[0].depth.any()
            )


@pytest.mark.parametrize("name", ["rgb.txt", "depth.txt"])
def test_mutated_tum_list_is_reported_or_read_completely(tmp_path, name):
    list_file = write_tum(tmp_path, COLOR_IMAGES, DEPTH_IMAGES) / name
    reported_count = 0
    with limit_time_and_memory():
        for mutation in generate_mutations(list_file.read_bytes(), 3 * MUTATION_COUNT):
            list_file.write_bytes(mutation)
            frames, was_reported = read_recording(tmp_path)
            assert was_reported or len(frames) == FRAME_COUNT
            reported_count += was_reported
    assert reported_count > MUTATION_COUNT

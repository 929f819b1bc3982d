"""Writers of small recordings with known content, intact or corrupt, and readers of results."""

import csv
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

WIDTH, HEIGHT = 64, 48
TICKS_PER_SECOND = 90_000
EPOCH = 1_700_000_000


def make_numbered_color(count, width=WIDTH, height=HEIGHT):
    """Return BGR frames whose brightness encodes their index, even after lossy compression."""
    return [np.full((height, width, 3), 20 + 5 * index, np.uint8) for index in range(count)]


def read_color_number(image):
    """Return the index that `make_numbered_color` encoded in `image`."""
    green = image[..., 1] if image.ndim == 3 else image
    return round((float(np.median(green)) + 1 - 20) / 5)


def make_numbered_depth(count, width=WIDTH, height=HEIGHT):
    """Return uint16 depth frames whose value is 1,000 mm plus their index."""
    return [np.full((height, width), 1000 + index, np.uint16) for index in range(count)]


def read_depth_number(image):
    """Return the index that `make_numbered_depth` encoded in `image`."""
    return round(float(np.median(image)) * (1 if image.dtype == np.uint16 else 1000)) - 1000


def add_texture(frames):
    """Fill the top 16 rows with noise in place, so that each packet is large enough to corrupt."""
    rng = np.random.default_rng(0)
    for frame in frames:
        frame[:16] = rng.integers(1, 255, frame[:16].shape)
    return frames


def make_square_frames(count, width=WIDTH, height=HEIGHT, first_frame=5):
    """Return BGR frames of a gray wall, which a bright square crosses from `first_frame` on."""
    frames = [np.full((height, width, 3), 90, np.uint8) for _ in range(count)]
    for step, frame in enumerate(frames[first_frame:]):
        left = 2 * step % (width - 16)
        frame[16:32, left : left + 16] = 230
    return frames


def write_video(
    path,
    frames,
    *,
    codec="libx264",
    pixel_format="yuv420p",
    fps=30,
    times=None,
    options=None,
    container_options=None,
    colorspace=None,
    full_range=False,
    rotation=0,
    mirrored=False,
    add_tracks=None,
):
    """Encode arrays. `add_tracks(container)` returns the packets of the tracks that it adds."""
    with av.open(f"file:{path}", "w", container_options=container_options) as container:
        stream = container.add_stream(codec, rate=fps, options=options)
        encoder = stream.cctx
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.pix_fmt = pixel_format
        encoder.time_base = Fraction(1, fps if times is None else TICKS_PER_SECOND)
        conversion = {}
        if colorspace is not None:
            encoder.colorspace = {"itu709": 1, "itu601": 6, "bt2020": 9}[colorspace]
            encoder.color_range = 2 if full_range else 1
            conversion = {"dst_colorspace": colorspace, "dst_color_range": encoder.color_range}
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        other_packets = add_tracks(container) if add_tracks else []
        for index, array in enumerate(frames):
            video_frame = av.VideoFrame.from_ndarray(array, _get_pixel_format(array))
            video_frame = video_frame.reformat(format=pixel_format, **conversion)
            video_frame.time_base = encoder.time_base
            video_frame.pts = index if times is None else round(times[index] * TICKS_PER_SECOND)
            container.mux(stream.encode(video_frame))
        container.mux(stream.encode())
        container.mux(other_packets)
    return path


def write_depth_video(path, frames, **options):
    return write_video(
        path,
        frames,
        codec="ffv1",
        pixel_format="gray16le",
        options={"level": "3", "g": "1"},
        **options,
    )


def write_images(directory, frames, name="{}.png"):
    """Save arrays as image files that are numbered from 1."""
    directory.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames, 1):
        rgb = frame[..., ::-1] if frame.ndim == 3 else frame
        Image.fromarray(rgb).save(directory / name.format(number))
    return directory


def write_tiff_stack(path, frames):
    """Save arrays as the pages of a TIFF."""
    pages = [Image.fromarray(frame[..., ::-1] if frame.ndim == 3 else frame) for frame in frames]
    pages[0].save(path, save_all=True, append_images=pages[1:])
    return path


def write_tum(directory, color, depth, color_times=None, depth_times=None):
    """Write a TUM RGB-D directory from BGR frames and depth in millimeters."""
    depth = [frame * 5 for frame in depth]
    for name, frames, times in (("rgb", color, color_times), ("depth", depth, depth_times)):
        write_images(directory / name, frames)
        times = np.arange(len(frames)) / 30 if times is None else times
        lines = [f"{EPOCH + time:.6f} {name}/{number}.png" for number, time in enumerate(times, 1)]
        (directory / f"{name}.txt").write_text("\n".join(["# timestamp filename", *lines, ""]))
    return directory


def read_video(path, pixel_format="bgr24"):
    """Decode a video with PyAV alone, and return its timestamps and its frames."""
    with path.open("rb") as file, av.open(file) as container:
        video_frames = list(container.decode(video=0))
    times = [video_frame.time for video_frame in video_frames]
    return times, [video_frame.to_ndarray(format=pixel_format) for video_frame in video_frames]


def read_table(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def truncate_file(path, kept_fraction=0.6):
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * kept_fraction)])
    return path


def corrupt_packet(path, packet_index):
    """Overwrite the payload of one video packet, and leave the container structure intact."""
    with av.open(path) as container:
        payload = bytes(list(container.demux(video=0))[packet_index])
    content = path.read_bytes()
    assert content.count(payload) == 1
    path.write_bytes(content.replace(payload, b"\xff" * len(payload)))
    return path


def make_silent_track(seconds):
    """Return an `add_tracks` function for `write_video` that adds a silent audio track."""

    def add_track(container):
        stream = container.add_stream("aac", rate=8000, layout="mono")
        samples = np.zeros((1, int(8000 * seconds)), np.float32)
        audio_frame = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
        audio_frame.sample_rate, audio_frame.pts = 8000, 0
        return [*stream.encode(audio_frame), *stream.encode()]

    return add_track


def zero_bytes(path, start, length):
    """Zero a byte range regardless of the container structure, as a bad disk sector does."""
    content = bytearray(path.read_bytes())
    content[start : start + length] = bytes(length)
    path.write_bytes(content)
    return path


def _get_pixel_format(array):
    if array.ndim == 3:
        return "bgr24" if array.dtype == np.uint8 else "bgr48le"
    return {"uint8": "gray", "uint16": "gray16le", "float32": "grayf32le"}[array.dtype.name]

"""A labeled training clip, and its round trip through H.264."""

from typing import NamedTuple

import av
import numpy as np
import torch
from torch.nn import functional

BACKGROUND, SHADOW, UNLABELED, FOREGROUND = 0, 50, 170, 255
"""The labels of changedetection.net."""
_RGB_TO_YUV = (0.299, 0.587, 0.114), (-0.1687, -0.3313, 0.5), (0.5, -0.4187, -0.0813)


class Clip(NamedTuple):
    """Tensors indexed by frame. A batch has a further dimension, the clip, after that one."""

    video: torch.Tensor
    """uint8 YUV 4:2:0, in the I420 layout."""
    depth: torch.Tensor
    """float16 meters, 0 where invalid."""
    labels: torch.Tensor
    illumination: torch.Tensor
    """uint8, on a logarithmic scale. Where it changes, the background model becomes stale."""
    intervals: torch.Tensor
    """Seconds since the previous frame."""
    is_tampered: torch.Tensor
    """Whether the camera has been moved or covered since the model was initialized."""
    is_reset: torch.Tensor
    """Whether the model is initialized from this frame."""
    is_primed: torch.Tensor
    has_color: torch.Tensor
    has_depth: torch.Tensor
    is_synthetic: torch.Tensor
    """Only synthetic clips have complete labels for shadows and ghosts."""


def convert_to_yuv(rgb):
    """Convert T×3×H×W levels to luma and zero-centered chroma."""
    return torch.einsum("ij,tjhw->tihw", rgb.new_tensor(_RGB_TO_YUV), rgb)


def pack_i420(yuv):
    frame_count, _, height, width = yuv.shape
    chroma = functional.avg_pool2d(yuv[:, 1:], 2).reshape(frame_count, height // 2, width) + 128
    return torch.cat([yuv[:, 0], chroma], dim=1).round().clamp(0, 255).byte()


def unpack_i420(video):
    """Return the luma, U and V of N frames, each N×H×W."""
    count, row_count, width = video.shape
    height = 2 * row_count // 3
    chroma = video[:, height:].reshape(count, 2, height // 2, width // 2).float() - 128
    return video[:, :height].float(), *functional.interpolate(chroma, scale_factor=2).unbind(1)


def compress_video(frames, crf, keyframe_interval):
    """Return I420 frames as they are after encoding with x264 and decoding."""
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.height, encoder.width = 2 * frames.shape[1] // 3, frames.shape[2]
    encoder.pix_fmt, encoder.gop_size, encoder.framerate = "yuv420p", keyframe_interval, 25
    encoder.thread_count = decoder.thread_count = 1
    encoder.options = {"crf": f"{crf:.1f}", "preset": "veryfast"}
    packets = []
    for index, frame in enumerate(frames):
        video_frame = av.VideoFrame.from_numpy_buffer(frame, format="yuv420p")
        video_frame.pts = index
        packets += encoder.encode(video_frame)
    packets += [*encoder.encode(), None]
    return np.stack([frame.to_ndarray() for packet in packets for frame in decoder.decode(packet)])

"""Trigger JIT compilation in advance, so that it neither stalls a camera nor skews a timing."""

import copy
from collections.abc import Iterator

import numpy as np

from figureground._config.tracking import MonitorOptions
from figureground._subtractor import Subtractor
from figureground.frame import Frame, Image
from figureground.runs.pipeline import Pipeline
from figureground.tracking import Monitor
from figureground.tracking.moments import count_foreground

WARMUP_FRAME_COUNT = 4
# Long enough for a track to be confirmed, and for a method's periodic checks to run.
WARMUP_INTERVAL_SECONDS = 0.3


def warm_up_kernels(sample: Frame, subtractor: Subtractor, *, tracking: bool) -> None:
    """Compile or load the kernels that frames in the format of `sample` need.

    A copy of `subtractor` processes a few synthetic frames, so `subtractor` learns nothing. With
    `tracking`, the tracker's kernels are included.
    """
    pipeline = Pipeline(copy.deepcopy(subtractor), Monitor(MonitorOptions()) if tracking else None)
    for frame in _generate_warmup_frames(sample):
        count_foreground(pipeline.step(frame))


def _generate_warmup_frames(sample: Frame) -> Iterator[Frame]:
    """Yield `sample`, and then a copy with a foreground object at its center."""
    yield sample
    frame = copy.copy(sample)
    if sample.planes is not None:
        frame.planes = sample.planes._replace(y=_add_object(sample.planes.y))
    elif sample.color is not None:
        frame.color = _add_object(sample.color)
    if sample.depth is not None:
        frame.depth = sample.depth.copy()
        _crop_center(frame.depth)[:] = _crop_center(sample.depth) / 2
    for index in range(1, WARMUP_FRAME_COUNT):
        frame.index, frame.time = index, index * WARMUP_INTERVAL_SECONDS
        yield frame


def _add_object(image: Image) -> Image:
    """Return a copy of `image` whose center is black or white, whichever contrasts more."""
    white = 1 if image.dtype.kind == "f" else np.iinfo(image.dtype).max
    result = image.copy()
    _crop_center(result)[:] = white * (_crop_center(image).mean() < white / 2)
    return result


def _crop_center(image: Image) -> Image:
    height, width = image.shape[:2]
    return image[height // 3 : height - height // 3, width // 3 : width - width // 3]

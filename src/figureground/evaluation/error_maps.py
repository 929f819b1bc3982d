"""Error maps, which color a mask's pixels by outcome, and the selection of the frames to show."""

import io
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import PIL.Image

from figureground.evaluation.metrics import FOREGROUND, Counts, split_ground_truth
from figureground.evaluation.results import FrameComparison
from figureground.evaluation.sequences import LabeledFrame
from figureground.frame import Image, Mask
from figureground.outputs import render_frame

# Orange and blue follow Okabe and Ito's palette, which color-blind readers can tell apart.
TRUE_POSITIVE_RGB = (255, 255, 255)
FALSE_POSITIVE_RGB = (230, 97, 0)
FALSE_NEGATIVE_RGB = (86, 180, 233)

_MAX_BACKDROP_LEVEL = 130
_THUMBNAIL_SIZE = (480, 480)
# The worst frames overall tend to be consecutive and to show one failure, so the scored frames
# are divided into segments, each of which contributes its own worst frame.
_SEGMENT_COUNT = 4


def render_error_map(color: Image, mask: Mask, ground_truth: Mask) -> PIL.Image.Image:
    """Draw true positives, false positives and false negatives over the dimmed grayscale frame."""
    gray = np.atleast_3d(color).mean(axis=2)
    gray = (gray - gray.min()) * (_MAX_BACKDROP_LEVEL / max(np.ptp(gray), 1e-6))
    error_map = np.dstack([gray.astype(np.uint8)] * 3)
    foreground, background = split_ground_truth(ground_truth)
    predicted = mask == FOREGROUND
    error_map[predicted & foreground] = TRUE_POSITIVE_RGB
    error_map[predicted & background] = FALSE_POSITIVE_RGB
    error_map[~predicted & foreground] = FALSE_NEGATIVE_RGB
    return PIL.Image.fromarray(error_map)


class _WorstFrameCandidate(NamedTuple):
    error_count: int
    labeled_frame: LabeledFrame
    masks: Mapping[str, Mask]


class WorstFrameSelector:
    """Selects the frames on which all methods are shown side by side.

    These are the frame with the most errors in each segment, summed over the methods, and each
    method's own worst frame, because the least accurate method dominates that sum.
    """

    def __init__(self, scored_frame_count: int) -> None:
        self._scored_frame_count = scored_frame_count
        self._added_count = 0
        # The key is a segment index or a method's label.
        self._candidates: dict[int | str, _WorstFrameCandidate] = {}

    def add_frame(
        self, labeled_frame: LabeledFrame, masks: Mapping[str, Mask], counts: Mapping[str, Counts]
    ) -> None:
        """Consider the next scored frame. `masks` and `counts` are by method label."""
        segment_index = self._added_count * _SEGMENT_COUNT // self._scored_frame_count
        self._added_count += 1
        error_counts: dict[int | str, int] = {
            label: counts[label].misclassified for label in counts
        }
        error_counts[segment_index] = sum(error_counts.values())
        for key, error_count in error_counts.items():
            worst = self._candidates.get(key)
            if error_count > (worst.error_count if worst else 0):
                self._candidates[key] = _WorstFrameCandidate(error_count, labeled_frame, masks)

    def render_comparisons(self) -> list[FrameComparison]:
        """Return the thumbnails of each selected frame once, in frame order."""
        selected = {worst.labeled_frame.number: worst for worst in self._candidates.values()}
        return [_render_comparison(selected[number]) for number in sorted(selected)]


def _render_comparison(candidate: _WorstFrameCandidate) -> FrameComparison:
    number, frame, ground_truth = candidate.labeled_frame
    assert ground_truth is not None, "only scored frames are candidates"
    input_image = PIL.Image.fromarray(render_frame(frame)[..., ::-1])
    error_map_jpegs = {
        label: _encode_thumbnail(render_error_map(np.asarray(frame.color), mask, ground_truth))
        for label, mask in candidate.masks.items()
    }
    return FrameComparison(number, _encode_thumbnail(input_image), error_map_jpegs)


def _encode_thumbnail(image: PIL.Image.Image) -> bytes:
    """Return a small JPEG without chroma subsampling, because errors are often one pixel wide."""
    thumbnail = image.copy()
    thumbnail.thumbnail(_THUMBNAIL_SIZE)
    buffer = io.BytesIO()
    thumbnail.save(buffer, "JPEG", quality=82, subsampling=0)
    return buffer.getvalue()

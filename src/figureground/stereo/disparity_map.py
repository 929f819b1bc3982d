"""The disparity map of a rectified stereo pair, with input validation and swap detection."""

from collections.abc import Callable
from functools import cache
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike, NDArray

from figureground._config.base import MAX_THREADS
from figureground._jit.thread_pool import get_cpu_count
from figureground._subtractor.validation import check_color, describe_size
from figureground.errors import InputError, SettingError
from figureground.frame import Image
from figureground.stereo.matching import MAX_DISPARITIES, match_views

MIN_DISPARITY = 1.0
"""Below this, a point is indistinguishable from one at infinity, which matches in either order."""

MIN_RELIABLE_MATCH_RATE = 0.4
"""The fraction of matched edge pixels that confirms a pair. Up to about 0.25 match by chance."""

_MIN_SWAPPED_RATE_RATIO = 1.6
_MIN_RELATIVE_EDGE_CONTRAST = 0.04
"""The minimum gradient of an edge pixel, as a fraction of the image's intensity range."""
_MIN_EDGE_CONTRAST = 6
_MIN_EDGE_PIXEL_COUNT = 200
_SAMPLED_ROW_COUNT = 48

# Cached, because it reads the cgroup quota from a file.
_get_default_thread_count = cache(get_cpu_count)


def disparity(
    left: ArrayLike,
    right: ArrayLike,
    max_disparity: int = 64,
    *,
    threads: int | None = None,
    check_order: bool = True,
) -> NDArray[np.float32]:
    """Compute the disparity map of a rectified stereo pair by semi-global matching.

    Parameters
    ----------
    left, right : array_like
        Rectified images of equal size. They may be gray, BGR or RGB, and uint8, uint16, or float
        in 0..1.
    max_disparity : int, default 64
        The exclusive upper bound of the search range, which starts at 0. From 2 to 256.
    threads : int, optional
        The maximum number of threads; by default, one per CPU. It does not affect the result.
    check_order : bool, default True
        If few edge pixels match, also match the images in reverse order, to detect that they are
        swapped. This doubles the time for such a pair.

    Returns
    -------
    numpy.ndarray
        H×W float32. Pixel ``(y, x)`` of `left` corresponds to ``(y, x - disparity)`` of `right`.
        Occluded, textureless and ambiguous pixels are NaN.

    Raises
    ------
    InputError
        If an image has an unsupported format, the sizes differ, or the images are swapped.
    SettingError
        If `max_disparity` or `threads` is not an integer in its range.

    Examples
    --------
    >>> scene = np.random.default_rng(0).integers(0, 256, (48, 105), np.uint8)
    >>> round(float(np.nanmedian(disparity(scene[:, :100], scene[:, 5:]))))
    5
    """
    disparity_count = _validate_integer("max_disparity", max_disparity, 2, MAX_DISPARITIES)
    max_threads = (
        _get_default_thread_count()
        if threads is None
        else _validate_integer("threads", threads, 1, MAX_THREADS)
    )
    left_view, right_view = _convert_to_uint8(*validate_pair(left, right))
    disparities = match_views(left_view, right_view, disparity_count, max_threads)

    def compute_swapped_rate() -> float | None:
        swapped_disparities = match_views(right_view, left_view, disparity_count, max_threads)
        return compute_edge_match_rate(right_view, swapped_disparities)

    if check_order:
        check_view_order(compute_edge_match_rate(left_view, disparities), compute_swapped_rate)
    return disparities


def validate_pair(left: object, right: object) -> tuple[Image, Image]:
    """Return both views as uint8 or uint16 images of equal size, or raise `InputError`."""
    views = []
    for side, image in ("left", left), ("right", right):
        try:
            views.append(check_color(image))
        except InputError as error:
            raise InputError(f"the {side} view cannot be matched: {error}") from error
    left_view, right_view = views
    if left_view.shape[:2] != right_view.shape[:2]:
        raise InputError(
            f"the left view is {describe_size(left_view.shape)}, but the right view is "
            f"{describe_size(right_view.shape)}; both views must have the same size"
        )
    return left_view, right_view


def compute_edge_match_rate(view: Image, disparities: Image) -> float | None:
    """Return the fraction of edge pixels in `view` that have a disparity, or None if few are edges.

    Counting only edge pixels makes the rate independent of how much of the scene has texture.
    """
    rows = slice(None, None, max(1, len(view) // _SAMPLED_ROW_COUNT))
    green = (view[rows, :, 1] if view.ndim == 3 else view[rows]).astype(np.float32)
    gradients = np.abs(green[:, 2:] - green[:, :-2])
    min_gradient = max(_MIN_RELATIVE_EDGE_CONTRAST * float(np.ptp(green)), _MIN_EDGE_CONTRAST)
    edge_disparities = disparities[rows, 1:-1][gradients >= min_gradient]
    if edge_disparities.size < _MIN_EDGE_PIXEL_COUNT:
        return None
    return float(np.mean(edge_disparities >= MIN_DISPARITY))


def check_view_order(
    match_rate: float | None, compute_swapped_rate: Callable[[], float | None]
) -> None:
    """Raise `InputError` if the edge match rate is much higher with the views swapped.

    `compute_swapped_rate` is called only if `match_rate` is below `MIN_RELIABLE_MATCH_RATE`.
    """
    if match_rate is None or match_rate >= MIN_RELIABLE_MATCH_RATE:
        return
    swapped_rate = compute_swapped_rate() or 0.0
    if swapped_rate >= max(MIN_RELIABLE_MATCH_RATE, _MIN_SWAPPED_RATE_RATIO * match_rate):
        raise InputError(
            f"the left and right views seem to be swapped: {match_rate:.0%} of the edge pixels "
            f"match in the given order, and {swapped_rate:.0%} in reverse order"
        )


def _validate_integer(name: str, value: object, low: int, high: int) -> int:
    if not isinstance(value, Integral) or not low <= int(value) <= high:
        raise SettingError(f"{name} must be an integer from {low} to {high}, not {value!r}")
    return int(value)


def _convert_to_uint8(*views: Image) -> list[Image]:
    """Keep the top 8 bits of the occupied range, since many cameras do not use all 16 bits."""
    uint16_views = [
        view[..., :3] if view.ndim == 3 else view for view in views if view.itemsize == 2
    ]
    if not uint16_views:
        return list(views)
    low = min(int(view.min()) for view in uint16_views)
    high = max(int(view.max()) for view in uint16_views)
    shift = max((high - low).bit_length() - 8, 0)
    return [
        ((view - low) >> shift).astype(np.uint8) if view.itemsize == 2 else view for view in views
    ]

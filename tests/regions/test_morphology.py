import numpy as np
import pytest
from scipy import ndimage

from figureground._regions import clean_mask


def clean_with_scipy(mask, min_area, max_hole_area):
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    large_regions = mask & (np.bincount(labels.ravel()) >= min_area)[labels]
    labels, _ = ndimage.label(np.pad(~large_regions, 1, constant_values=True))
    is_small_hole = np.bincount(labels.ravel()) < max_hole_area
    is_small_hole[labels[0, 0]] = False
    return large_regions | is_small_hole[labels[1:-1, 1:-1]]


@pytest.mark.parametrize("width", [1, 2, 63, 64, 65, 128, 200])
@pytest.mark.parametrize("density", [0, 0.2, 0.45, 0.6, 0.9, 1])
def test_clean_mask_matches_scipy(width, density):
    rng = np.random.default_rng(width)
    for height in 1, 3, 90:
        noise = rng.random((height, width)) < density
        area_limits = rng.integers(0, 30, 2)
        mask = noise * np.uint8(255)
        clean_mask(mask, *area_limits)
        np.testing.assert_array_equal(mask, 255 * clean_with_scipy(noise, *area_limits))

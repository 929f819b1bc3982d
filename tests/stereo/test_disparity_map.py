"""The public function `fg.stereo.disparity`."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import figureground as fg


def make_plane_pair(shift, height=64, width=160):
    """Return two views of a textured plane with a disparity of `shift`."""
    noise = np.random.default_rng(0).normal(128, 90, (height, width + 64))
    scene = ndimage.gaussian_filter(noise, 1)
    views = scene, ndimage.shift(scene, (0, -shift))
    return [np.rint(view[:, :width]).clip(0, 255).astype(np.uint8) for view in views]


@pytest.mark.parametrize("shift", [0, 5, 5.1, 5.25, 5.4, 5.5, 5.75, 40])
def test_disparity_has_subpixel_accuracy(shift):
    disparities = fg.stereo.disparity(*make_plane_pair(shift))
    assert (disparities.dtype, disparities.shape) == (np.float32, (64, 160))
    assert np.isfinite(disparities[:, 44:]).mean() > 0.95
    assert np.nanmean(np.abs(disparities[:, 44:] - shift)) < 0.1


def test_occluded_pixels_are_invalid():
    left, right = make_plane_pair(4)
    occluder = np.random.default_rng(1).integers(0, 256, (64, 30))
    left[:, 100:130] = right[:, 76:106] = occluder
    disparities = fg.stereo.disparity(left, right)
    assert np.nanmedian(disparities[:, 100:130]) == pytest.approx(24, abs=0.1)
    assert np.isnan(disparities[:, 83:97]).mean() > 0.95
    assert np.isnan(disparities[:, :3]).all()


def test_textureless_pixels_are_invalid():
    left, right = make_plane_pair(6)
    left[20:44, 60:120] = right[20:44, 54:114] = 128
    disparities = fg.stereo.disparity(left, right)
    assert np.isnan(disparities[24:40, 65:115]).all()
    assert np.isfinite(disparities[4:16, 65:115]).all()


def test_periodic_texture_is_invalid():
    pattern = np.tile(make_plane_pair(0)[0][:, :10], 17)
    disparities = fg.stereo.disparity(pattern[:, :160], pattern[:, 3:163])
    # Farther left, and at the right edge, the image border resolves the ambiguity.
    assert np.isnan(disparities[:, 70:]).mean() > 0.95


def test_exposure_difference_is_tolerated():
    left, right = make_plane_pair(7)
    disparities = fg.stereo.disparity(left, (right * 0.6 + 10).astype(np.uint8))
    assert np.mean(np.abs(disparities[:, 12:] - 7) < 0.5) > 0.95


@pytest.mark.parametrize(
    "convert",
    [
        lambda gray: np.dstack([gray] * 3),
        lambda gray: np.dstack([gray] * 3)[..., ::-1],
        lambda gray: np.dstack([gray, gray, gray, np.zeros_like(gray)]),
        lambda gray: gray[..., None],
        lambda gray: gray.astype(np.uint16) << 4,
        lambda gray: gray.astype(np.uint16) * 257,
        lambda gray: gray.astype(np.uint16) + 30000,
        lambda gray: gray / 255,
        lambda gray: np.broadcast_to(gray[..., None], (*gray.shape, 3)),
        np.asfortranarray,
    ],
)
def test_result_is_independent_of_image_format(convert):
    views = make_plane_pair(5.5)
    disparities = fg.stereo.disparity(*map(convert, views))
    np.testing.assert_array_equal(disparities, fg.stereo.disparity(*views))


def test_swapped_views_raise_error():
    left, right = make_plane_pair(9)
    with pytest.raises(fg.Error, match="seem to be swapped"):
        fg.stereo.disparity(right, left)
    assert np.isnan(fg.stereo.disparity(right, left, check_order=False)).mean() > 0.7


def test_unmatched_views_are_not_reported_as_swapped():
    assert np.isnan(fg.stereo.disparity(*make_plane_pair(40), max_disparity=16)).mean() > 0.7
    assert np.isnan(fg.stereo.disparity(*np.zeros((2, 64, 160), np.uint8))).all()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"right": np.zeros((60, 160), np.uint8)}, "160×64, but the right view is 160×60"),
        ({"right": None}, "the right view cannot be matched"),
        ({"left": np.zeros((64, 160), np.int64)}, "left view.*not int64"),
        ({"left": np.zeros((0, 160), np.uint8)}, "empty"),
        ({"max_disparity": 1}, "from 2 to 256, not 1"),
        ({"max_disparity": 257}, "from 2 to 256, not 257"),
        ({"max_disparity": 16.5}, "must be an integer"),
        ({"threads": 0}, "threads must be"),
    ],
)
def test_invalid_argument_raises_descriptive_error(overrides, message):
    left, right = make_plane_pair(5)
    with pytest.raises(fg.Error, match=message) as error_info:
        fg.stereo.disparity(**{"left": left, "right": right, **overrides})
    assert isinstance(error_info.value, ValueError)


def test_accuracy_on_middlebury(data_directory):
    densities, error_rates = [], []
    for pair, scale, max_disparity in (
        ("cones", 4, 64),
        ("teddy", 4, 64),
        ("tsukuba", 16, 16),
        ("venus", 8, 32),
    ):
        left, right, ground_truth, nonoccluded = (
            np.array(
                Image.open(data_directory / "stereo/middlebury" / pair / f"{name}.png").convert(
                    "RGB"
                )
            )
            for name in ("imL", "imR", "groundtruth", "nonocc")
        )
        disparities = fg.stereo.disparity(left, right, max_disparity)
        errors = np.abs(disparities - ground_truth[..., 0] / scale)[nonoccluded[..., 0] == 255]
        densities.append(np.isfinite(errors).mean())
        error_rates.append(np.mean(errors[np.isfinite(errors)] > 1))
        with pytest.raises(fg.Error, match="swapped"):
            fg.stereo.disparity(right, left, max_disparity)
    assert np.mean(densities) >= 0.92
    assert np.mean(error_rates) <= 0.025

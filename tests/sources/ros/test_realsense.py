"""RealSense recordings, compared with the RealSense SDK."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from helpers.recording_writers import (
    FOCAL_LENGTH,
    PRINCIPAL_POINT,
    import_realsense_sdk,
    write_realsense,
)
from helpers.source_checks import find_columns_at_depth, make_bar_depth
from helpers.synthetic_media import make_numbered_depth, read_depth_number

import figureground as fg
from figureground.sources.ros.bag import zstd

pytestmark = pytest.mark.filterwarnings("error")


COLOR_IMAGES = [np.full((48, 64, 3), (50, 100, 200), np.uint8)] * 2


@pytest.mark.parametrize("compress", [True, False])
@pytest.mark.parametrize(
    ("format", "raw_image"),
    [
        ("bgr8", COLOR_IMAGES[0]),
        ("rgb8", COLOR_IMAGES[0][..., ::-1].copy()),
        ("yuyv", np.tile(np.uint8([[[123, 91], [123, 175]]]), (48, 32, 1))),
    ],
    ids=["bgr8", "rgb8", "yuyv"],
)
def test_db3_provides_color_depth_unit_and_calibration(tmp_path, format, raw_image, compress):
    options = {"depth_unit": 0.0001, "baseline": 0.02, "format": format, "compress": compress}
    path = write_realsense(tmp_path / "a.db3", [raw_image], [make_bar_depth(48)], **options)
    (frame,) = fg.open(path)
    assert frame.color[9, 9] == pytest.approx([50, 100, 200], abs=3)
    assert frame.intrinsics == (FOCAL_LENGTH, FOCAL_LENGTH, *PRINCIPAL_POINT)
    assert find_columns_at_depth(frame, 0.1) == list(range(30, 40))


def test_db3_with_zstd_compressed_messages_is_read(tmp_path):
    path = write_realsense(tmp_path / "a.db3", COLOR_IMAGES, make_numbered_depth(2), compress=False)
    with closing(sqlite3.connect(path)) as database, database:
        database.create_function("zstd", 1, zstd.compress)
        database.execute("UPDATE messages SET data = zstd(data)")
    assert [read_depth_number(frame.depth) for frame in fg.open(path)] == [0, 1]


def test_sdk_playback_yields_recorded_frames(tmp_path):
    depth = [make_bar_depth(48)] * 10
    path = write_realsense(tmp_path / "a.db3", COLOR_IMAGES * 5, depth, baseline=0.2)
    source = fg.open(f"realsense:{path}")
    frames = [frame for frame in source if frame.depth is not None]
    assert source.live and source.losses == () and frames
    assert find_columns_at_depth(frames[-1], 1000) == list(range(30, 40))
    np.testing.assert_array_equal(frames[-1].color, COLOR_IMAGES[0])


def test_real_bag_registration_matches_sdk(data_directory, tmp_path):
    sdk = import_realsense_sdk()
    path = data_directory / "recordings" / "realsense.bag"
    (frame,) = source = fg.open(path)

    pipeline, config = sdk.pipeline(), sdk.config()
    config.enable_device_from_file(str(path))
    pipeline.start(config)
    images = pipeline.wait_for_frames()
    aligned = sdk.align(sdk.stream.color).process(images)
    raw_depth, sdk_depth = (
        np.array(frameset.get_depth_frame().get_data()) for frameset in (images, aligned)
    )
    pipeline.stop()
    # The SDK may pair the color with either of the bag's two depth images, so use its choice.
    registered_depth = source._reader._calibration.make_frame(0, 0, frame.color, raw_depth).depth
    valid_in_both = (sdk_depth > 0) & (registered_depth > 0)
    assert (
        valid_in_both.mean() > 0.95
        and np.isclose(registered_depth, sdk_depth, rtol=0.03)[valid_in_both].mean() > 0.995
    )

    sdk.context().convert_bag_to_db3(str(path), str(tmp_path / "a.db3"))
    (converted,) = fg.open(tmp_path / "a.db3")
    np.testing.assert_array_equal(converted.color, frame.color)
    assert (converted.depth == frame.depth).mean() > 0.99

"""The TUM RGB-D layout: timestamp matching and damaged list files."""

from datetime import UTC, datetime

import numpy as np
import pytest
from helpers.source_checks import read_color_numbers, read_depth_numbers, replace_last_occurrence
from helpers.synthetic_media import EPOCH, make_numbered_color, make_numbered_depth, write_tum

import figureground as fg
from figureground.errors import DamageWarning, InputError

pytestmark = pytest.mark.filterwarnings("error")


COLOR_IMAGES, DEPTH_IMAGES = make_numbered_color(6), make_numbered_depth(6)
SMALL_COLOR_IMAGES, SMALL_DEPTH_IMAGES = make_numbered_color(4, 8, 6), make_numbered_depth(4, 8, 6)


def test_pairs_color_and_depth_by_timestamp(tmp_path):
    times = np.array([1, 2, 4, 5]) / 30 + 0.007
    source = fg.open(write_tum(tmp_path, COLOR_IMAGES, DEPTH_IMAGES[:4], depth_times=times))
    assert read_depth_numbers(source) == [None, 0, 1, None, 2, 3]
    assert source.started_at == datetime.fromtimestamp(EPOCH, UTC)


def test_error_names_malformed_line(tmp_path):
    (write_tum(tmp_path, COLOR_IMAGES, DEPTH_IMAGES) / "depth.txt").write_text(
        "# depth\nnan a.png\n"
    )
    with pytest.raises(InputError, match=r"line 2 of .*depth.txt"):
        fg.open(tmp_path)


def test_accepts_windows_paths_and_letter_case(tmp_path):
    write_tum(tmp_path, COLOR_IMAGES, DEPTH_IMAGES)
    for name in ("rgb", "depth"):
        list_file = (tmp_path / f"{name}.txt").rename(tmp_path / f"{name}.TXT")
        list_file.write_text(list_file.read_text().replace("/", "\\"))
    assert read_depth_numbers(fg.open(tmp_path)) == [0, 1, 2, 3, 4, 5]


def test_reports_duplicate_timestamp(tmp_path):
    write_tum(tmp_path, COLOR_IMAGES, DEPTH_IMAGES, color_times=np.array([0, 1, 1, 3, 4, 5]) / 30)
    with pytest.warns(DamageWarning, match=r"line 4 of .*rgb.txt was skipped"):
        assert read_color_numbers(fg.open(tmp_path)) == [0, 1, 3, 4, 5]


@pytest.fixture
def list_file(tmp_path):
    return write_tum(tmp_path, SMALL_COLOR_IMAGES, SMALL_DEPTH_IMAGES) / "rgb.txt"


@pytest.mark.parametrize(
    ("old", "new", "skipped_index"),
    [(b"filename\n", b"filename*", 0), (b"1700000000.06", b"#700000000.06", 2)],
)
def test_reports_line_corrupted_into_comment(list_file, old, new, skipped_index):
    with pytest.warns(
        DamageWarning, match=f"it names {skipped_index + 1}.png, but is a malformed comment"
    ):
        assert read_color_numbers(
            fg.open(replace_last_occurrence(list_file, old, new).parent)
        ) == sorted({0, 1, 2, 3} - {skipped_index})


def test_accepts_commented_out_line(list_file):
    assert read_color_numbers(
        fg.open(replace_last_occurrence(list_file, b"1700000000.06", b"# 1700000000.06").parent)
    ) == [0, 1, 3]


def test_warns_about_unlisted_images(list_file):
    list_file.write_text("\n".join(list_file.read_text().splitlines()[:3]))
    with pytest.warns(UserWarning, match=r"omits 2 of the images, such as .*3.png"):
        source = fg.open(list_file.parent)
    assert len(list(source)) == 2 and not source.losses


def test_reports_timestamp_that_contradicts_file_name(list_file):
    lines = [line.split() for line in list_file.read_text().splitlines()[1:]]
    for timestamp, name in lines:
        (list_file.parent / name).rename(list_file.parent / f"rgb/{timestamp}.png")
    list_file.write_text("".join(f"{timestamp} rgb/{timestamp}.png\n" for timestamp, _ in lines))
    replace_last_occurrence(list_file, b"1700000000.033333 ", b"1300000000.033333 ")
    with pytest.warns(
        DamageWarning, match="line 2 of .* its timestamp 1300000000.033333 does not match"
    ):
        assert read_color_numbers(fg.open(list_file.parent)) == [0, 2, 3]


def test_compares_timestamp_and_file_name_numerically(list_file):
    stems = {"1.033333": "1.033333", "1.066667": "1.066667", "1.100000": "1.1", "1.2": "1.2"}
    for number, stem in enumerate(stems.values(), 1):
        (list_file.parent / f"rgb/{number}.png").rename(list_file.parent / f"rgb/{stem}.png")
    list_file.write_text(
        "".join(f"{timestamp} rgb/{stem}.png\n" for timestamp, stem in stems.items())
    )
    list_file.with_name("depth.txt").unlink()
    assert read_color_numbers(fg.open(list_file.parent)) == [0, 1, 2, 3]

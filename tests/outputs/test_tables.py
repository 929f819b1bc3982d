"""The `objects`, `mot`, `events` and `counts` tables."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import synthetic_media
from helpers.synthetic_media import read_table
from helpers.synthetic_tracks import (
    make_timestamps,
    make_trajectory,
    render_box_frames,
    render_box_masks,
    write_box_video,
)

import figureground as fg
from figureground.errors import SettingError
from figureground.outputs.table_writer import format_csv

pytestmark = pytest.mark.usefixtures("temporary_cwd")

TRAJECTORY = make_trajectory((1, 30), (4, 180))
DOOR_LINE = {"door": "102,0,102,120"}
MAT_POLYGON = "78,20,122,20,122,100,78,100"


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_box_video(
        tmp_path_factory.mktemp("tables") / "hall.mp4", make_timestamps(6), TRAJECTORY
    )


def read_json_lines(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def test_one_run_writes_every_table(video):
    tables = {"objects": "o.jsonl", "events": "e.jsonl", "counts": "c.jsonl", "mot": "t.txt"}
    summary = fg.run(
        video, lines=DOOR_LINE, zones={"mat": MAT_POLYGON}, started_at="2026-03-01T22:00", **tables
    )
    assert (summary.events, summary.tracks, summary.counts["door"].went_in) == (1, 1, 1)

    objects = read_json_lines("o.jsonl")
    assert [row["frame"] for row in objects] == list(range(10, 41))
    row = objects[10]
    assert (row["time"], row["track"], row["status"], row["distance"]) == (2, 1, "seen", None)
    box = [row[name] for name in ("left", "top", "width", "height")]
    assert [row["x"], row["y"], *box] == pytest.approx([80, 55, 74, 40, 12, 30], abs=2)
    mot = np.loadtxt("t.txt", delimiter=",")
    assert mot[10].tolist() == [21, 1, box[0] + 1, box[1] + 1, *box[2:], 1, -1, -1, -1]

    (event,) = read_json_lines("e.jsonl")
    assert (event["kind"], event["start"], event["end"]) == ("motion", 2, 2.8)
    assert (event["clock"], event["zones"]) == ("2026-03-01T22:00:02.000", ["mat"])
    assert [
        (row["time"], row["name"], row["direction"], row["occupancy"], row["dwell"])
        for row in read_json_lines("c.jsonl")
    ] == [(2, "mat", "in", 1, None), (2.5, "door", "in", None, None), (2.9, "mat", "out", 0, 0.8)]


def test_csv_and_json_lines_have_same_rows(video):
    fg.run(video, objects="o.csv")
    fg.run(video, objects="o.jsonl")
    assert read_table("o.csv") == [
        {name: "" if value is None else str(value) for name, value in row.items()}
        for row in read_json_lines("o.jsonl")
    ]


def test_empty_table_has_header(video):
    fg.run(video, end=0.1, objects="o.csv", events="e.csv", counts="c.csv", lines=DOOR_LINE)
    for name, prefix in {
        "o": "frame,time,",
        "e": "event,kind,start,end",
        "c": "frame,time",
    }.items():
        (header,) = Path(f"{name}.csv").read_text().splitlines()
        assert header.startswith(prefix)


def test_max_objects_writes_scaled_row_for_every_frame(video):
    fg.run(video, objects="o.csv", max_objects=1, scale=0.5)
    rows = read_table("o.csv")
    assert [row["status"] for row in rows] == ["missing"] * 10 + ["seen"] * 31 + ["missing"] * 19
    assert {row["track"] for row in rows} == {"1"} and rows[0]["x"] == rows[-1]["x"] == ""
    assert float(rows[20]["x_scaled"]) == pytest.approx(float(rows[20]["x"]) / 2, abs=0.01)
    assert float(rows[20]["area_scaled"]) == int(rows[20]["area"]) / 4


def test_depth_adds_metric_columns(tmp_path):
    synthetic_media.write_images(tmp_path / "c", render_box_frames(make_timestamps(3), TRAJECTORY))
    depths = [
        np.where(mask, 2000, 4000).astype(np.uint16)
        for mask in render_box_masks(make_timestamps(3), TRAJECTORY)
    ]
    synthetic_media.write_images(tmp_path / "d", depths)
    fg.run("c", depth="d", fps=10, field_of_view=90, objects="o.jsonl")
    row = read_json_lines("o.jsonl")[10]
    meters = [row[name] for name in ("distance", "x_m", "y_m", "z_m", "height_m")]
    assert meters == pytest.approx([2, -0.4, -0.1, 2, 0.6], abs=0.05)


def test_timestamps_are_correct_at_variable_frame_rate():
    times = make_timestamps(2, fps=30) + [2 + time for time in make_timestamps(10, fps=5)]
    write_box_video(
        "variable.mp4",
        times,
        make_trajectory((1, 30), (3, 130)),
        make_trajectory((8, 170), (10, 70)),
    )
    fg.run("variable.mp4", events="e.jsonl", objects="o.jsonl")
    assert [(row["start"], row["end"]) for row in read_json_lines("e.jsonl")] == [(1, 3), (8, 10)]
    assert all(row["time"] == round(times[row["frame"]], 4) for row in read_json_lines("o.jsonl"))


def test_clock_just_below_full_minute_is_valid():
    times = [*range(0, 300, 10), *(299.9996 + time for time in make_timestamps(1))]
    write_box_video("late.mp4", times, make_trajectory((299.9996, 30), (301, 80)))
    fg.run("late.mp4", events="e.csv", started_at="2026-03-01T00:00:00")
    (event,) = read_table("e.csv")
    assert (event["start"], event["clock"]) == ("299.9996", "2026-03-01T00:04:59.999")


def test_trimmed_input_keeps_timestamps_and_clock():
    write_box_video("dated.mkv", make_timestamps(6), TRAJECTORY, add_tracks=_set_creation_time)
    assert fg.run("dated.mkv", start="0:00.5", end=3, events="e.csv").frames == 25
    (event,) = read_table("e.csv")
    assert (event["start"], event["end"], event["start_frame"]) == ("1.0", "2.9", "10")
    assert event["clock"] == "2026-03-01T22:00:01.000+00:00"


def _set_creation_time(container):
    container.metadata["creation_time"] = "2026-03-01T22:00:00Z"
    return []


@pytest.mark.parametrize("name", ["=1+1", "+a", "-a", "@SUM(A1)", " =1", "＝1"])
def test_formula_in_zone_name_is_escaped(video, name):
    fg.run(video, zones={name: MAT_POLYGON}, events="e.csv", counts="c.csv")
    assert read_table("e.csv")[0]["zones"] == read_table("c.csv")[0]["name"] == f"'{name}"


def test_other_text_and_numbers_are_not_escaped(video):
    assert (
        format_csv([["a;=1", "north-east", -1.5, 'a,"b"']]) == 'a;\'=1,north-east,-1.5,"a,""b"""\n'
    )
    fg.run(video, zones={"=门": MAT_POLYGON}, counts="c.jsonl")
    assert read_json_lines("c.jsonl")[0]["name"] == "=门"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"events": "e.xlsx"}, ".csv or .jsonl"), ({"counts": "c.csv"}, "a line")],
)
def test_invalid_table_option_is_rejected(video, options, message):
    with pytest.raises(SettingError, match=message):
        fg.run(video, **options)

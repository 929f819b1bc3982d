"""Event boundaries, camera events and ignored zones."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from helpers.synthetic_tracks import (
    make_box_mask,
    make_timestamps,
    make_trajectory,
    render_box_masks,
)
from tracking.monitor_run import MonitorRun, run_monitor

from figureground.runs import RunOptions
from figureground.tracking import Monitor

LEFT_HALF = [(0, 0), (100, 0), (100, 120), (0, 120)]


def test_event_spans_first_to_last_detection():
    (event,) = run_monitor(9, make_trajectory((2, 30), (5, 170)), padding=3).events
    assert (event.number, event.kind, event.tracks) == (1, "motion", {1})
    assert (event.start, event.end, event.first_frame, event.last_frame) == (2, 5, 20, 50)


def test_stationary_object_continues_event():
    assert run_monitor(40, make_trajectory((1, 20), (3, 100), (33, 100), (35, 180))).intervals == [
        (1, 35)
    ]


@pytest.mark.parametrize(("min_gap", "expected_intervals"), [(2, [(1, 3), (6, 8)]), (4, [(1, 8)])])
def test_min_gap_separates_events(min_gap, expected_intervals):
    trajectories = make_trajectory((1, 20), (3, 60)), make_trajectory((6, 180), (8, 140))
    assert run_monitor(9, *trajectories, min_gap=min_gap).intervals == expected_intervals


@pytest.mark.parametrize(
    ("min_duration", "expected_intervals"), [(0, [(1, 1.2), (4, 5), (8, 11)]), (2, [(8, 11)])]
)
def test_min_duration_drops_short_events(min_duration, expected_intervals):
    trajectories = [
        make_trajectory((start, 50), (end, 50)) for start, end in [(1, 1.2), (4, 5), (8, 11)]
    ]
    result = run_monitor(12, *trajectories, min_duration=min_duration)
    assert result.intervals == expected_intervals and result.events[-1].number == len(
        expected_intervals
    )


def test_flickering_noise_is_not_an_event():
    noise_masks = [make_box_mask((37 * index % 190, 53 * index % 110, 3, 3)) for index in range(60)]
    assert MonitorRun(make_timestamps(6), noise_masks).events == []


def test_end_of_input_ends_event():
    assert run_monitor(3, make_trajectory((1, 50), (9, 50))).intervals == [(1, 2.9)]


def test_time_lapse_event_spans_several_frames():
    times = [10.0 * index for index in range(12)]
    trajectories = make_trajectory((20, 30), (50, 60)), make_trajectory((80, 150), (80, 150))
    assert MonitorRun(times, render_box_masks(times, *trajectories)).intervals == [
        (20, 50),
        (80, 80),
    ]


def test_recording_gap_separates_events_of_different_objects():
    times = make_timestamps(2) + [3600 + time for time in make_timestamps(2)]
    masks = render_box_masks(
        times, make_trajectory((0, 20), (2, 50)), make_trajectory((3600, 170), (3602, 140))
    )
    assert MonitorRun(times, masks).intervals == [(0, 1.9), (3600, 3601.9)]


def test_recording_gap_with_stationary_object_continues_event():
    times = make_timestamps(2) + [20 + time for time in make_timestamps(2)]
    masks = render_box_masks(times, make_trajectory((0, 20), (1.9, 70), (20, 70), (22, 120)))
    assert MonitorRun(times, masks).intervals == [(0, 21.9)]


@pytest.mark.parametrize("gap", [0.8, 60])
def test_single_detection_after_recording_gap_is_not_an_event(gap):
    times = make_timestamps(1) + [1 + gap + time for time in make_timestamps(1)]
    assert (
        MonitorRun(
            times, render_box_masks(times, make_trajectory((1 + gap, 50), (1 + gap, 50)))
        ).events
        == []
    )


@pytest.mark.parametrize("detection_time", [2, 3, 4])
def test_camera_event_is_backdated_to_start_of_large_foreground(detection_time):
    full_frame_object = make_trajectory((2, 100), (4, 100), top=0, size=(200, 120))
    result = run_monitor(9, full_frame_object, is_tampered=lambda time: detection_time <= time <= 4)
    expected = (
        [("camera", 2, 4)] if detection_time < 4 else [("motion", 2, 2.4), ("camera", 2.5, 4)]
    )
    assert [(event.kind, event.start, event.end) for event in result.events] == expected


def test_only_motion_in_watched_zone_is_an_event():
    trajectories = make_trajectory((0, 150), (3, 190)), make_trajectory((6, 141), (10, 61))
    (event,) = run_monitor(11, *trajectories, zones={"desk": LEFT_HALF}).events
    assert (event.start, event.end, event.zones) == (8.1, 10, {"desk"})


def test_ignored_zone_is_erased_from_masks():
    masks = render_box_masks(make_timestamps(3), make_trajectory((0, 20), (3, 90)))
    assert MonitorRun(make_timestamps(3), masks, ignore={"tree": LEFT_HALF}).events == []
    assert not any(mask.any() for mask in masks)


def test_ignored_zone_covers_pixels_whose_centers_are_inside():
    mask = make_box_mask((0, 0, 200, 120))
    MonitorRun([0], [mask], ignore={"corner": [(200, 120), (190, 120), (200, 100)]})
    assert (mask == 0).sum() == 100 and mask[119, 190] == mask[101, 199] == 0


def test_is_ignored_agrees_with_erased_mask():
    ignore = {"triangle": [(2, 1), (17.5, 4), (6, 11)], "corner": [(20, 12), (15, 12), (20, 7)]}
    monitor, mask = Monitor(RunOptions(ignore=ignore)), np.full((12, 20), 255, np.uint8)
    monitor.erase_ignored(mask)
    zones = monitor.get_zones(mask.shape)
    is_ignored = [[zones.is_ignored(x, y) for x in range(20)] for y in range(12)]
    assert 0 < np.count_nonzero(mask) < mask.size
    np.testing.assert_array_equal(is_ignored, mask == 0)


def test_wall_clock_time_follows_daylight_saving_transition():
    start = datetime(2026, 3, 29, 1, 59, 59, tzinfo=ZoneInfo("Europe/Berlin"))
    (event,) = run_monitor(4, make_trajectory((2, 50), (4, 50)), started_at=start).events
    assert event.clock.isoformat() == "2026-03-29T03:00:01+02:00"

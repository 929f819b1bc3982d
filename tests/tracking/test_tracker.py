"""Track IDs through occlusions, merges and splits."""

import pytest
from helpers.synthetic_tracks import (
    make_box_mask,
    make_timestamps,
    make_trajectory,
    render_box_masks,
)
from tracking.monitor_run import MonitorRun, run_monitor

import figureground as fg


def get_x_by_id(result, frame_index):
    objects = result.findings[frame_index].objects
    return {
        tracked.id: round(tracked.centroid[0]) for tracked in objects if tracked.status != "missing"
    }


@pytest.mark.parametrize("fps", [5, 30])
def test_id_survives_occlusion_by_pillar(fps):
    times = make_timestamps(6, fps)
    masks = render_box_masks(times, make_trajectory((0, 10), (6, 190)))
    for mask in masks:
        mask[:, 80:125] = 0
    result = MonitorRun(times, masks)
    assert not masks[3 * fps].any()
    assert result.monitor.tracker.track_count == 1 and list(get_x_by_id(result, -1)) == [1]


@pytest.mark.parametrize(("max_missing", "track_count"), [(2, 2), (4, 1)])
def test_id_is_kept_for_max_missing_seconds(max_missing, track_count):
    result = run_monitor(
        7,
        make_trajectory((0, 90), (2, 90)),
        make_trajectory((5, 90), (7, 90)),
        max_missing=max_missing,
    )
    assert result.monitor.tracker.track_count == track_count


def test_crossing_objects_keep_their_ids():
    result = run_monitor(
        6, make_trajectory((0, 20), (6, 170)), make_trajectory((0.5, 180), (6, 15), top=44)
    )
    assert [tracked.status for tracked in result.findings[32].objects] == ["merged"] * 2
    assert get_x_by_id(result, 50) == {1: 145, 2: 45}


def test_long_merge_keeps_both_tracks():
    first = make_trajectory((0, 20), (1, 40), (7, 130), (9, 180))
    second = make_trajectory((0.2, 70), (1.5, 56), (7, 138), (8, 120), (9, 100), size=(12, 36))
    result = run_monitor(9, first, second)
    assert all(len(findings.objects) == 2 for findings in result.findings[2:])
    assert result.monitor.tracker.track_count == 2


def test_horizontal_occluder_does_not_split_track():
    masks = render_box_masks(make_timestamps(6), make_trajectory((0, 10), (6, 190)))
    for mask in masks:
        mask[53:57, 60:] = 0
    result = MonitorRun(make_timestamps(6), masks)
    assert (
        result.monitor.tracker.track_count == 1 and result.findings[-1].objects[0].box.height == 30
    )


def test_fragment_bridges_gap_between_head_and_legs():
    fragments = make_box_mask((94, 10, 12, 14), (90, 40, 4, 24), (90, 70, 20, 40))
    result = MonitorRun(
        make_timestamps(3), [make_box_mask((90, 10, 20, 100))] * 10 + [fragments] * 20
    )
    assert result.monitor.tracker.track_count == 1


def test_initially_detached_feet_get_no_id():
    body = 90, 10, 20, 70
    far_feet, near_feet = make_box_mask(body, (94, 94, 12, 8)), make_box_mask(body, (94, 84, 12, 8))
    result = MonitorRun(
        make_timestamps(3), [make_box_mask(body)] * 10 + [far_feet] * 2 + [near_feet] * 18
    )
    assert (
        result.monitor.tracker.track_count == 1 and result.findings[-1].objects[0].box.bottom == 92
    )


def test_object_merged_with_small_track_is_still_measured():
    separate = make_box_mask((90, 10, 20, 70), (120, 60, 8, 8))
    merged = [make_box_mask((90, 10, 20, 70 + step), (100, 60, 28, 8)) for step in range(10)]
    large, small = MonitorRun(make_timestamps(2), [separate] * 10 + merged).findings[-1].objects
    assert (large.status, large.box.height, small.status) == ("seen", 79, "merged")


def test_new_object_at_exit_point_gets_new_id():
    result = run_monitor(
        6, make_trajectory((0, 150), (2, 210)), make_trajectory((3, 205), (6, 120))
    )
    assert list(get_x_by_id(result, -1)) == [2]


def test_large_distant_object_does_not_match_lost_track():
    result = run_monitor(
        4, make_trajectory((0, 120), (2, 120)), make_trajectory((3, 60), (4, 60), size=(90, 70))
    )
    assert list(get_x_by_id(result, -1)) == [2]


def test_tracker_reports_only_confirmed_tracks():
    tracker = fg.Tracker(fps=10)
    ids = [
        [tracked.id for tracked in tracker.update(make_box_mask((x, 9, 9, 9)))] for x in range(6)
    ]
    assert ids == [[]] * 4 + [[1]] * 2


def test_monitor_reports_track_from_first_detection():
    result = run_monitor(3, make_trajectory((1, 50), (3, 90)))
    assert [findings.frame for findings in result.findings] == list(range(30))
    assert (get_x_by_id(result, 9), get_x_by_id(result, 10)) == ({}, {1: 50})


def test_max_objects_limits_number_of_ids():
    stationary = make_trajectory((0, 30), (9, 30))
    before, after = (
        make_trajectory((0.1, 100), (2, 110)),
        make_trajectory((7, 180), (9, 170), top=80),
    )
    debris = make_trajectory((3, 70), (9, 70), top=5, size=(3, 3))
    result = run_monitor(9, stationary, before, after, debris, max_objects=2)
    assert (get_x_by_id(result, 50), get_x_by_id(result, 70)) == ({1: 30}, {1: 30, 2: 180})


def test_large_object_takes_fixed_id_from_earlier_noise():
    result = run_monitor(
        3,
        make_trajectory((0, 20), (3, 20), size=(3, 3)),
        make_trajectory((1, 150), (3, 150)),
        max_objects=1,
    )
    assert get_x_by_id(result, 10) == {1: 150}

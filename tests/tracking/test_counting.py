"""Counting of line crossings and zone visits."""

import numpy as np
import pytest
from helpers.synthetic_tracks import make_trajectory
from tracking.monitor_run import run_monitor

from figureground.errors import SettingError
from figureground.runs import RunOptions
from figureground.tracking import CrossingTotals

DOOR_LINE = {"door": [(100, 0), (100, 120)]}
MAT_ZONE = {"mat": [(80, 20), (120, 20), (120, 100), (80, 100)]}


def get_crossing_directions(*trajectories, seconds=8, lines=DOOR_LINE, **options):
    result = run_monitor(seconds, *trajectories, lines=lines, **options)
    return [crossing.direction for crossing in result.crossings]


def test_crossing_direction_follows_order_of_endpoints():
    round_trip = make_trajectory((0, 40), (3, 160), (6, 40))
    assert get_crossing_directions(round_trip) == ["in", "out"]
    assert get_crossing_directions(round_trip, lines={"door": DOOR_LINE["door"][::-1]}) == [
        "out",
        "in",
    ]


def test_swaying_on_line_is_one_crossing():
    waypoints = [(2 + step / 4, 100 + (-1) ** step) for step in range(12)]
    assert get_crossing_directions(make_trajectory((0, 50), *waypoints, (7, 150))) == ["in"]


def test_passing_beyond_endpoint_is_not_a_crossing():
    lower_line, trajectory = {"door": [(100, 60), (100, 120)]}, make_trajectory((0, 40), (3, 160))
    assert get_crossing_directions(trajectory, lines=lower_line) == []
    assert get_crossing_directions(trajectory, lines=lower_line, anchor="bottom") == ["in"]


def test_merge_with_new_object_does_not_cause_reverse_crossing():
    first = make_trajectory((0, 40), (6, 190), size=(40, 30))
    second = make_trajectory((2.9, 72), (6, 149), size=(50, 30))
    assert get_crossing_directions(first, second, seconds=6) == ["in"]


def test_occluded_crossing_is_counted():
    assert get_crossing_directions(
        make_trajectory((0, 30), (2, 90)), make_trajectory((3, 120), (5, 180))
    ) == ["in"]


def test_crossing_before_track_is_confirmed_is_counted():
    assert get_crossing_directions(make_trajectory((1, 94), (3, 180))) == ["in"]


def test_merged_pair_is_counted_twice_after_split():
    pair = (
        make_trajectory((0, 40), (4, 140), (6, 180)),
        make_trajectory((0, 30), (4, 130), (6, 150)),
    )
    assert get_crossing_directions(*pair) == ["in", "in"]


def test_object_that_splits_off_and_approaches_line_is_not_counted():
    leaving = make_trajectory((0, 60), (3, 196), (4, 196), (5.5, 135))
    entering = make_trajectory((3, 206), (4, 204), (4.5, 186), (6, 186))
    assert get_crossing_directions(leaving, entering) == ["in"]


def test_zone_reports_occupancy_and_dwell_time():
    passing = make_trajectory((0, 41), (6, 161), top=25)
    staying = make_trajectory((1, 159), (4, 99), (9, 99), top=65)
    result = run_monitor(9, passing, staying, zones=MAT_ZONE)
    assert [
        (crossing.track, crossing.went_in - crossing.went_out, crossing.visit)
        for crossing in result.crossings
    ] == [
        (1, 1, None),
        (2, 2, None),
        (1, 1, (2, 3.9)),
        (2, 0, (3, 8.9)),
    ]
    assert result.monitor.totals == {"mat": CrossingTotals(2, 2, pytest.approx(7.8))}


def test_brief_occlusion_does_not_end_zone_visit():
    result = run_monitor(
        9, make_trajectory((0, 100), (2, 100)), make_trajectory((3, 100), (5, 100)), zones=MAT_ZONE
    )
    assert [crossing.visit for crossing in result.crossings] == [None, (0, 5)]


@pytest.mark.parametrize(
    "points",
    ["1,2, 30,4", "(1, 2) (30, 4)", [1, 2, 30, 4], [[1, 2], [30, 4]], np.array([[1, 2], [30, 4]])],
)
def test_points_are_parsed_from_strings_lists_and_arrays(points):
    assert RunOptions(lines={"a": points}).lines == {"a": ((1, 2), (30, 4))}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lines": {"gate": "1,2,3"}}, "pairs of x and y"),
        ({"lines": {"gate": "5,5,5,5"}}, "'gate' does not"),
        ({"lines": {"gate": "5,5,nan,5"}}, "finite"),
        ({"zones": {"yard": "0,0,9,9"}}, "'yard' does not"),
        ({"zones": {"yard": "0,0,5,5,9,9"}}, "'yard' does not"),
        ({"zones": {"two\nlines": "0,0,9,0,9,9"}}, "on one line"),
        ({"zones": MAT_ZONE, "lines": {"mat": "0,0,9,9"}}, "both a zone and a line"),
        ({"started_at": "2200"}, "date and time"),
    ],
)
def test_invalid_option_raises_descriptive_error(options, message):
    with pytest.raises(SettingError, match=message):
        RunOptions.validate_options(options)

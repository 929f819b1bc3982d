"""Tracks, counts and events from images, with the default method and settings."""

from dataclasses import replace

import numpy as np
import pytest

import figureground as fg
from figureground.runs import RunOptions
from figureground.scenes import Camera, Light, Look, Person, Route, Scene, office
from figureground.tracking import CrossingTotals, Monitor


def run_pipeline(frames, *, with_depth=False, **options):
    """Return the monitor after the last frame, and all its events."""
    subtractor = fg.Subtractor()
    monitor = Monitor(RunOptions(**options), min_area=subtractor.settings.min_area)
    results = []
    for frame in frames:
        if not with_depth:
            frame.depth = None
        results += monitor.update(subtractor.apply(frame), frame, disturbed=subtractor.disturbed)
    return monitor, [event for findings in results + monitor.finish() for event in findings.ended]


def make_empty_room(**changes):
    return replace(Scene([office()], duration=6, size=(160, 120)), **changes)


def make_scene(routes):
    rng = np.random.default_rng(0)
    people = [Person(route, Look.random(rng)) for route in routes]
    return Scene([office(), *people], duration=max(route.end for route in routes), fps=10)


@pytest.mark.parametrize("with_depth", [False, True])
def test_static_scene_has_no_event(with_depth):
    monitor, events = run_pipeline(make_empty_room(), with_depth=with_depth)
    assert (events, monitor.tracker.track_count) == ([], 0)


def test_brief_insect_streak_is_not_an_event():
    def generate_frames():
        for frame in make_empty_room(duration=4, fps=30):
            if 0 <= (step := frame.index - 60) < 9:
                frame.color[30 + 4 * step : 36 + 4 * step, 10 * step : 10 * step + 40] = 255
            yield frame

    assert run_pipeline(generate_frames())[1] == []
    assert len(run_pipeline(generate_frames(), min_duration=0)[1]) == 1


@pytest.mark.parametrize("initial_light", [(0.6, 0.0), (0.15, 0.0)], ids=["dusk", "night"])
def test_light_switched_on_in_empty_room_is_not_motion(initial_light):
    light = Light(dimmer=lambda time: initial_light if time < 2 else (1.0, 1.0))
    _, events = run_pipeline(make_empty_room(light=light))
    assert [event for event in events if event.kind == "motion"] == []


def test_side_by_side_people_are_counted_without_depth():
    def walk_away(x, start):
        return Route(x, 0, start=start).to(x, 6, speed=1.3)

    def walk_toward(x, start):
        return Route(x, 6, start=start).to(x, 0, speed=1.3)

    routes = (
        walk_away(-1.2, 1),
        walk_away(-0.6, 1),
        walk_toward(0.5, 4),
        walk_toward(1.1, 4),
        walk_away(-0.9, 7),
    )
    monitor, _ = run_pipeline(make_scene(routes), lines={"hall": [(0, 150), (320, 150)]})
    assert monitor.totals == {"hall": CrossingTotals(went_in=3, went_out=2)}


def test_mutually_occluding_people_are_counted_with_depth():
    def walk_across(direction, z, start):
        return Route(-3.6 * direction, z, start=start).to(3.6 * direction, z, speed=1.4)

    routes = walk_across(1, 3.5, 1), walk_across(1, 4.2, 1), walk_across(-1, 5, 2.5)
    routes += walk_across(-1, 3.6, 7), walk_across(-1, 4.3, 7)
    lines = {"door": [(160, 0), (160, 240)]}
    monitor, _ = run_pipeline(make_scene(routes), with_depth=True, lines=lines)
    assert monitor.totals == {"door": CrossingTotals(went_in=2, went_out=3)}


@pytest.mark.parametrize("tampering", ["covered", "moved"])
def test_covered_or_moved_camera_is_a_camera_event(tampering):
    room = make_empty_room(duration=10)
    tilted_room = replace(room, camera=Camera(tilt=30))

    def generate_frames():
        for frame in room:
            if tampering == "covered" and 3 <= frame.time < 6:
                frame.color[:] = 8
            yield (
                tilted_room.frame(frame.index)
                if tampering == "moved" and frame.time >= 3
                else frame
            )

    _, events = run_pipeline(generate_frames())
    assert {event.kind for event in events} == {"camera"}
    assert events[0].start == pytest.approx(3, abs=0.5)


@pytest.mark.parametrize("recording", ["crouch", "crouch/input.mp4"])
def test_person_with_feet_detached_in_mask_is_one_track(data_directory, recording):
    monitor, _ = run_pipeline(fg.open(data_directory / "rgbd" / recording))
    assert monitor.tracker.track_count == 1


def test_six_real_visits_give_six_events_and_six_tracks(data_directory):
    monitor, events = run_pipeline(fg.open(data_directory / "videos" / "one-by-one.mp4"))
    expected_intervals = [(6, 20), (23, 45), (51, 70), (75, 87), (93, 120), (124, 136)]
    np.testing.assert_allclose(
        [(event.start, event.end) for event in events], expected_intervals, atol=1.5
    )
    assert [(event.kind, event.tracks) for event in events] == [
        ("motion", {n}) for n in range(1, 7)
    ]
    assert monitor.tracker.track_count == 6

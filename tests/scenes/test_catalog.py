"""The content of the predefined scenes."""

import numpy as np
import pytest

import figureground as fg
from figureground import scenes

SMALL_SIZE = (160, 120)

# Foreground pixel count, shadow pixel count and mean brightness, at 0.5 frames per second.
FINGERPRINTS = {
    "walk": (2635, 2218, 141.89),
    "color-camouflage": (2528, 1728, 102.65),
    "depth-camouflage": (2360, 2916, 140.50),
    "shadows": (3098, 5449, 107.08),
    "display": (2952, 2419, 137.95),
    "foliage": (3126, 22214, 113.88),
    "gradual-light": (3118, 3886, 99.32),
    "light-switch": (3466, 1088, 110.16),
    "camera-shake": (3395, 2617, 141.54),
    "stop": (2968, 2474, 141.73),
    "ghost": (3591, 2564, 141.51),
}


def compute_fingerprint(name):
    frames = list(scenes.make(name, size=SMALL_SIZE, fps=0.5))
    truths = np.array([frame.truth for frame in frames])
    return (truths == 255).sum(), (truths == 50).sum(), np.mean([frame.color for frame in frames])


@pytest.mark.parametrize("name", scenes.SHORT_SCENES)
def test_short_scene_matches_fingerprint(name):
    assert compute_fingerprint(name) == pytest.approx(FINGERPRINTS[name], rel=0.002)
    assert 15 <= scenes.make(name).duration <= 30


def test_mog2_f_measure_is_moderate_on_short_scenes():
    pytest.importorskip("cv2")
    short_scenes = [scenes.make(name, size=(80, 60)) for name in scenes.SHORT_SCENES]
    overall = fg.evaluate(short_scenes, {"mog2": "opencv-mog2:detectShadows=false"}).overall
    assert 0.3 < overall["mog2"]["f_measure"] < 0.7


def test_only_ghost_scene_has_foreground_in_first_frame():
    first_frames = {name: scenes.make(name, size=(40, 30)).frame(0) for name in scenes.SHORT_SCENES}
    occupied = [name for name, frame in first_frames.items() if (frame.truth == 255).any()]
    assert occupied == ["ghost"]


@pytest.fixture(scope="module")
def room():
    return scenes.make("room", size=SMALL_SIZE)


@pytest.fixture(scope="module")
def half_frames(room):
    """Two lists of sampled frames, from before and after the midpoint."""
    return [[room.frame(i) for i in range(start, start + 4200, 41)] for start in (0, 4790)]


def compute_occupancy(frames, region):
    return np.mean([(frame.truth[region] == 255).mean() for frame in frames])


def compute_activity(frames, region):
    """Return the median absolute frame difference, which is robust to passing people."""
    return np.median(np.abs(np.diff([frame.color[region].astype(int) for frame in frames], axis=0)))


def test_room_lasts_ten_minutes_and_always_has_foreground(room, half_frames):
    assert (len(room), room.fps) == (9000, 15)
    assert min((frame.truth == 255).sum() for half in half_frames for frame in half) > 100
    assert compute_occupancy(half_frames[1][-1:], room.region("standing_person")) > 0.5


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("display1", [True, True]),
        ("display2", [True, False]),
        ("display3", [False, True]),
        ("sign", [True, True]),
    ],
)
def test_displays_and_sign_are_active_in_expected_halves(room, half_frames, name, expected):
    assert [compute_activity(half, room.region(name)) > 6 for half in half_frames] == expected


def test_chair_is_foreground_only_while_moving(room, half_frames):
    before, after = room.region("chair_before"), room.region("chair_after")
    early, late = (np.median([frame.true_depth for frame in half], axis=0) for half in half_frames)
    assert not (before & after).any()
    assert (late > early)[before].all() and (late < early)[after].all()
    assert compute_occupancy(half_frames[1], after) < 0.02
    lifted = room.frame(room.get_frame_index(room.moments["chair_lifted"]))
    assert compute_occupancy([lifted], before) > 0.8


@pytest.mark.parametrize(
    ("name", "min_occupancy"), [("standing_person", 0.85), ("high_traffic", 0.25)]
)
def test_standing_person_and_crowd_appear_in_second_half(room, half_frames, name, min_occupancy):
    early, late = (compute_occupancy(half, room.region(name)) for half in half_frames)
    assert early < 0.12
    assert late > min_occupancy


@pytest.mark.parametrize("seed", range(1, 6))
def test_room_event_times_are_independent_of_seed(room, seed):
    assert scenes.make("room", seed=seed).moments == room.moments

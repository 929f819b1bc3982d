"""Playback, panes, the timeline and the pixel inspector, through the HTTP and WebSocket API."""

import asyncio
import gc
import itertools
import json
import logging
from pathlib import Path
from time import monotonic

import numpy as np
import pytest
from helpers import synthetic_clips, synthetic_media
from helpers.polling import wait_until
from helpers.servers import PASSWORD, serve_mjpeg
from viewer.client import start_viewer

import figureground as fg
from figureground._viewer import streams
from figureground._viewer.panes import PANES, render_pane
from figureground._viewer.timeline import BIN_COUNT, LIVE_WINDOW_SECONDS, TimelineBuffer


@pytest.fixture
def rgbd_inputs():
    color, depth, _ = zip(*synthetic_clips.generate_box_clip(12), strict=True)
    return {
        "input": synthetic_media.write_images(Path("color"), color),
        "depth": synthetic_media.write_images(Path("depth"), depth),
    }


def test_recording_waits_steps_ends_and_restarts(clip):
    with start_viewer(clip) as client:
        assert client.get_status()["state"] == "ready"
        client.post("player/step")
        wait_until(lambda: client.get_status()["frame"] == 2)
        assert client.get_status()["state"] == "paused"
        client.post("shapes", [{"kind": "lines", "name": "a", "points": [[30, 0], [30, 48]]}])
        client.play_to_end()
        status = client.get_status()
        client.post("player/restart")
        wait_until(lambda: client.player.state == "ended")
        assert client.get_status()["timeline"]["events"] == status["timeline"]["events"]

    fg.run(clip, events="events.jsonl")
    (expected_event,) = map(json.loads, Path("events.jsonl").read_text().splitlines())
    (event,) = status["timeline"]["events"]
    for name in "start", "end":
        assert event[name] == pytest.approx(expected_event[name], abs=0.001)
    assert (status["frame"], status["state"]) == (40, "ended")
    assert status["time"] == pytest.approx(39 / 30)
    assert status["counts"][0]["in"] >= 1


def test_panes_show_frame_and_model(rgbd_inputs):
    with start_viewer(**rgbd_inputs, method="harville") as client:
        client.step_to_frame(8)
        images = {name: client.get_image(name).astype(int) for name in PANES}
        subtractor, mask = client.session.subtractor, client.session.snapshot.mask
    is_foreground = mask == 255
    assert is_foreground.any() and np.array_equal(images["mask"], mask)
    gray = images["background"].mean(axis=2)
    assert np.abs(gray - subtractor.background().color.mean(axis=2)).mean() < 15
    for name in "score", "depth", "frame":
        red = images[name][..., 0]
        assert np.median(red[is_foreground]) > np.median(red[~is_foreground]) + 50, name


@pytest.mark.parametrize("name", ["background", "score"])
def test_model_panes_hold_the_session_lock(clip, monkeypatch, name):
    with start_viewer(clip, method="harville") as client:
        session, lock_states = client.session, []
        read_model = getattr(session.subtractor, name)

        def read_model_and_record(*args):
            lock_states.append(session.lock.locked())
            return read_model(*args)

        monkeypatch.setattr(session.subtractor, name, read_model_and_record)
        client.get_image(name)
    # The player is idle, so only the render thread can have held the lock.
    assert lock_states == [True]


def test_frame_panes_do_not_wait_for_the_session_lock(clip):
    with start_viewer(clip, method="harville") as client, client.session.lock:
        for name in "frame", "mask", "depth":
            assert client.get_image(name).shape[:2] == (48, 64)


def test_depth_only_source_renders_every_pane(rgbd_inputs):
    with start_viewer(depth=rgbd_inputs["depth"], method="harville") as client:
        client.step_to_frame(4)
        assert {client.get_image(name, "small").shape[:2] for name in PANES} == {(24, 41)}
        assert client.post("pixel", {"x": 6, "y": 12})["channels"] == ["depth"]


@pytest.mark.parametrize("method", ["auto", "harville", "lee"])
def test_inspector_returns_value_in_model_channels(method):
    frames = synthetic_media.make_square_frames(8)
    frames[-1][20, 9] = 40, 90, 200
    with start_viewer(synthetic_media.write_images(Path("clip"), frames), method=method) as client:
        client.step_to_frame(7)
        pixel = client.post("pixel", {"x": 9, "y": 20})
    expected = [200, 90, 40] if method == "lee" else [117.2, 84.4, 187.1]
    assert pixel["value"] == pytest.approx(expected, abs=0.6)
    assert pixel["color"] == pytest.approx([200, 90, 40], abs=1)
    assert pixel["components"][0]["color"] == pytest.approx([90] * 3, abs=1)


@pytest.mark.parametrize("kind", ["video", "thermal"])
def test_inspected_static_pixel_equals_background_mean(kind):
    ramp = np.add.outer(np.arange(48), 3 * np.arange(64))
    if kind == "video":
        image = np.dstack([ramp, 255 - ramp, ramp // 2]).astype(np.uint8)
        path = synthetic_media.write_video(Path("clip.mp4"), [image] * 2)
    else:
        path = synthetic_media.write_images(Path("clip"), [(ramp + 8000).astype(np.uint16)] * 2)
    with start_viewer(path, method="harville") as client:
        pixel = client.post("pixel", {"x": 41, "y": 27})
    assert pixel["value"] == pytest.approx(pixel["components"][0]["means"])
    assert (pixel["label"], pixel["ignored"]) == (0, False)


def test_inspector_reports_ignored_zone(clip):
    with start_viewer(clip, method="harville", ignore={"corner": "0,0,8,0,8,8,0,8"}) as client:
        pixels = [client.post("pixel", {"x": x, "y": 7}) for x in (7, 8)]
    assert [pixel["ignored"] for pixel in pixels] == [True, False]


def test_stalled_or_disconnected_clients_cause_no_rendering(clip, monkeypatch):
    render_calls = []

    def render_and_record(*args):
        render_calls.append(args)
        return render_pane(*args)

    monkeypatch.setattr(streams, "render_pane", render_and_record)

    def count_pending_tasks():
        return sum(type(item) is asyncio.Task and not item.done() for item in gc.get_objects())

    with start_viewer(clip) as client:
        with client.open_stream("mask/large") as stalled, client.open_stream("mask/large") as other:
            for websocket in stalled, other:
                websocket.send("next")
                assert websocket.recv().startswith(b'{"frame": 1,')
            client.play_to_end()
            assert len(render_calls) == 1
            # No images were queued, so the next message is the last frame.
            stalled.send("next")
            assert stalled.recv().startswith(b'{"frame": 40,')
            stalled.send("next")
        wait_until(lambda: count_pending_tasks() <= 1)
        assert len(render_calls) == 2


def test_render_rate_drops_while_player_is_behind():
    class FakePlayer:
        state, is_behind = "playing", False

    stream = streams.PaneStream(None, None, streams.RATE_LIMITS["large", False], None, FakePlayer)
    stream._render_start_time, stream._render_durations = monotonic(), [100]
    normal_delay = stream._compute_delay()
    FakePlayer.is_behind = True
    assert stream._compute_delay() > 5 * normal_delay
    FakePlayer.state = "paused"
    assert stream._compute_delay() < 1


def test_live_timeline_is_a_sliding_window_of_bounded_size():
    timeline = TimelineBuffer(0, None)
    for second in range(5000):
        timeline.record_frame(second, np.full((4, 4), 255, np.uint8))
    payload = timeline.to_payload()
    assert (payload["start"], payload["end"]) == (4999 - LIVE_WINDOW_SECONDS, 4999)
    assert len(payload["activity"]) <= BIN_COUNT + 1


def test_source_failure_is_reported_and_config_can_still_be_saved(caplog):
    directory = synthetic_media.write_images(Path("clip"), synthetic_media.make_square_frames(3))
    with start_viewer(directory) as client:
        for image in directory.iterdir():
            image.unlink()
        client.post("player/restart")
        wait_until(lambda: client.player.state == "failed")
        assert "clip" in client.get_status()["error_message"]
        assert Path(client.post("save")["path"]).is_file()
        synthetic_media.write_images(directory, synthetic_media.make_square_frames(3))
        client.post("player/restart")
        wait_until(lambda: client.player.state == "ended")
        assert client.get_status()["error_message"] is None
    ((logger_name, level, message),) = caplog.record_tuples
    assert (logger_name, level) == ("figureground._viewer.player", logging.ERROR)
    assert "clip" in message


def test_live_source_plays_automatically_and_password_is_redacted():
    with serve_mjpeg(itertools.cycle(synthetic_media.make_square_frames(20))) as address:
        url = f"http://admin:{PASSWORD}@{address}/video?token={PASSWORD}"
        with start_viewer(url) as client:
            wait_until(lambda: client.session.snapshot.frame.index > 3)
            assert "only a recording" in client.post("player/pause", expected_status=400)["error"]
            responses = [
                client.get_setup(),
                client.get_status(),
                client.set_control("min_gap", "-1", expected_status=400),
            ]
            responses.append(saved := client.post("save"))
    assert responses[0]["source"]["live"] and address in responses[0]["source"]["name"]
    assert saved["command"] == "figureground run URL --config figureground.toml"
    assert PASSWORD not in str(responses) + Path(saved["path"]).read_text()

"""Live cameras: dropped frames, reconnection, connection errors and password redaction."""

import logging
import socket
import sys
import threading
import time
import traceback
from contextlib import ExitStack
from itertools import islice, pairwise

import numpy as np
import pytest
from helpers.servers import (
    PASSWORD,
    serve_directory,
    serve_mjpeg,
    serve_rtsp,
    write_self_signed_certificate,
)
from helpers.synthetic_media import (
    add_texture,
    make_numbered_color,
    read_color_number,
    truncate_file,
    write_video,
)

import figureground as fg
from figureground.errors import CameraError, DamageWarning, MissingExtraError, SettingError
from figureground.sources.base import ReadErrorLog
from figureground.sources.live import streams
from figureground.sources.live.reader import MAX_BUFFERED_FRAMES, LiveReader

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def short_timeout(monkeypatch):
    monkeypatch.setattr(streams, "CAMERA_TIMEOUT_SECONDS", 0.7)


@pytest.fixture
def open_camera():
    """Return a function that opens a source and interrupts it after a timeout of 20 seconds."""

    def open_with_deadline(name):
        source = stack.enter_context(fg.open(name))
        deadline = threading.Timer(20, source.interrupt)
        stack.callback(deadline.cancel)
        deadline.start()
        return source

    with ExitStack() as stack:
        yield open_with_deadline


def assert_open_fails_without_leaking_password(url, message, capfd):
    with pytest.raises(CameraError, match=message) as exception_info:
        fg.open(url)
    assert exception_info.value.__context__ is None
    assert PASSWORD not in "".join(
        [*traceback.format_exception(exception_info.value), *capfd.readouterr()]
    )


def test_wrong_rtsp_password_or_path_is_reported(capfd):
    with serve_rtsp() as port:
        url = f"rtsp://guest:{PASSWORD}@127.0.0.1:{port}/live"
        assert_open_fails_without_leaking_password(url, "password was rejected", capfd)
        url = f"rtsp://admin:{PASSWORD}@127.0.0.1:{port}/other"
        assert_open_fails_without_leaking_password(url, "no stream at that path", capfd)


def test_wrong_http_password_is_reported(capfd):
    with serve_mjpeg(401, 401) as address:
        assert_open_fails_without_leaking_password(
            f"http://{address}/a?pwd=a {PASSWORD}", "password was rejected", capfd
        )


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
@pytest.mark.parametrize(
    ("listening", "message"), [(False, "refused"), (True, "no response within")]
)
def test_unreachable_camera_is_reported(short_timeout, capfd, scheme, listening, message):
    with socket.socket() as server_socket:
        server_socket.bind(("127.0.0.1", 0))
        if listening:
            server_socket.listen()
        url = f"{scheme}://admin:{PASSWORD}@127.0.0.1:{server_socket.getsockname()[1]}/live"
        assert_open_fails_without_leaking_password(url, message, capfd)


def test_tls_certificate_must_be_trusted(tmp_path, monkeypatch, capfd):
    write_video(tmp_path / "a.mkv", make_numbered_color(3))
    certificate = write_self_signed_certificate(tmp_path / "camera.pem")
    with serve_directory(tmp_path, certificate) as address:
        url = f"https://admin:{PASSWORD}@{address}/a.mkv"
        assert_open_fails_without_leaking_password(url, "certificate is not trusted", capfd)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert len(list(fg.open(url))) == 3


def test_slow_consumer_gets_newest_frames_and_dropped_count(open_camera):
    with serve_mjpeg(make_numbered_color(40), period=0.005) as address:
        source = open_camera(f"http://{address}/")
        frames = [next(iter(source))]
        for _ in range(1000):
            if source.dropped == 40 - 1 - MAX_BUFFERED_FRAMES:
                break
            time.sleep(0.01)
        frames += islice(source, MAX_BUFFERED_FRAMES)
        source.close()
    assert [frame.index for frame in frames[1:]] == list(range(40 - MAX_BUFFERED_FRAMES, 40))
    assert all(read_color_number(frame.color) == frame.index for frame in frames)
    assert source.dropped + len(frames) == 40 and source.losses == ()


def test_interrupt_cancels_wait_for_stalled_camera():
    with serve_mjpeg(make_numbered_color(10), period=0.005) as address:
        source = fg.open(f"http://{address}/")
        threading.Timer(0.3, source.interrupt).start()
        assert len(list(source)) + source.dropped <= 10
        # A read that had reached its timeout would have reported an error.
        assert source.closed and source.losses == ()


def test_stalled_stream_reconnects_at_different_resolution(short_timeout, open_camera, caplog):
    caplog.set_level(logging.DEBUG, logger="figureground")
    responses = make_numbered_color(8), 503, make_numbered_color(16, 128, 96)[8:]
    with serve_mjpeg(*responses) as address, pytest.warns(DamageWarning):
        source = open_camera(f"http://{address}/?token={PASSWORD}")
        frames = list(islice(source, 16))
        source.close()
    assert [read_color_number(frame.color) for frame in frames] == list(range(16))
    assert [frame.index for frame in frames] == list(range(16))
    assert {frame.shape for frame in frames} == {(48, 64)}
    assert all(earlier.time < later.time for earlier, later in pairwise(frames))
    assert frames[8].time - frames[7].time > 0.7
    messages = " ".join(source.losses)
    assert all(
        phrase in messages
        for phrase in ("reconnecting", "changed resolution to 128×96", "reconnected")
    )
    assert PASSWORD not in messages
    assert "opened http://" in caplog.text and "reconnecting to http://" in caplog.text
    assert PASSWORD not in caplog.text


def test_rtsp_reconnects_after_camera_restart(open_camera):
    with pytest.warns(DamageWarning):
        with serve_rtsp() as port:
            source = open_camera(f"rtsp://admin:{PASSWORD}@127.0.0.1:{port}/live")
            frames = list(islice(source, 10))
        with serve_rtsp(port, size=(320, 240)):
            frames += islice(source, 30)
            source.close()
    assert len(frames) == 40 and {frame.shape for frame in frames} == {(120, 160)}
    assert source.live and source.fps == 30 and source.frame_count is None
    assert np.median(np.diff([frame.time for frame in frames])) == pytest.approx(1 / 30, rel=0.05)
    assert "reconnected" in source.losses[-1] and PASSWORD not in " ".join(source.losses)


def test_reconnection_uses_exponential_backoff():
    class SingleFrameConnection:
        fps, is_endless = 30, True

        def read_frames(self, shape):
            yield fg.Frame(0, 0, np.zeros((2, 2), np.uint8))

        def close(self):
            pass

    def fail_to_connect():
        raise CameraError("gone")

    retry_delays = []
    camera = LiveReader("camera", fail_to_connect, ReadErrorLog(), SingleFrameConnection())
    camera._stop_requested.wait = lambda delay: retry_delays.append(delay) or len(retry_delays) == 9
    with pytest.warns(DamageWarning, match="lost camera"):
        assert len(list(camera.read_frames(None))) == 1
    assert retry_delays == [0.25, 0.5, 1, 2, 4, 8, 16, 30, 30]


@pytest.mark.parametrize("name", ["a.ts", "a.h264", "a.mkv", "a.avi"])
def test_remote_file_is_read_once_and_completely(tmp_path, open_camera, name):
    write_video(tmp_path / name, make_numbered_color(40))
    with serve_directory(tmp_path) as address:
        source = open_camera(f"HTTP://{address}/{name}")
        assert not source.live
        assert [read_color_number(frame.color) for frame in source] == list(range(40))


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.ts", {})]
)
def test_truncated_download_is_reported(tmp_path, name, options):
    frames = add_texture(make_numbered_color(40))
    truncate_file(write_video(tmp_path / name, frames, container_options=options), 0.61)
    with serve_directory(tmp_path) as address, pytest.warns(DamageWarning):
        source = fg.open(f"http://{address}/{name}")
        assert 0 < len(list(source)) < 40
    assert "ends early" in source.losses[-1]


def test_webcam_is_read_through_platform_driver(monkeypatch, open_camera):
    mock_driver = ("lavfi", "testsrc=size={}x48:rate=30,format=yuyv422,realtime")
    monkeypatch.setitem(streams.WEBCAM_DRIVERS, sys.platform, mock_driver)
    source = open_camera("webcam:64")
    assert [frame.color.shape for frame in islice(source, 3)] == [(48, 64, 3)] * 3
    assert source.live and source.name == "webcam:64" and source.started_at.tzinfo


@pytest.mark.skipif(sys.platform != "linux", reason="needs Video4Linux")
def test_missing_webcam_is_reported(monkeypatch, tmp_path):
    monkeypatch.setitem(streams.WEBCAM_DRIVERS, "linux", ("v4l2", f"{tmp_path}/video{{}}"))
    with pytest.raises(CameraError, match="cannot open webcam: there is no such camera"):
        fg.open("webcam")


def test_realsense_requires_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyrealsense2", None)
    with pytest.raises(MissingExtraError, match=r'pip install "\.\[realsense\]"'):
        fg.open("realsense")


def test_unsupported_urls_and_options_are_rejected():
    with pytest.raises(SettingError, match=r"URL scheme should be one of rtsp"):
        fg.open("gopher://127.0.0.1/a")
    with pytest.raises(SettingError, match="depth applies only to recordings"):
        fg.open("webcam", depth="d.mkv")
    with pytest.raises(SettingError, match="a URL must be the only input"):
        fg.open(["a.mp4", "rtsp://127.0.0.1/a"])

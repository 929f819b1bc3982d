"""The run command with a zone outside the frame, a full disk and SIGKILL."""

import resource
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers.polling import wait_until
from helpers.servers import serve_mjpeg
from helpers.synthetic_media import read_table
from helpers.synthetic_tracks import (
    make_timestamps,
    make_trajectory,
    render_box_frames,
    write_box_video,
)
from typer.testing import CliRunner

import figureground as fg
from figureground._cli import app

pytestmark = pytest.mark.usefixtures("temporary_cwd")

BACK_AND_FORTH_PATH = make_trajectory(*[(1 + 2 * lap, 30 + lap % 2 * 140) for lap in range(50)])


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = write_box_video(
        tmp_path_factory.mktemp("faults") / "hall.mp4", make_timestamps(6), BACK_AND_FORTH_PATH
    )
    # Compile the kernels first, because their cache cannot be written under the size limit.
    fg.run(path, lines={"door": "100,0,100,120"})
    return path


def invoke_run(video, flags):
    return CliRunner().invoke(app, ["run", str(video), *flags.split()], catch_exceptions=False)


@contextmanager
def limit_file_size(size):
    """Simulate a full disk: the write that reaches `size` is partial, and the next one fails."""
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


@pytest.mark.parametrize(
    "flags",
    [
        "--zone yard=0,0,201,0,9,9",
        "--ignore yard=300,300,400,300,400,400",
        "--line yard=9,-1,9,99 --two-pass",
    ],
)
def test_shape_outside_frame_is_rejected_before_any_output(video, tmp_path, flags):
    result = invoke_run(video, f"{flags} --events e.csv --clips c --masks m --save-model m.npz")
    assert result.exit_code == 2
    assert "'yard'" in result.stderr and "outside the 200×120 frame" in result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "flags",
    [
        *("--objects full.csv", "--mot full.txt", "--events full.jsonl", "--masks full"),
        *("--counts full.csv --line a=99,0,99,120", "--masks full.mkv", "--overlay full.mp4"),
        *("--clips full", "--background full.png", "--save-model full.npz"),
    ],
)
def test_full_disk_gives_clear_error(video, flags):
    with limit_file_size(60):
        result = invoke_run(video, flags)
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("error: cannot write full") and "too large" in result.stderr


def test_full_disk_leaves_complete_rows_and_previous_model(video):
    invoke_run(video, "--objects all.csv --save-model m.npz")
    model = Path("m.npz").read_bytes()
    with limit_file_size(1000):
        result = invoke_run(video, "--objects o.csv --save-model m.npz --force")
    assert result.exit_code == 1 and Path("m.npz").read_bytes() == model
    rows = read_table("o.csv")
    assert len(rows) > 5 and rows == read_table("all.csv")[: len(rows)]


def test_rows_and_checkpoint_are_readable_after_sigkill():
    def has_results():
        return Path("m.npz").exists() and Path("o.csv").exists() and len(read_table("o.csv")) > 20

    with serve_mjpeg(*[render_box_frames(make_timestamps(90), BACK_AND_FORTH_PATH)] * 9) as address:
        command = [sys.executable, "-m", "figureground", "run", f"http://{address}"]
        command += ["--objects", "o.csv", "--save-model", "m.npz", "--checkpoint-every", "0.01"]
        with subprocess.Popen([*command, "--max-objects", "1"]) as process:
            try:
                wait_until(has_results, process)
            finally:
                process.kill()
    assert process.returncode == -9
    rows = read_table("o.csv")
    assert len(rows) > 20 and all(None not in row.values() for row in rows)
    assert fg.Subtractor.load("m.npz").background().color.shape == (120, 200, 3)

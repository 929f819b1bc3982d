"""The batch command on real Ray clusters, which these tests start on loopback."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest
from helpers.synthetic_media import read_table

import figureground as fg

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not find_spec("ray"), reason="needs Linux and the ray extra"
)


@pytest.fixture(autouse=True)
def isolate_ray(workspace, monkeypatch):
    """Hide any existing cluster from Ray, and fail if Ray tried to contact another host."""
    # Unix socket paths have a length limit that pytest's tmp_path can exceed.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        for name in [name for name in os.environ if name.startswith("RAY_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("RAY_TMPDIR", directory)
        monkeypatch.setenv("RAY_AUTH_MODE", "token")
        yield
    assert not Path("probes.txt").exists(), Path("probes.txt").read_text()


@pytest.fixture
def cluster_address(workspace):
    with subprocess.Popen(
        [sys.executable, Path(__file__).with_name("two_node_cluster.py")],
        env=workspace.make_environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as cluster:
        yield cluster.stdout.readline().strip()


def get_raylet_pid(worker_pid):
    """Return the PID of the worker's parent process, which identifies its node."""
    return Path(f"/proc/{worker_pid}/stat").read_text().rpartition(")")[2].split()[1]


def test_two_node_results_match_local_results_despite_killed_workers(
    workspace, executed_tasks, cluster_address
):
    assert cluster_address.startswith("127.0.0.1:")
    workspace.write_images("in/a", fault="stall")
    workspace.write_images("in/b", 32, fault="stall")
    for number in range(4):
        workspace.write_images(f"in/c{number}", 26 + number)
    workspace.write_images("crashing", fault="crash")
    outputs = "--masks", "masks", "--objects", "objects.csv"
    process = workspace.start_batch(
        "in", "crashing", "--out", "out", *outputs, "--ray", cluster_address
    )

    worker_pids = (
        workspace.wait_for_stalled_worker("in/a"),
        workspace.wait_for_stalled_worker("in/b"),
    )
    assert get_raylet_pid(worker_pids[0]) != get_raylet_pid(worker_pids[1])
    for worker_pid in worker_pids:
        os.kill(worker_pid, signal.SIGKILL)
    stdout, stderr = process.communicate()
    assert process.returncode == 1 and "6 done, 1 failed" in stdout
    assert "crashing failed: it crashed its worker 3 times" in stderr

    fg.batch("in", "local", masks="masks", objects="objects.csv")
    assert workspace.read_files("out") == workspace.read_files("local")
    assert len(read_table("out/events.csv")) == 6
    assert fg.batch("in", "out", masks="masks", objects="objects.csv").skipped == 6


def test_local_cluster_starts_without_outbound_connections(workspace):
    workspace.write_video("a.mp4")
    process = workspace.start_batch("--ray", "a.mp4", "--out", "out")
    stdout, stderr = process.communicate()
    assert process.returncode == 0 and "30 frames, 1 event" in stdout, stderr
    assert list(Path(os.environ["RAY_TMPDIR"]).glob("ray/session_*/logs/raylet.out"))


def test_unreachable_address_is_an_error(workspace):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(fg.Error, match=f"cannot use the Ray cluster at {address}"):
            fg.batch(workspace.write_video("a.mp4", 2), "out", ray=address)
    assert workspace.read_summary_column("status") == {"a.mp4": "pending"}

"""The batch command with real worker_pid processes: crashes, interrupts and kills."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.synthetic_media import read_table
from typer.testing import CliRunner

import figureground as fg
from figureground._cli import app
from figureground.runs import batch

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses signals and CPU affinity")


def test_worker_crash_fails_only_its_input(workspace):
    workspace.write_images("in/a-stalling", fault="stall")
    workspace.write_images("in/b-crashing", fault="crash")
    workspace.write_video("in/c.mp4")
    Path("in/d.mp4").touch()
    workspace.write_video("in/e.mp4")
    process = workspace.start_batch("in", "--out", "out", "--workers", "2", "--masks", "masks")
    worker_pid = workspace.wait_for_stalled_worker("in/a-stalling")
    assert len(os.sched_getaffinity(worker_pid)) == (len(os.sched_getaffinity(0)) + 1) // 2
    workspace.wait_until(Path("out/e").exists)
    os.kill(worker_pid, signal.SIGKILL)
    stdout, stderr = process.communicate()

    assert process.returncode == 1 and "3 done, 2 failed" in stdout
    assert "in/b-crashing failed: it crashed its worker 3 times (Killed)" in stderr
    assert "in/d.mp4 failed" in stderr and "stalling" not in stderr and "Traceback" not in stderr
    failed = {
        name for name, status in workspace.read_summary_column("status").items() if status != "done"
    }
    assert failed == {"in/b-crashing", "in/d.mp4"}
    assert [row["folder"] for row in read_table("out/events.csv")] == ["c", "e", "a-stalling"]
    assert not Path("out/b-crashing").exists()
    assert not list(Path("out/.figureground-batch").rglob("*.png"))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_interrupted_batch_resumes_with_unfinished_inputs(workspace, executed_tasks, signal_number):
    workspace.write_images("in/a")
    workspace.write_images("in/b", fault="stall")
    workspace.write_images("in/c")
    process = workspace.start_batch("in", "--out", "out", "--workers", "1", "--masks", "masks")
    workspace.wait_for_stalled_worker("in/b")
    workspace.wait_until(Path("out/a").exists)
    os.killpg(process.pid, signal_number)
    # Workers inherit stderr, so an orphaned worker would cause a timeout here.
    _, stderr = process.communicate(timeout=60)
    assert [path.name for path in Path("out").glob("[!.]*/")] == ["a"]
    if signal_number == signal.SIGINT:
        assert process.returncode == 1 and stderr.startswith("error: interrupted")
        assert list(workspace.read_summary_column("status").values())[1:] == ["pending", "pending"]

    fg.batch("in", "out", masks="masks")
    assert executed_tasks == ["b", "c"]
    fg.batch("in", "uninterrupted", masks="masks")
    assert workspace.read_files("out") == workspace.read_files("uninterrupted")
    assert not list(Path("out/.figureground-batch").rglob("*.png"))


def test_script_needs_no_main_guard(workspace):
    workspace.write_video("a.mp4")
    Path("script.py").write_text("import figureground as fg; print(fg.batch('a.mp4', 'out').done)")
    assert subprocess.check_output([sys.executable, "script.py"], text=True) == "1\n"
    assert fg.batch is batch.batch


def test_workers_do_not_import_from_current_directory(workspace):
    workspace.write_video("a.mp4")
    Path("random.py").write_text("raise SystemExit('shadows the standard library')")
    program = "import figureground as fg; print(fg.batch('a.mp4', 'out').done)"
    result = subprocess.run([sys.executable, "-P", "-c", program], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("1\n", "")


def invoke_batch(*arguments, **environment):
    return CliRunner().invoke(app, ["batch", *arguments], env=environment, catch_exceptions=False)


def test_terminal_shows_one_progress_bar_for_all_inputs(workspace, executed_tasks):
    workspace.write_video("in/a.mp4")
    workspace.write_video("in/b.mp4")
    result = invoke_batch("in", "--out", "out", TTY_COMPATIBLE="1", TERM="xterm")
    assert result.exit_code == 0 and "2/2" in result.stderr and "/30" not in result.stderr
    assert "60 frames, 2 events" in result.stdout
    assert "2 already finished" in invoke_batch("in", "--out", "out").stdout
    assert "2 done" in invoke_batch("in", "--out", "out", "--force").stdout
    assert invoke_batch("--out", "out").exit_code == invoke_batch("in").exit_code == 2


@pytest.mark.parametrize(
    ("arguments", "ray"),
    [
        ("in", False),
        ("in --ray", True),
        ("--ray in", True),
        ("--ray auto in", "auto"),
        ("in --ray 127.0.0.1:6379", "127.0.0.1:6379"),
    ],
)
def test_ray_address_is_optional(monkeypatch, arguments, ray):
    def raise_with_arguments(inputs, out, *, ray, **_):
        raise fg.Error(repr((inputs, ray)))

    monkeypatch.setattr(batch, "batch", raise_with_arguments)
    assert invoke_batch("--out", "out", *arguments.split()).stderr == f"error: {(['in'], ray)}\n"


def test_missing_ray_error_names_the_extra(workspace, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.delitem(sys.modules, "figureground.runs.batch.ray_executor", raising=False)
    with pytest.raises(fg.Error, match=r"pip install .*\[ray\]"):
        fg.batch(workspace.write_video("a.mp4", 2), "out", ray=True)

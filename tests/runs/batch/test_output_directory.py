"""Rerunning a batch: which inputs are reprocessed, and which files are preserved."""

import os
import shutil
from itertools import count
from pathlib import Path

import pytest
from helpers import synthetic_media
from helpers.synthetic_media import read_table
from PIL import Image

import figureground as fg
from figureground.errors import DamageWarning, ExistingFileError
from figureground.runs.batch.output_directory import OutputDirectory

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def rerun_batch(workspace, executed_tasks):
    """Run a first batch, and return a function that reruns it and lists the reprocessed inputs."""
    workspace.write_video("in/a.mp4")
    workspace.write_images("in/b", 8)

    def run_batch(**options):
        executed_tasks.clear()
        fg.batch("in", "out", **{"masks": "masks"} | options)
        return executed_tasks

    assert run_batch() == ["a", "b"]
    return run_batch


def test_finished_inputs_are_skipped_and_stay_in_tables(workspace, rerun_batch):
    before = workspace.read_files("out"), read_table("out/summary.csv")
    assert rerun_batch() == []
    assert rerun_batch(method=fg.Subtractor().method, settings={"threads": 1, "fps": "30"}) == []
    assert (workspace.read_files("out"), read_table("out/summary.csv")) == before
    assert rerun_batch(force=True) == ["a", "b"]
    assert workspace.read_files("out") == before[0]


def test_changed_input_is_reprocessed_without_stale_files(workspace, rerun_batch):
    workspace.write_video("in/a.mp4", 4)
    assert rerun_batch() == ["a"]
    assert len(list(Path("out/a/masks").iterdir())) == 4 and read_table("out/events.csv") == []
    os.utime("in/b/3.png", (0, 0))
    assert rerun_batch() == ["b"]
    Path("in/b/8.png").unlink()
    assert rerun_batch() == ["b"]


def test_changed_settings_cause_reprocessing(workspace, rerun_batch):
    assert rerun_batch(settings={"min_area": 0.9}) == ["a", "b"]
    assert rerun_batch(masks=None) == ["a", "b"]
    assert set(workspace.read_files("out")) == {"events.csv", "a/events.csv", "b/events.csv"}
    assert rerun_batch(masks=None, min_duration=9) == ["a", "b"]
    for gray_level in (1, 255):
        Image.new("L", (synthetic_media.WIDTH, synthetic_media.HEIGHT), gray_level).save("roi.png")
        os.utime("roi.png", (gray_level, gray_level))
        assert rerun_batch(roi="roi.png") == ["a", "b"]


def test_missing_or_emptied_output_causes_reprocessing(workspace, rerun_batch):
    before = workspace.read_files("out")
    Path("out/a/masks/bin000007.png").unlink()
    Path("out/b/events.csv").write_bytes(b"")
    with pytest.warns(UserWarning, match="had been edited"):
        assert rerun_batch() == ["a", "b"]
    assert workspace.read_files("out") == before | {"b/events.edited-1.csv": b""}


def test_failed_input_keeps_old_results_on_disk_but_not_in_tables(workspace, rerun_batch):
    before = workspace.read_files("out/a")
    Path("in/a.mp4").write_bytes(b"")
    with pytest.warns(DamageWarning):
        rerun_batch()
    assert workspace.read_files("out/a") == before and read_table("out/events.csv") == []
    assert (
        workspace.read_summary_column("status")["in/a.mp4"],
        workspace.read_summary_column("folder")["in/a.mp4"],
    ) == (
        "failed",
        "",
    )


def test_user_files_in_result_directories_are_preserved(workspace, rerun_batch):
    shutil.copytree("out/a", "out/backup")
    backup, events = workspace.read_files("out/backup"), read_table("out/events.csv")
    user_files = {"a/notes.txt": b"1", "a/masks/bin000099.png": b"2", "a/more/x": b"3", "c": b"4"}
    Path("out/a/more").mkdir()
    Path("out/a/empty").mkdir()
    Path("out/a/link").symlink_to("../../in")
    for name, content in (
        user_files | {"a/events.csv": b"checked", "summary.csv": b"sorted"}
    ).items():
        Path("out", name).write_bytes(content)

    with pytest.warns(UserWarning, match="summary.csv had been edited"):
        assert rerun_batch() == []
    assert read_table("out/events.csv") == events
    with pytest.warns(UserWarning, match="that version is now events.edited-1.csv"):
        assert rerun_batch(masks=None) == ["a", "b"]
    user_files |= {"a/events.edited-1.csv": b"checked", "summary.edited-1.csv": b"sorted"}
    assert user_files.items() < workspace.read_files("out").items()
    assert workspace.read_files("out/backup") == backup
    assert Path("out/a/empty").is_dir() and Path("out/a/link/a.mp4").exists()
    assert len(list(Path("out/a/masks").iterdir())) == 1


def test_user_directory_and_tables_are_not_overwritten(workspace, executed_tasks):
    workspace.write_video("in/a.mp4", 4)
    fg.run("in/a.mp4", events="out/a/events.csv", objects="out/events.csv")
    before = workspace.read_files("out")
    with pytest.raises(ExistingFileError, match=r"events\.csv was not written by a batch"):
        fg.batch("in", "out", force=True)
    assert workspace.read_files("out") == before
    Path("out/events.csv").unlink()
    fg.batch("in", "out", force=True)
    assert executed_tasks == ["in-a"] and workspace.read_files("out/a") == {
        "events.csv": before["a/events.csv"]
    }


def test_output_used_as_sidecar_is_not_replaced(workspace, rerun_batch):
    rerun_batch(save_model="model.npz")
    before = workspace.read_files("out/a")
    with pytest.warns(DamageWarning, match="among the results that this batch replaces"):
        assert rerun_batch(load_model="out/{stem}/model.npz") == []
    assert workspace.read_files("out/a") == before


def test_concurrent_batch_in_same_directory_is_rejected(rerun_batch):
    with (
        OutputDirectory(Path("out")).acquire_lock(),
        pytest.raises(fg.Error, match="another batch is writing"),
    ):
        rerun_batch()


class SimulatedKill(BaseException):
    pass


def test_kill_at_any_step_of_replacement_loses_no_files(workspace, executed_tasks, monkeypatch):
    workspace.write_video("a.mp4", 2)
    fg.batch("a.mp4", "out", masks="masks")
    Path("out/a/masks/notes.txt").write_text("user notes")
    expected = workspace.read_files("out")

    def inject_kill(function):
        def call_or_kill(*args, **kwargs):
            if next(step_counter) >= kill_step:
                raise SimulatedKill
            return function(*args, **kwargs)

        return call_or_kill

    for kill_step in count():
        step_counter = count()
        with monkeypatch.context() as patches:
            for name in ("rename", "replace", "unlink", "rmdir"):
                patches.setattr(os, name, inject_kill(getattr(os, name)))
            try:
                fg.batch("a.mp4", "out", masks="masks", force=True)
                break
            except SimulatedKill:
                pass
        assert not Path("out/a").exists() or len(list(Path("out/a/masks").glob("*.png"))) == 2
        fg.batch("a.mp4", "out", masks="masks")
        assert workspace.read_files("out") == expected, kill_step
    assert kill_step > 10

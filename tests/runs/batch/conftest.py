import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import synthetic_media
from helpers.polling import wait_until

from figureground.runs.batch import driver
from figureground.runs.batch.tasks import run_task

FAULT_INJECTION_DIRECTORY = Path(__file__).parent / "faults"


class BatchWorkspace:
    """Writes inputs, starts batches and reads their results, all in the current directory."""

    def __init__(self):
        self.processes = []

    def write_video(self, name, frame_count=30, entry_frame=5):
        """With the default arguments, the video contains one event."""
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        return synthetic_media.write_video(
            Path(name), synthetic_media.make_square_frames(frame_count, first_frame=entry_frame)
        )

    def write_images(self, name, frame_count=30, fault=None):
        """`fault` is "crash" or "stall", which workers of `start_batch` hit at the last frame."""
        directory = synthetic_media.write_images(
            Path(name), synthetic_media.make_square_frames(frame_count)
        )
        if fault:
            (directory / f"{frame_count}.png").rename(directory / f"{frame_count}.{fault}.png")
        return directory

    def read_summary_column(self, column):
        return {row["input"]: row[column] for row in synthetic_media.read_table("out/summary.csv")}

    def read_files(self, directory):
        """Return the bytes of each file, except hidden files and the summary, which has timings."""
        paths = (path for path in Path(directory).rglob("*") if path.is_file())
        return {
            str(file): (directory / file).read_bytes()
            for file in (path.relative_to(directory) for path in paths)
            if str(file) != "summary.csv" and not any(part[0] == "." for part in file.parts)
        }

    def make_environment(self):
        paths = filter(None, [str(FAULT_INJECTION_DIRECTORY), os.environ.get("PYTHONPATH")])
        return os.environ | {"PYTHONPATH": os.pathsep.join(paths), "HOME": str(Path.cwd())}

    def start_batch(self, *arguments):
        process = subprocess.Popen(
            [sys.executable, "-m", "figureground", "batch", *arguments],
            env=self.make_environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.processes.append(process)
        return process

    def wait_until(self, condition):
        return wait_until(condition, self.processes[-1])

    def wait_for_stalled_worker(self, input_directory):
        """Wait until a worker blocks on the "stall" fault of this input, and return its PID."""
        marker = Path(input_directory, ".stalled")
        return int(self.wait_until(lambda: marker.exists() and marker.read_text()))


@pytest.fixture
def workspace(temporary_cwd):
    workspace = BatchWorkspace()
    yield workspace
    for process in workspace.processes:
        process.kill()
        process.wait()


@pytest.fixture
def executed_tasks(monkeypatch):
    """Run tasks in this process, which saves a second per batch, and list their directory names."""
    directory_names = []

    def run_in_process(tasks, _):
        for task in tasks:
            directory_names.append(task.directory_name)
            yield run_task(task, 1)

    monkeypatch.setattr(driver, "run_on_processes", run_in_process)
    return directory_names

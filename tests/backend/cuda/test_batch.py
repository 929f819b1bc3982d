"""Batch runs with `device="cuda"`."""

import pytest
from helpers.synthetic_media import make_square_frames, write_images

import figureground as fg
from figureground._backend.cuda import driver as cuda_driver
from figureground.runs.batch import driver
from figureground.runs.batch.tasks import run_task

OPTIONS = {"method": "harville", "masks": "masks", "save_model": "model.npz"}


def test_gpu_batch_matches_cpu_batch(compiled_gpu, monkeypatch, tmp_path):
    if not compiled_gpu.is_real:
        # The fake driver exists only in this process, so the tasks must run in it.
        monkeypatch.setattr(
            driver, "run_on_processes", lambda tasks, _: (run_task(task, 1) for task in tasks)
        )
    inputs = [write_images(tmp_path / name, make_square_frames(24)) for name in "ab"]
    for device in ("cpu", "cuda"):
        summary = fg.batch(inputs, tmp_path / device, settings={"device": device}, **OPTIONS)
        assert (summary.done, summary.events) == (2, 2)
    for name in "ab":
        on_cpu, on_gpu = (
            [mask.read_bytes() for mask in sorted((tmp_path / device / name / "masks").iterdir())]
            for device in ("cpu", "cuda")
        )
        assert len(on_gpu) == 24 and on_gpu == on_cpu
    assert fg.Subtractor.load(tmp_path / "cuda/a/model.npz").settings.device == "cuda"


def test_batch_without_gpu_fails_before_writing_output(gpu_environment, monkeypatch, tmp_path):
    def raise_missing_driver(*_):
        raise RuntimeError("no libcuda")

    monkeypatch.setattr(cuda_driver, "call_driver", raise_missing_driver)
    images = write_images(tmp_path / "a", make_square_frames(2))
    with pytest.raises(fg.Error, match="needs an NVIDIA GPU"):
        fg.batch(images, tmp_path / "out", settings={"device": "cuda"})
    assert not (tmp_path / "out").exists()

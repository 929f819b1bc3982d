"""Save the models, the config and the batch directory that every later release must open.

Run it once for each release: PYTHONPATH=tests python tests/released/save_fixtures.py
"""

import json
import lzma
import os
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path

import numpy as np
from helpers.synthetic_media import write_video

import figureground as fg
from figureground._methods import METHODS
from figureground._viewer import Viewer
from figureground.runs import RunOptions

FIXTURE_DIRECTORY = Path(__file__).parent
BOX = np.s_[4:12, 8:16]

MANIFEST_PATTERN = "results/*/.figureground-receipt.json"
BATCH_INPUTS = ("inputs/empty.mkv", "inputs/night/box.mkv")
INPUT_MTIME_SECONDS = 1_700_000_000


def make_frame(index, *, depth, box=False):
    """Return 24×16 color and depth. The flickering 4×4 blocks keep saved models compressible."""
    blocks = np.arange(4 * 6 * 3).reshape(4, 6, 3)
    flicker = (blocks + index) % 3
    color, meters = (
        np.repeat(np.repeat(image, 4, axis=0), 4, axis=1)
        for image in (40 + blocks * 7 % 60 + flicker, 3 + (blocks + flicker)[..., 0] / 200)
    )
    if box:
        color[BOX], meters[BOX] = (60, 240, 220), 1.5
    return color.astype(np.uint8), meters.astype(np.float32) if depth else None


def make_thermal_frame(index, *, box=False):
    """Return a 16-bit gray frame whose narrow intensity range drifts upward."""
    color, _ = make_frame(index, depth=False, box=box)
    return color[..., 1].astype(np.uint16) + 29_000 + 10 * index


def save_compressed(subtractor, path):
    subtractor.save(path)
    path.with_suffix(".npz.xz").write_bytes(lzma.compress(path.read_bytes()))
    path.unlink()


def save_model(method, path, *, depth):
    roi = np.tri(16, 24, 20) if depth else None
    subtractor = fg.Subtractor(method, fps=25, min_area=0.01, roi=roi)
    for index in range(12):
        subtractor.apply(*make_frame(index, depth=depth))
    save_compressed(subtractor, path)


def save_thermal_model(method, path):
    """Save a model whose header has a calibrated intensity range and a nonzero drift."""
    subtractor = fg.Subtractor(method, fps=25, min_area=0.01)
    for index in range(12):
        subtractor.apply(make_thermal_frame(index))
    save_compressed(subtractor, path)


def save_config(path):
    options = RunOptions(
        input="hall.mp4",
        depth="depth/*.png",
        start="0:01.5",
        method="harville",
        settings={"learning_rate": "0.001", "cleanup": "false", "levels": "100,4000"},
        masks="out/masks",
        counts="out/counts.csv",
        zones={"door": "1,1,12,1,12,15", "Küche 2": "14,2,22,2,22,9,14,9"},
        ignore={"clock": "0,0,3,0,3,3"},
        lines={"gate": "12,0,12,16"},
        anchor="bottom",
        started_at="2026-03-01T22:00:00+01:00",
    )
    viewer = Viewer(options, save=path)
    viewer.config_file.write(viewer.session.options)


def run_batch():
    """Process `inputs` into `results` in the working directory, and return the summary."""
    # A batch fingerprints each input's modification time, which git does not store.
    for name in BATCH_INPUTS:
        os.utime(name, (INPUT_MTIME_SECONDS, INPUT_MTIME_SECONDS))
    return fg.batch(
        "inputs",
        "results",
        workers=1,
        method="harville",
        settings={"learning_rate": 0.001},
        objects="objects.csv",
        counts="counts.jsonl",
        zones={"Küche, 2": "4,2,20,2,20,14,4,14"},
    )


def rewrite_source_paths(convert):
    """Apply `convert` to the input path in each manifest under the working directory."""
    for path in Path().glob(MANIFEST_PATTERN):
        manifest = json.loads(path.read_bytes())
        path.write_text(json.dumps(manifest | {"source": convert(manifest["source"])}))


def save_batch(directory):
    (directory / "inputs/night").mkdir(parents=True)
    with chdir(directory):
        for name in BATCH_INPUTS:
            frames = [
                make_frame(index, depth=False, box="box" in name and index >= 10)[0]
                for index in range(20)
            ]
            write_video(name, frames, codec="ffv1", fps=10)
        assert run_batch().done == len(BATCH_INPUTS)
        # Manifests hold absolute paths, which the tests restore for their own directory.
        rewrite_source_paths(os.path.relpath)


if __name__ == "__main__":
    (release_directory := FIXTURE_DIRECTORY / version("figureground")).mkdir()
    with chdir(release_directory):
        for method in METHODS:
            save_model(method, Path(f"{method}.npz"), depth=False)
        for method in ("auto", "harville"):
            save_model(method, Path(f"{method}-depth.npz"), depth=True)
        save_thermal_model("harville", Path("harville-thermal.npz"))
        save_config(Path("view.toml"))
        save_batch(Path("batch"))

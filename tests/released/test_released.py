"""Files that a release saved must open in every later one. Never regenerate them to pass a test."""

import json
import lzma
import os
import shutil
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from helpers.synthetic_media import read_table, write_images, write_video
from released.save_fixtures import (
    BOX,
    FIXTURE_DIRECTORY,
    MANIFEST_PATTERN,
    make_frame,
    make_thermal_frame,
    rewrite_source_paths,
    run_batch,
)

import figureground as fg
from figureground._methods import METHODS
from figureground.runs import read_config


def parametrize_fixtures(pattern, release="*"):
    paths = sorted(FIXTURE_DIRECTORY.glob(f"{release}/{pattern}"))
    assert paths, f"release {release} has no {pattern}; run save_fixtures.py"
    return pytest.mark.parametrize(
        "saved_path", paths, ids=lambda path: f"{path.parent.name}/{path.name}"
    )


def decompress_model(saved_path, directory):
    (path := directory / saved_path.stem).write_bytes(lzma.decompress(saved_path.read_bytes()))
    return path


def read_header_and_arrays(path):
    with np.load(path) as file:
        arrays = dict(file)
    del arrays["figureground_version"]
    return json.loads(str(arrays.pop("header"))), arrays


def drop_added_keys(new, old):
    """Return `new` without the keys, at any depth, that `old` does not have."""
    if not isinstance(old, dict):
        return new
    return {key: drop_added_keys(new[key], old[key]) for key in old}


def assert_background_is_migrated(subtractor, arrays):
    """Compare the Gaussians of `auto` with those in the arrays of format version 1."""
    components = subtractor.components()
    for index, name in enumerate(components.channels):
        sigma = arrays["chroma_sigma" if name in ("u", "v") else f"{name}_sigma"][0]
        np.testing.assert_allclose(components.means[..., 0, index], arrays[name][0], atol=1e-4)
        np.testing.assert_allclose(components.variances[..., 0, index], sigma**2, rtol=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_has_a_saved_model(method):
    assert list(FIXTURE_DIRECTORY.glob(f"*/{method}.npz.xz"))


@parametrize_fixtures("*.npz.xz")
def test_model_round_trips_without_loss(saved_path, tmp_path):
    header, arrays = read_header_and_arrays(path := decompress_model(saved_path, tmp_path))
    fg.Subtractor.load(path).save(tmp_path / "resaved.npz")
    new_header, new_arrays = read_header_and_arrays(tmp_path / "resaved.npz")
    if header["method"] == "auto":
        del header["clocks"]
        assert_background_is_migrated(fg.Subtractor.load(tmp_path / "resaved.npz"), arrays)
        arrays = {name: array for name, array in arrays.items() if name == "roi"}
    assert drop_added_keys(new_header, header) == header
    for name, array in arrays.items():
        np.testing.assert_array_equal(new_arrays[name], array, name, strict=True)


@parametrize_fixtures("*.npz.xz")
def test_loaded_model_detects_an_object(saved_path, tmp_path):
    subtractor = fg.Subtractor.load(decompress_model(saved_path, tmp_path))
    # The box is in the first frame, so a model that had lost its state would return an empty mask.
    for index in (12, 13):
        if "thermal" in saved_path.name:
            mask = subtractor.apply(make_thermal_frame(index, box=True))
        else:
            mask = subtractor.apply(*make_frame(index, depth="depth" in saved_path.name, box=True))
        foreground = mask > 0
        assert foreground[BOX].mean() > 0.7
        assert foreground.sum() < 1.5 * foreground[BOX].size


def test_downsampled_auto_model_keeps_its_full_resolution_background(tmp_path):
    path = decompress_model(FIXTURE_DIRECTORY / "0.1.0" / "auto-depth.npz.xz", tmp_path)
    expected = [
        image.repeat(25, 0).repeat(25, 1) for image in fg.Subtractor.load(path).background()
    ]
    header, arrays = read_header_and_arrays(path)
    header["stream"] |= {"height": 16 * 25, "width": 24 * 25}
    arrays = {name: array.repeat(25, -2).repeat(25, -1) for name, array in arrays.items()}
    np.savez(path, figureground_version=1, header=json.dumps(header), **arrays)
    color, depth = fg.Subtractor.load(path).background()
    np.testing.assert_array_equal(color, expected[0])
    np.testing.assert_allclose(depth, expected[1], atol=1e-5)


@parametrize_fixtures("view.toml")
def test_config_loads_every_option(saved_path):
    directory = saved_path.parent
    assert read_config(saved_path).model_dump(exclude_defaults=True) == {
        "input": str(directory / "hall.mp4"),
        "depth": str(directory / "depth/*.png"),
        "start": 1.5,
        "method": "harville",
        "settings": {"learning_rate": 0.001, "cleanup": False, "levels": [100, 4000]},
        "masks": directory / "out/masks",
        "counts": directory / "out/counts.csv",
        "zones": {
            "door": ((1, 1), (12, 1), (12, 15)),
            "Küche 2": ((14, 2), (22, 2), (22, 9), (14, 9)),
        },
        "ignore": {"clock": ((0, 0), (3, 0), (3, 3))},
        "lines": {"gate": ((12, 0), (12, 16))},
        "anchor": "bottom",
        "started_at": datetime.fromisoformat("2026-03-01T22:00:00+01:00"),
    }


@parametrize_fixtures("view.toml")
def test_config_runs_and_detects_an_object(saved_path, tmp_path):
    frames = [make_frame(index, depth=True, box=index >= 20) for index in range(30)]
    write_video(tmp_path / "hall.mp4", [color for color, _ in frames], fps=10)
    write_images(tmp_path / "depth", [(1000 * meters).astype(np.uint16) for _, meters in frames])
    summary = fg.run(config=Path(shutil.copy(saved_path, tmp_path)))
    assert (summary.frames, summary.tracks, summary.complete) == (15, 1, True)
    assert set(summary.counts) == {"door", "Küche 2", "gate"}
    assert len(list((tmp_path / "out/masks").iterdir())) == 15


def restore_batch(saved_path):
    shutil.copytree(saved_path, ".", dirs_exist_ok=True)
    rewrite_source_paths(os.path.realpath)


def list_results():
    """Return the visible files of the output directory, which are the user's results."""
    return sorted(path for path in Path("results").rglob("[!.]*") if ".figure" not in str(path))


# The fingerprint of a result includes the version, so only the same version skips an input.
@parametrize_fixtures("batch", release=fg.__version__)
def test_batch_rerun_skips_finished_inputs_and_keeps_the_tables(saved_path, temporary_cwd):
    restore_batch(saved_path)
    paths = list_results()
    result_files = [*Path().glob(MANIFEST_PATTERN), *Path("results").glob("[!.]*/[!.]*")]
    mtimes = [path.stat().st_mtime_ns for path in result_files]

    summary = run_batch()

    assert (summary.skipped, summary.done, summary.complete) == (2, 0, True)
    assert (summary.frames, summary.events) == (40, 1)
    assert list_results() == paths
    assert [path.stat().st_mtime_ns for path in result_files] == mtimes
    for path in filter(Path.is_file, paths):
        assert path.read_bytes() == (saved_path / path).read_bytes(), path


@parametrize_fixtures("batch")
def test_batch_replaces_outdated_results_in_their_directories(saved_path, temporary_cwd):
    restore_batch(saved_path)
    paths, events = list_results(), read_table("results/events.csv")
    for manifest_path in Path().glob(MANIFEST_PATTERN):
        manifest = json.loads(manifest_path.read_bytes())
        manifest_path.write_text(json.dumps(manifest | {"fingerprint": "outdated"}))

    summary = run_batch()

    assert (summary.skipped, summary.done, summary.complete) == (0, 2, True)
    # A file or directory that the batch did not recognize would be kept under another name.
    assert list_results() == paths
    assert read_table("results/events.csv") == events

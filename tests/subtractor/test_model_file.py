"""Saving, loading, pickling and migration of a subtractor's state."""

import copy
import json
import pickle

import numpy as np
import pytest
from helpers.model_state import assert_same_state, get_state
from helpers.synthetic_clips import compute_masks, generate_box_clip

import figureground as fg
from figureground._methods import METHODS
from figureground._subtractor import model_file

CLIP = list(generate_box_clip(140))


def save_and_load(subtractor, directory):
    subtractor.save(directory / "model.npz")
    return fg.Subtractor.load(str(directory / "model.npz"))


COPY_FUNCTIONS = {
    "file": save_and_load,
    "pickle": lambda subtractor, _: pickle.loads(pickle.dumps(subtractor)),
    "deepcopy": lambda subtractor, _: copy.deepcopy(subtractor),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("make_copy", COPY_FUNCTIONS.values(), ids=COPY_FUNCTIONS)
def test_copy_continues_identically(method, make_copy, tmp_path):
    clip = CLIP if METHODS[method].uses_depth else [(color, None) for color, *_ in CLIP]
    original = fg.Subtractor(method, roi=np.tri(24, 41, 20), fps=2)
    compute_masks(original, clip[:100])
    restored = make_copy(original, tmp_path)
    np.testing.assert_array_equal(
        compute_masks(restored, clip[100:]), compute_masks(original, clip[100:])
    )
    assert_same_state(get_state(restored), get_state(original))


@pytest.mark.parametrize("make_copy", COPY_FUNCTIONS.values(), ids=COPY_FUNCTIONS)
def test_copy_of_untrained_subtractor_keeps_settings(make_copy, tmp_path):
    restored = make_copy(fg.Subtractor("harville-fast", gate=3), tmp_path)
    assert repr(restored) == "Subtractor('harville-fast', gate=3.0)"


@pytest.fixture
def model_path(tmp_path):
    subtractor = fg.Subtractor("harville-fast")
    compute_masks(subtractor, CLIP[:1])
    subtractor.save(tmp_path / "hall")
    return tmp_path / "hall"


def test_file_contains_plain_arrays_and_all_settings(model_path):
    with np.load(model_path, allow_pickle=False) as arrays:
        assert arrays["figureground_version"] == 2
        assert json.loads(str(arrays["header"]))["settings"]["learning_rate"] == 0.0006
        assert arrays["depth"].shape == (4, 24, 41)
        np.testing.assert_allclose(arrays["depth"][0], CLIP[0][1] / 1000, rtol=1e-6)


def test_failed_save_keeps_the_existing_file(model_path, monkeypatch):
    def raise_disk_full(file, **_):
        file.write(b"PK")
        raise OSError(28, "No space left on device")

    before = model_path.read_bytes()
    monkeypatch.setattr(np, "savez", raise_disk_full)
    with pytest.raises(fg.Error, match="No space left"):
        fg.Subtractor().save(model_path)
    assert model_path.read_bytes() == before
    assert list(model_path.parent.iterdir()) == [model_path]


@pytest.mark.parametrize(
    ("replacements", "message"),
    [
        ({"figureground_version": np.array(99)}, "version 99"),
        ({"figureground_version": np.array(0)}, "version 0"),
        ({"luma": np.zeros((4, 2, 2), np.float32)}, "luma should be"),
        ({"luma": np.full((4, 24, 41), np.nan)}, "not finite"),
        ({"luma": np.array([{}], object)}, "pickle"),
        ({"luma": None}, "luma"),
        ({"roi": np.ones((2, 2))}, "roi is 2×2"),
        ({"header": np.array("{}")}, "method"),
        ({"header": np.array("[]")}, "header"),
    ],
)
def test_invalid_content_is_rejected(model_path, replacements, message):
    with np.load(model_path) as file:
        arrays = {
            name: array for name, array in {**file, **replacements}.items() if array is not None
        }
    np.savez(model_path.with_suffix(".npz"), **arrays)
    with pytest.raises(fg.Error, match=message):
        fg.Subtractor.load(model_path.with_suffix(".npz"))


def test_corrupt_file_is_rejected_or_loads_intact(model_path):
    rng, content = np.random.default_rng(0), model_path.read_bytes()
    expected_state, rejected_count = get_state(fg.Subtractor.load(model_path)), 0
    for offset in [*range(0, 300, 7), *rng.integers(0, len(content), 30), *range(-900, 0, 9)]:
        flipped = bytearray(content)
        flipped[offset] ^= 0x55
        for corrupted in content[:offset], flipped:
            model_path.write_bytes(corrupted)
            try:
                assert_same_state(get_state(fg.Subtractor.load(model_path)), expected_state)
            except fg.Error as error:
                assert model_path.name in str(error)
                rejected_count += 1
    assert rejected_count > 200


def test_missing_file_error_names_the_path(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        fg.Subtractor.load(tmp_path / "nowhere.npz")


def test_header_uses_the_stored_keys(model_path):
    header = json.loads(str(get_state(fg.Subtractor.load(model_path))["header"]))
    assert " ".join(header) == "method settings stream frames time clocks disturbed"
    assert " ".join(header["stream"]) == (
        "height width channels has_depth sensor sample_type levels pedestal drift blank"
    )


def test_every_older_format_version_has_a_migration():
    assert sorted(model_file.MIGRATIONS) == list(range(1, model_file.FORMAT_VERSION))


@pytest.fixture
def add_migration(monkeypatch):
    """Return a function that adds a format version, with the given migration to it."""

    def add_version(migrate):
        monkeypatch.setitem(model_file.MIGRATIONS, model_file.FORMAT_VERSION, migrate)
        monkeypatch.setattr(model_file, "FORMAT_VERSION", model_file.FORMAT_VERSION + 1)

    return add_version


def test_migrations_run_in_order_from_the_stored_version(model_path, add_migration):
    def rename_entries(header, arrays):
        header["old_frames"] = header.pop("frames")
        arrays["old_depth"] = arrays.pop("depth")

    def restore_and_scale_entries(header, arrays):
        header["frames"] = 10 * header.pop("old_frames")
        arrays["depth"] = 2 * arrays.pop("old_depth")

    original = get_state(fg.Subtractor.load(model_path))
    add_migration(rename_entries)
    add_migration(restore_and_scale_entries)

    subtractor = fg.Subtractor.load(model_path)
    migrated = get_state(subtractor)
    assert migrated["figureground_version"] == original["figureground_version"] + 2
    assert json.loads(str(migrated["header"]))["frames"] == 10
    np.testing.assert_array_equal(migrated["depth"], 2 * original["depth"])

    # A file in the current version is not migrated again.
    assert_same_state(get_state(save_and_load(subtractor, model_path.parent)), migrated)


@pytest.mark.parametrize(
    ("migrate", "message"),
    [
        (lambda header, arrays: arrays.pop("absent"), "not valid in format .*absent"),
        (lambda header, arrays: header.update(frames=-1), "header.frames"),
        (lambda header, arrays: arrays.update(depth=arrays["depth"] - 99), "depth holds"),
    ],
)
def test_file_that_does_not_migrate_is_rejected(model_path, add_migration, migrate, message):
    add_migration(migrate)
    with pytest.raises(fg.errors.InputError, match=message):
        fg.Subtractor.load(model_path)

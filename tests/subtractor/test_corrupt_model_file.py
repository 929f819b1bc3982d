"""Corrupt and malicious model files raise a clear error without allocating much memory."""

import io
import json
import tracemalloc
import zipfile

import numpy as np
import pytest
from helpers.model_state import assert_same_state, get_state
from helpers.synthetic_clips import compute_masks, generate_box_clip

import figureground as fg

CLIP = list(generate_box_clip(4))
MAX_MEMORY_BYTES = 4 * 2**20


def make_trained_subtractor(method="auto"):
    subtractor = fg.Subtractor(method, roi=np.tri(24, 41, 20))
    compute_masks(subtractor, CLIP)
    return subtractor


def encode_npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def encode_npy_header(shape, dtype="<f4"):
    """Return a `.npy` header without any data."""
    file = io.BytesIO()
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


def write_npz(path, entries, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression, compresslevel=1) as archive:
        for name, entry in entries.items():
            archive.writestr(
                f"{name}.npy", entry if isinstance(entry, bytes) else encode_npy(entry)
            )
    return path


def assert_rejected(path, message):
    tracemalloc.start()
    try:
        with pytest.raises(fg.Error, match=message) as error_info:
            fg.Subtractor.load(path)
        assert tracemalloc.get_traced_memory()[1] < MAX_MEMORY_BYTES
    finally:
        tracemalloc.stop()
    assert path.name in str(error_info.value) and len(str(error_info.value)) < 600


@pytest.mark.parametrize(
    ("key_path", "value", "message"),
    [
        ("method", "mog2", "mog2"),
        ("frames", -1, "frames"),
        ("frames", 2**64, "frames"),
        ("time", np.inf, "time"),
        ("clocks", {}, "clocks should be"),
        ("clocks.age", -1, "age"),
        ("clocks.cursor", 1e300, "cursor"),
        ("clocks.cursor", np.nan, "cursor"),
        ("settings.threads", 10**6, "threads"),
        ("settings.fps", 0, "fps"),
        ("stream", {"height": 8192, "width": 8192}, "should be of shape"),
        ("stream.height", -24, "empty"),
        ("stream.width", 10**30, "limit"),
        ("stream.channels", 2, "channels"),
        ("stream", {"channels": 0, "has_depth": False}, "cannot have learned"),
        ("stream.levels", [5, 5], "levels"),
        ("stream.levels", [-1e300, 1e300], "levels"),
        ("stream.pedestal", [0, 1e300], "pedestal"),
        ("stream.drift", 1e300, "drift"),
        ("stream.sensor", [-1, 1e300], "sensor"),
        ("stream.level_offset", 0, "level_offset"),
    ],
)
def test_invalid_header_value_is_rejected(key_path, value, message, tmp_path):
    entries = get_state(make_trained_subtractor())
    del entries["roi"]
    header = parent = json.loads(str(entries["header"]))
    *parent_keys, name = key_path.split(".")
    for key in parent_keys:
        parent = parent[key]
    parent[name] = parent[name] | value if key_path == "stream" else value
    entries["header"] = np.array(json.dumps(header))
    assert_rejected(write_npz(tmp_path / "model.npz", entries), message)


INVALID_ARRAYS = {
    "no array": ("luma", b"text", "magic"),
    "petabytes": ("luma", encode_npy_header((10**5,) * 3), "declares"),
    "beyond 64 bits": ("luma", encode_npy_header((10**30,)), "declares"),
    "negative shape": ("luma", encode_npy_header((-1, 24, 41)), "declares"),
    "open bracket": ("luma", encode_npy_header((1,)).replace(b")", b"("), "model"),
    "complex": ("luma", np.zeros((1, 24, 44), complex), "type complex"),
    "negative": ("luma_deviation", np.full((1, 24, 44), -1.0), "luma_deviation holds"),
    "huge": ("u", np.full((1, 24, 44), 1e29), "u holds"),
    "infinite version": ("figureground_version", np.array(np.inf), "version"),
    "zero-size dtype": ("header", encode_npy_header((2,) * 30, "|V0"), "header"),
    "long header": ("header", np.array(" " * 10**5), "bytes long"),
    "not Unicode": ("header", encode_npy_header((), "<U1") + b"\xff" * 4, "header"),
    "empty roi": ("roi", encode_npy_header((30_000, 30_000, 0)), "roi"),
}


@pytest.mark.parametrize(("name", "entry", "message"), INVALID_ARRAYS.values(), ids=INVALID_ARRAYS)
def test_invalid_array_is_rejected(name, entry, message, tmp_path):
    assert_rejected(
        write_npz(tmp_path / "model.npz", get_state(make_trained_subtractor()) | {name: entry}),
        message,
    )


def test_zip_bomb_is_rejected_with_true_or_false_declared_size(tmp_path):
    entries = get_state(make_trained_subtractor()) | {"luma": np.zeros(70 * 2**20, np.uint8)}
    path = write_npz(tmp_path / "model.npz", entries, zipfile.ZIP_DEFLATED)
    assert_rejected(path, "would unpack to")
    size, false_size = (
        count.to_bytes(4, "little") for count in (len(encode_npy(entries["luma"])), 4000)
    )
    path.write_bytes(path.read_bytes().replace(size, false_size))
    assert_rejected(path, "CRC")


def test_only_stored_and_deflated_members_are_read(tmp_path):
    state, path = get_state(make_trained_subtractor()), tmp_path / "model.npz"
    np.savez_compressed(path, **state)
    assert_same_state(get_state(fg.Subtractor.load(path)), state)
    assert_rejected(write_npz(path, state, zipfile.ZIP_BZIP2), "compressed in a way")


def test_corrupt_dtype_fails_the_checksum(tmp_path):
    make_trained_subtractor("harville").save(path := tmp_path / "model.npz")
    path.write_bytes(path.read_bytes().replace(b"'<f4'", b"'<f2'"))
    assert_rejected(path, "CRC")


def test_random_corruption_is_rejected_or_harmless(tmp_path):
    subtractor, path, rng = (
        make_trained_subtractor(),
        tmp_path / "model.npz",
        np.random.default_rng(0),
    )
    subtractor.save(path)
    content, rejected_count = path.read_bytes(), 0
    for offset in rng.integers(-1200, 400, 400):
        corrupted = bytearray(content)
        corrupted[offset] = rng.choice([0, 255, corrupted[offset] ^ 1 << rng.integers(8)])
        path.write_bytes(corrupted if rng.random() < 0.9 else content[:offset])
        try:
            assert_same_state(get_state(fg.Subtractor.load(path)), get_state(subtractor))
        except fg.Error as error:
            assert path.name in str(error)
            rejected_count += 1
    assert rejected_count > 150

"""Export and restore of a model, whose stored names are independent of its identifiers."""

import pytest

from figureground._methods import METHODS, stored_names
from figureground._methods.base import ModelShape

ISOTROPIC_KEYS = ["weight", "variance", "red", "green", "blue"]
HARVILLE_KEYS = [
    *("weight", "luma_spread", "luma", "u", "v", "chroma_spread"),
    *("depth", "depth_spread", "valid_fraction", "activity", "last_luma"),
]
VERSION_1_KEYS = {
    "harville": HARVILLE_KEYS,
    "stauffer-grimson": ISOTROPIC_KEYS,
    "lee": [*ISOTROPIC_KEYS, "observations"],
    "bouttefroy": [*ISOTROPIC_KEYS, "mean_rate"],
}


def create_model(method):
    method_class = METHODS[method]
    return method_class(method_class.Settings(), ModelShape(2, 3, True, method_class.uses_depth))


@pytest.mark.parametrize("method", VERSION_1_KEYS)
def test_export_uses_version_1_keys(method):
    model = create_model(method)
    assert list(model.export_state()) == VERSION_1_KEYS[method]


def test_restore_maps_stored_names_to_fields():
    model = create_model("lee")
    stored_state = model.export_state()
    stored_state["observations"].fill(7)
    model.restore_state(stored_state)
    assert (model.read_state()["sample_count"] == 7).all()


def test_field_without_stored_name_cannot_be_exported(monkeypatch):
    monkeypatch.delitem(stored_names.STORED_NAMES, "sample_count")
    with pytest.raises(KeyError, match="'sample_count' needs an entry in STORED_NAMES"):
        create_model("lee").export_state()


@pytest.mark.parametrize("method", METHODS)
def test_stored_names_are_unique_within_a_method(method):
    model = create_model(method)
    assert len(model.export_state()) == len(model.get_state_shapes(model.settings, model.shape))
    assert len(model.stored_scalars) == len(model.scalar_state)


def test_device_change_keeps_frame_level_state():
    model = create_model("lee")
    model.frame_count, model.timestamp, model.camera_tampered = 9, 0.3, True
    copy = model.to_backend(model.backend)
    assert (copy.frame_count, copy.timestamp, copy.camera_tampered) == (9, 0.3, True)

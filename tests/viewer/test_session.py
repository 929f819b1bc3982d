"""Changing settings and shapes, and saving the config, through the HTTP API."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
from helpers import synthetic_media
from helpers.model_state import assert_same_state, get_state
from viewer.client import start_viewer

import figureground as fg
from figureground._methods import METHODS
from figureground._viewer.payloads import OPTIONS_WITHOUT_CONTROL
from figureground._viewer.session import ConfigFile
from figureground.runs import RunOptions

SUPPORTED_TYPES = ["number", "integer", "boolean", "string", "array"]
TRIANGLE = [[2, 2], [30, 2], [30, 40]]


def make_shape(kind="zones", name="door", points=TRIANGLE):
    return {"kind": kind, "name": name, "points": points}


def get_controls(client):
    return {control["name"]: control for control in client.get_setup()["controls"]}


def run_and_read_masks(config):
    fg.run(config=config, masks="masks", force=True)
    return np.array([frame.color for frame in fg.open("masks")])


def test_every_setting_has_a_control_with_its_default(clip):
    with start_viewer(clip) as client:
        for method, method_class in METHODS.items():
            client.set_control("method", method)
            controls = get_controls(client)
            for name, field in method_class.Settings.model_fields.items():
                if name in OPTIONS_WITHOUT_CONTROL:
                    continue
                control = controls[name]
                assert control["description"] == field.description
                assert control["schema"]["type"] in SUPPORTED_TYPES
                assert control["value"] == control["default"] == field.default
            client.set_control("min_area", str(controls["min_area"]["value"]))
            assert client.session.options.settings == {}


def test_control_schema_has_limits_of_its_setting(clip):
    with start_viewer(clip, method="harville") as client:
        controls = get_controls(client)
    assert controls["components"]["schema"] == {"type": "integer", "minimum": 1, "maximum": 8}
    assert controls["rank_by"]["schema"]["enum"] == ["weight/variance", "weight"]
    assert controls["depth_noise"]["optional"] and controls["depth_noise"]["schema"]["maximum"]
    assert controls["chroma"]["resets_model"] and not controls["gate"]["resets_model"]


def test_setting_change_updates_mask_and_keeps_model(clip):
    with start_viewer(clip, method="harville") as client:
        client.step_to_frame(12)
        before = client.session.subtractor.components()
        assert client.get_image("mask").any()
        client.set_control("gate", "50")
        assert not client.get_image("mask").any()
        client.set_control("gate", "2.5")
        assert client.get_image("mask").any()
        after = client.session.subtractor.components()
    assert np.array_equal(before.means, after.means)
    assert np.array_equal(before.weights, after.weights)


def test_method_change_keeps_common_settings_and_restores_specific_ones(clip):
    with start_viewer(clip, method="harville") as client:
        client.set_control("gate", "4")
        client.set_control("cleanup", False)
        client.set_control("method", "auto")
        assert client.session.options.settings == {"cleanup": False}
        client.set_control("method", "harville")
        assert client.session.options.settings == {"cleanup": False, "gate": 4}


def test_invalid_value_returns_error_and_changes_nothing(clip):
    with start_viewer(clip, method="harville") as client:
        client.step_to_frame(8)
        setup, state = client.get_setup(), get_state(client.session.subtractor)
        for name, value, message in [
            ("gate", "-1", "greater than 0"),
            ("gate", "nan", "finite"),
            ("gate", None, "valid number"),
            ("components", "2.5", "valid integer"),
            ("levels", "9,1", "black below white"),
            ("use_color", False, "no depth"),
            ("method", "magic", "there is no method"),
            ("min_gap", "-1", "greater than or equal to 0"),
        ]:
            assert message in client.set_control(name, value, expected_status=400)["error"]
        for shapes, message in [
            ([make_shape(), make_shape()], "already in use"),
            ([make_shape(), make_shape("lines", points=TRIANGLE[:2])], "both a zone and a line"),
            ([make_shape(name=" ")], "visible names"),
            ([make_shape(name="\ud800")], ""),
            ([make_shape(points=TRIANGLE[:2])], "three or more"),
            ([make_shape(points=[[2, 2], [30, 2], [30, 400]])], "outside the 64×48 frame"),
        ]:
            assert message in client.post("shapes", shapes, expected_status=400)["error"]
        assert "outside" in client.post("pixel", {"x": -1, "y": 0}, expected_status=400)["error"]
        assert "speed" in client.post("speed", {"speed": 0}, expected_status=400)["error"]
        assert client.get_setup() == setup and not client.get_status()["unsaved"]
        assert_same_state(state, get_state(client.session.subtractor))


def test_color_only_method_is_rejected_for_depth_source(clip):
    depth = synthetic_media.write_images(
        Path("depth"), synthetic_media.make_numbered_depth(40, 64, 48)
    )
    with start_viewer(clip, depth=depth, method="harville") as client:
        assert (
            "does not use depth"
            in client.set_control("method", "lee", expected_status=400)["error"]
        )
        client.step_to_frame(3)
        assert client.session.subtractor.method == "harville"


@pytest.mark.parametrize("options", [{}, {"two_pass": True, "fps": 5}], ids=str)
def test_saved_config_reproduces_masks(clip, options):
    with start_viewer(clip, save=Path("configs/hall.toml"), **options) as client:
        default_masks = client.replay_masks()
        client.set_control("method", "harville")
        client.set_control("learning_rate", "0.05")
        client.set_control("chroma", "normalized")
        client.post("shapes", [make_shape("ignore")])
        viewer_masks = client.replay_masks()
        assert client.get_status()["unsaved"]
        assert client.post("save")["command"] == "figureground run --config configs/hall.toml"
        assert not client.get_status()["unsaved"]
    assert viewer_masks.any() and not np.array_equal(viewer_masks, default_masks)
    assert np.array_equal(run_and_read_masks("configs/hall.toml"), viewer_masks)


def test_setting_of_loaded_model_can_be_reset_to_default(clip):
    fg.run(clip, method="harville", settings={"gate": 50}, save_model="model.npz")
    with start_viewer(clip, load_model="model.npz") as client:
        assert "loaded" in client.set_control("method", "auto", expected_status=400)["error"]
        client.set_control("gate", "2.5")
        viewer_masks = client.replay_masks()
        path = client.post("save")["path"]
    assert viewer_masks.any() and np.array_equal(run_and_read_masks(path), viewer_masks)


def test_save_keeps_initial_options_and_picks_unused_name(clip):
    with start_viewer(clip, settings={"min_area": "0.01"}, events="events.csv") as client:
        Path("figureground.toml").write_text("# existing")
        assert [client.post("save")["path"] for _ in range(2)] == ["figureground-2.toml"] * 2
    assert Path("figureground.toml").read_text() == "# existing"
    assert tomllib.loads(Path("figureground-2.toml").read_text()) == {
        "input": str(clip),
        "settings": {"min_area": 0.01},
        "events": "events.csv",
    }
    assert not Path("events.csv").exists()


@pytest.mark.parametrize("password", ["hunter2", "hunter 2"])
def test_password_is_not_saved(password):
    options = RunOptions(input=f"rtsp://admin:{password}@camera.invalid/live", min_gap=5)
    ConfigFile(Path("hall.toml"), options, force=False).write(options)
    assert Path("hall.toml").read_text() == "min_gap = 5.0\n"


def test_failed_save_returns_error(clip):
    with start_viewer(clip, save=Path("configs/hall.toml")) as client:
        client.set_control("cleanup", False)
        Path("configs").write_text("not a directory")
        assert "cannot write" in client.post("save", expected_status=400)["error"]
        assert client.get_status()["unsaved"]


def test_api_accepts_no_file_paths(clip):
    path_options = [name for name, field in RunOptions.model_fields.items() if "Path" in str(field)]
    assert "roi" in path_options
    with start_viewer(clip) as client:
        for name in (*path_options, "input", "depth", "right", "calibration", "settings"):
            assert (
                "no control" in client.set_control(name, "named.png", expected_status=400)["error"]
            )
        assert client.post("save", {"path": "named.toml"})["path"] == "figureground.toml"
        assert client.send_request("GET", "/../app.py")[0] == 404
    assert [path.name for path in Path().iterdir()] == ["figureground.toml"]

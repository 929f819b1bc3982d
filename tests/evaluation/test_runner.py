"""`evaluate`: method specifications, and the text, JSON and HTML outputs."""

import csv
import json
import sys
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from evaluation.helpers import save_image, write_masks, write_sequence
from typer.testing import CliRunner

import figureground as fg
from figureground import scenes
from figureground._cli import app
from figureground._methods import METHODS
from figureground.errors import ExistingFileError, MissingExtraError, SettingError
from figureground.evaluation import Counts
from figureground.evaluation.error_maps import (
    FALSE_NEGATIVE_RGB,
    FALSE_POSITIVE_RGB,
    TRUE_POSITIVE_RGB,
    render_error_map,
)


@pytest.fixture(scope="module")
def scene():
    return replace(scenes.make("walk", size=(64, 48), fps=5), duration=9)


@pytest.fixture
def sequence_directory(tmp_path):
    return write_sequence(tmp_path / "clip")


def test_scene_score_matches_manual_loop(scene):
    subtractor, expected = fg.Subtractor("harville"), Counts()
    for frame in scene:
        mask = subtractor.apply(frame)
        if frame.time >= scene.scored_from:
            expected += Counts.of(mask, frame.truth)
    (sequence,) = fg.evaluate(scene, "harville").sequences
    result = sequence.results["harville"]
    assert result.counts == expected
    assert result.counts.true_positives > 0
    assert result.fps > 0
    shown = [result.frames[comparison.frame_number] for comparison in sequence.comparisons]
    assert max(counts.misclassified for counts in shown) == max(
        counts.misclassified for counts in result.frames.values()
    )


def test_scene_saved_in_sbm_rgbd_layout_scores_the_same(tmp_path, scene):
    for frame in scene:
        save_image(tmp_path / f"input/in{frame.index:06d}.png", frame.color[..., ::-1])
        save_image(tmp_path / f"depth/d{frame.index:06d}.png", frame.depth)
        if frame.index in scene.scored:
            save_image(tmp_path / f"groundtruth/gt{frame.index:06d}.png", frame.truth)
    evaluation = fg.evaluate([scene, tmp_path], "harville", settings={"fps": scene.fps})
    simulated, saved = (sequence.results["harville"] for sequence in evaluation.sequences)
    assert saved.used_depth
    assert saved.counts == simulated.counts


def test_method_settings_override_shared_settings(tmp_path, scene):
    methods = ["harville", "blind=harville:min_area=1,threads=2", fg.Subtractor("harville", fps=5)]
    fg.evaluate(scene, methods, settings={"threads": 1}, json=tmp_path / "scores.json")
    written = json.loads((tmp_path / "scores.json").read_text("utf-8"))
    settings = {label: info["settings"] for label, info in written["methods"].items()}
    threads = {label: values["threads"] for label, values in settings.items()}
    assert threads == {"harville": 1, "blind": 2, "harville:fps=5.0": 1}
    assert settings["harville"].keys() == METHODS["harville"].Settings.model_fields.keys()
    assert written["overall"]["blind"]["f_measure"] == 0
    assert written["overall"]["harville"]["f_measure"] > 0.5


def test_color_only_method_gets_no_depth_and_a_note(scene):
    name = next((name for name in METHODS if not METHODS[name].uses_depth), None)
    evaluation = fg.evaluate(scene, {"color": name or "harville:use_depth=false"})
    assert not evaluation.sequences[0].results["color"].used_depth
    assert evaluation.notes == ["color does not use depth, and was given color alone"]


@pytest.mark.parametrize("method", ["opencv-mog2", "opencv-knn"])
def test_opencv_method_accepts_opencv_setting_names(scene, method):
    pytest.importorskip("cv2")
    evaluation = fg.evaluate(scene, {"raw": f"{method}:detectShadows=false,history=50"})
    settings = evaluation.methods["raw"].settings
    assert (settings["detectShadows"], settings["history"]) == (False, 50)
    assert evaluation.overall["raw"]["recall"] > 0.5
    for assignment in ("histroy=5", "history=long", "history=-1"):
        with pytest.raises(SettingError, match="hist"):
            fg.evaluate(scene, f"{method}:{assignment}")


@pytest.mark.parametrize(
    ("methods", "cause"),
    [
        ("harvile", "choose from"),
        ("harville:cleanup", "name=value"),
        ("harville:clean=1", "did you mean cleanup"),
        (["harville", "harville"], "label"),
        ([], "no method"),
    ],
)
def test_invalid_method_specs_are_rejected(sequence_directory, methods, cause):
    with pytest.raises(SettingError, match=cause):
        fg.evaluate(sequence_directory, methods)


@pytest.mark.parametrize(
    ("module", "command"),
    [("jinja2", r'"\.\[report\]"'), ("matplotlib", "report"), ("cv2", "opencv-python")],
)
def test_missing_extra_is_reported_before_any_work(tmp_path, monkeypatch, module, command):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError, match=f"pip install .*{command}"):
        fg.evaluate(tmp_path / "absent", "opencv-mog2", report=tmp_path / "report.html")


def test_existing_output_requires_force(tmp_path, sequence_directory):
    file = tmp_path / "scores.json"
    file.write_text("existing")
    with pytest.raises(ExistingFileError):
        fg.evaluate(sequence_directory, sequence_directory / "groundtruth", json=file)
    assert file.read_text() == "existing"
    fg.evaluate(sequence_directory, sequence_directory / "groundtruth", json=file, force=True)
    assert json.loads(file.read_text("utf-8"))["sequences"][0]["name"] == "clip"
    with pytest.raises(SettingError, match=r"\.json"):
        fg.evaluate(sequence_directory, json=sequence_directory / "input/in000001.png", force=True)


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_report_is_self_contained_and_escapes_names(tmp_path):
    name, label = "<script>alert(1) & {{ 7*7 }} 廊下", "<i>$\\tool$"
    sequence_directory = write_sequence(tmp_path / "<b>" / name)
    empty = write_masks(tmp_path / "empty", "bin", empty=True)
    fg.evaluate(
        sequence_directory,
        {label: empty, "truth": sequence_directory / "groundtruth"},
        report=tmp_path / "r.html",
    )
    page = ParsedPage((tmp_path / "r.html").read_text("utf-8"))
    assert not page.tags & {"script", "b", "i", "link"}
    assert name in page.text and label in page.text
    media_types = [link.partition(";")[0] for link in page.links if not link.startswith("#")]
    # Four frames, each with the input and two error maps.
    assert media_types == ["data:image/svg+xml", *["data:image/jpeg"] * 4 * 3]


def test_error_map_colors_each_outcome():
    mask, truth = np.uint8([[255, 255, 0, 255]]), np.uint8([[255, 50, 255, 170]])
    error_map = render_error_map(np.zeros((1, 4), np.uint8), mask, truth)
    assert [error_map.getpixel((x, 0)) for x in range(4)] == [
        TRUE_POSITIVE_RGB,
        FALSE_POSITIVE_RGB,
        FALSE_NEGATIVE_RGB,
        (0, 0, 0),
    ]


def test_command_prints_table_and_sets_exit_code(tmp_path):
    for name in ("[bold]one", "two"):
        write_sequence(tmp_path / "data" / name)
        write_masks(tmp_path / "tool" / name, "bin")
    arguments = ["evaluate", str(tmp_path / "data"), "--method", f"t=masks:{tmp_path / 'tool'}"]

    complete = CliRunner().invoke(app, arguments)
    rows = [line.split() for line in complete.stdout.splitlines()]
    assert complete.exit_code == 0
    assert [
        "[bold]one",
        "1.000",
        "1.0000",
        "0.0000",
        "0.000",
        "0.00",
        "1.000",
        "1.000",
        "–",
    ] in rows
    assert rows[-1][0] == "overall"

    (tmp_path / "tool/two/bin000003.png").unlink()
    incomplete = CliRunner().invoke(app, arguments)
    assert incomplete.exit_code == 1
    assert "no mask for frame 3" in incomplete.stderr
    assert "[bold]one" in incomplete.stdout
    assert CliRunner().invoke(app, ["evaluate", "scene:none"]).exit_code == 2


@pytest.mark.parametrize("name", ["labeled/board", "labeled/clouds", "rgbd/chair"])
def test_mog2_score_matches_independent_scorer(data_directory, name):
    pytest.importorskip("cv2")
    with (data_directory / "peers.csv").open() as file:
        expected = next(row for row in csv.DictReader(file) if row["sequence"] == name)
    scores = fg.evaluate(data_directory / name, "opencv-mog2").overall["opencv-mog2"]
    assert scores["f_measure"] == pytest.approx(float(expected["MOG2"]), abs=0.005)

"""Each experiment on a small input, and two of Bouttefroy's claims on the paper's own sequence."""

import math
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import figureground as fg
from figureground import scenes
from figureground.outputs import VideoWriter

A, B, C, D, E = "A: full", "B: no depth", "C: no color", "D: one Gaussian", "E: no activity"


@pytest.fixture(autouse=True)
def add_checkout_to_path(monkeypatch):
    """The experiments are run from the checkout, and are not installed with the package."""
    monkeypatch.syspath_prepend(Path(__file__).parents[1])


def run_experiment(module_name, experiment_input):
    result = import_module(f"experiments.{module_name}").run_experiment(experiment_input)
    assert any(axes.has_data() for axes in result.figure.axes)
    return {name: table.rows for name, table in result.tables.items()}


class CachedScene(scenes.Scene):
    """Renders its frames once. Stereo frames are not cached, since that experiment mutates them."""

    @cached_property
    def _frames(self):
        return list(super().frames())

    def frames(self, *, stereo=False):
        return super().frames(stereo=True) if stereo else iter(self._frames)


@pytest.fixture(scope="module")
def room():
    """All ten minutes in 300 frames. The experiments raise the learning rate to match."""
    return CachedScene(**vars(scenes.make("room", size=(96, 72), fps=0.5)))


def write_sequence(directory, name, *, fps, depth=False):
    scene = scenes.make(name, size=(64, 48), fps=fps)
    for frame in scene:
        images = {"input": frame.color[..., ::-1]}
        if depth:
            images["depth"] = frame.depth
        if frame.index in scene.scored:
            images["groundtruth"] = frame.truth
        for subdirectory, image in images.items():
            (directory / subdirectory).mkdir(parents=True, exist_ok=True)
            PIL.Image.fromarray(image).save(directory / subdirectory / f"{frame.index + 1:06d}.png")


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """Simulated substitutes for the real clips, in the same directory layout."""
    directory = tmp_path_factory.mktemp("clips")
    write_sequence(directory / "labeled/highway2", "walk", fps=7)
    write_sequence(directory / "labeled/clouds", "gradual-light", fps=5)
    write_sequence(directory / "rgbd/camouflage", "color-camouflage", fps=3, depth=True)
    (directory / "videos").mkdir()
    with VideoWriter(directory / "videos/light-switch.mp4", 30) as writer:
        for level in [200] * 30 + [20] * 130:
            writer.write(np.full((48, 64, 3), level, np.uint8))
    return directory


def test_depth_reduces_false_positives_on_display(room):
    tables = run_experiment("harville.grid", room)
    assert tables["room"]["Display 1 flagged"][A] < tables["room"]["Display 1 flagged"][B] / 2


def test_each_camouflage_lowers_recall_of_one_modality(room):
    recall = run_experiment("harville.camouflage", replace(room, fps=2))["recall"]
    assert recall["color-camouflage, young"][A] > recall["color-camouflage, young"][B]
    assert recall["depth-camouflage, settled"][A] > recall["depth-camouflage, settled"][C]
    untrained = recall["depth-camouflage, young"]
    assert untrained[A] < untrained[B] <= untrained["A, no widening"]


def test_chair_absorption_time_matches_equation_3(room):
    seconds = run_experiment("harville.absorption", room)["absorption"]
    expected = math.log(0.4) / math.log(1 - 0.0006) / 15
    assert seconds["Chair, new place"][E] == pytest.approx(expected, abs=15)
    assert seconds["Busy corner"][A] == math.inf


def test_priming_improves_first_minute_and_single_gaussian_has_larger_sigma(room):
    tables = run_experiment("harville.causes", room)
    first_minute = tables["room"]["F, first minute"]
    assert first_minute["primed"] > first_minute[A]
    assert tables["sigmas"][D]["depth, meters"] > tables["sigmas"][A]["depth, meters"]


def test_absolute_deviations_barely_change_f_measure(room):
    rows = run_experiment("harville.approximations", room)["approximations"]
    assert rows["absolute deviations"]["F"] == pytest.approx(rows["exact"]["F"], abs=0.05)
    assert rows["update every 60"]["F"] != rows["exact"]["F"]


def test_stereo_depth_is_accurate_and_reduces_false_positives(room):
    tables = run_experiment("harville.stereo", room)
    assert tables["depth"]["Full frame"]["Of those, error above 1 pixel"] < 0.2
    assert tables["room"]["Display 1 flagged"][A] < tables["room"]["Display 1 flagged"][B]


def test_depth_raises_recall_under_color_camouflage(data_directory):
    recall = run_experiment("harville.real_clips", data_directory)["recall"]["camouflage"]
    assert recall[A] > recall[B]


def test_plain_and_normalized_chroma_differ_on_shadows(data_directory):
    scores = run_experiment("harville.chroma", data_directory)["simulated"]["shadows"]
    assert scores["plain"] != scores["normalized"]
    assert scores["plain"] > scores["plain, no depth"]


def test_lee_has_lower_recall_on_saturated_background(data_directory):
    rows = run_experiment("bouttefroy.vanishing", data_directory)["recall"]
    saturated_background = rows["sine of 30: saturated, as background"]
    assert saturated_background["Recall of lee"] < saturated_background["Recall of bouttefroy"]
    fractions = [row["Fraction of car pixels"] for name, row in rows.items() if "sine" in name]
    assert sum(fractions) == pytest.approx(1)


def test_only_lee_saturates(data_directory):
    fractions = run_experiment("bouttefroy.saturation", data_directory)["saturated"][
        "sine of 30, τ = 3.5"
    ]
    assert fractions["lee"] > 0.2
    assert fractions["bouttefroy"] == fractions["stauffer-grimson"] == 0


def test_count_error_increases_with_sine_amplitude(data_directory):
    errors = run_experiment("bouttefroy.sine", data_directory)["error"]
    baseline, proposed = "stauffer-grimson, τ = 2.5", "bouttefroy, τ = 2.5"
    assert errors["5"][baseline] < errors["20"][baseline] < errors["40"][baseline]
    assert errors["30"][proposed] < errors["30"][baseline]


def test_bouttefroy_adapts_to_gradual_but_not_abrupt_illumination_change(data_directory):
    tables = run_experiment("bouttefroy.natural_light", data_directory)
    scores = tables["f_measure"]["clouds"]
    assert scores["bouttefroy"] > scores["stauffer-grimson"]
    switch = next(row for name, row in tables["foreground"].items() if "light-switch" in name)
    assert switch["bouttefroy"] > 0.5


def test_relative_probability_has_lower_count_error_than_density(data_directory):
    errors = run_experiment("bouttefroy.mean_rate", data_directory)["error"]["sine of 30"]
    assert errors["relative ≤ 0.5"] < errors["density ≤ 0.5"] / 2


def test_command_writes_tables_and_figure(data_directory, tmp_path, capsys):
    main = import_module("experiments.__main__").main
    main(["harville-real-clips", str(data_directory), "--out", str(tmp_path)])
    assert (tmp_path / "harville-real-clips.md").read_text("utf-8") in capsys.readouterr().out
    with PIL.Image.open(tmp_path / "harville-real-clips.png") as figure:
        assert np.ptp(figure.convert("L")) > 200


def test_error_names_missing_clip(tmp_path):
    main = import_module("experiments.__main__").main
    with pytest.raises(SystemExit, match="highway2 does not exist"):
        main(["bouttefroy-sine", str(tmp_path), "--out", str(tmp_path)])


def test_bouttefroy_f_measure_on_highway2(data_directory):
    evaluation = fg.evaluate(data_directory / "labeled/highway2", "bouttefroy:threads=1")
    assert evaluation.overall["bouttefroy:threads=1"]["f_measure"] > 0.6


def test_bouttefroy_has_lower_count_error_than_stauffer_grimson_under_sine(data_directory):
    clips = import_module("experiments.bouttefroy.clips")
    original = clips.Clip.from_sequence(data_directory / "labeled/highway2")
    modulated = original.add_sine(30)
    error = clips.measure_illumination_error(original, modulated, "bouttefroy")
    assert error < clips.measure_illumination_error(original, modulated, "stauffer-grimson")

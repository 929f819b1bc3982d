"""Lower bounds on the accuracy of `auto`."""

import csv

import figureground as fg


def get_f_measures(evaluation, label="auto"):
    return {
        sequence.name: sequence.results[label].counts.f_measure for sequence in evaluation.sequences
    }


def average_scores(scores):
    return sum(scores.values()) / len(scores)


def test_f_measure_on_short_scenes():
    scores = get_f_measures(fg.evaluate("scene:short", "auto"))
    assert average_scores(scores) >= 0.95, scores
    assert min(scores.values()) >= 0.9, scores


def test_f_measure_on_real_color_video(data_directory):
    scores = get_f_measures(fg.evaluate(data_directory / "labeled", "auto"))
    assert average_scores(scores) >= 0.88, scores
    for peer in csv.DictReader((data_directory / "peers.csv").read_text().splitlines()):
        if peer["sequence"].startswith("labeled/"):
            name = peer["sequence"].removeprefix("labeled/")
            assert scores[name] >= float(peer["SuBSENSE"]) - 0.03, name


def test_f_measure_on_real_rgbd_video(data_directory):
    clips = [data_directory / "rgbd" / name for name in ("bedroom", "chair", "crouch")]
    evaluation = fg.evaluate(clips, ["auto", "color=auto:use_depth=false"])
    scores, by_color = get_f_measures(evaluation), get_f_measures(evaluation, "color")
    assert average_scores(scores) >= 0.94, scores
    assert all(scores[name] >= by_color[name] - 0.01 for name in scores)


def test_real_foliage_in_wind_is_background(data_directory):
    subtractor = fg.Subtractor()
    with fg.open(data_directory / "videos" / "waving-trees.mp4") as source:
        fractions = [(subtractor.apply(frame) > 0).mean() for frame in source]
    assert sum(fractions[30:240]) / 210 < 0.002
    assert max(fractions[240:]) > 0.2

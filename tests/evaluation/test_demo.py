import json

import PIL.Image
from typer.testing import CliRunner

import figureground as fg
from figureground import scenes
from figureground._cli import app


def test_demo_writes_video_image_and_score(tmp_path):
    arguments = ["demo", "--out", str(tmp_path)]
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 0, result.output

    score = json.loads((tmp_path / "score.json").read_text())
    assert score["method"] == fg.Subtractor().method
    assert score["f_measure"] > 0.6
    assert f"F {score['f_measure']:.3f}" in result.stdout
    with fg.open(tmp_path / "demo.mp4") as video, PIL.Image.open(tmp_path / "demo.png") as image:
        assert video.frame_count == len(scenes.make("demo"))
        assert next(iter(video)).color.shape[1::-1] == image.size

    second_result = CliRunner().invoke(app, arguments)
    assert second_result.exit_code == 1
    assert "--force" in second_result.stderr

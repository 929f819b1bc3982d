"""The examples in docs/recipes.md run verbatim, and the docs name every flag and column."""

import re
import shlex
from pathlib import Path

import cv2
import pytest
import typer
from helpers import synthetic_media
from helpers.synthetic_media import read_table
from helpers.synthetic_tracks import make_timestamps, make_trajectory, render_box_frames
from typer.testing import CliRunner

from figureground._cli import app
from figureground.outputs.table_schemas import CountTableWriter, EventTableWriter, ObjectTableWriter

DOCS = Path(__file__).parents[2] / "docs"
RECIPE_BLOCKS = re.findall(
    r"^```(\w+)\n(.*?)^```", (DOCS / "recipes.md").read_text("utf-8"), re.M | re.S
)


def get_code_blocks(language):
    return [code for block_language, code in RECIPE_BLOCKS if block_language == language]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """A 640×480 video in which one object crosses from left to right between 1 s and 3 s."""
    images = render_box_frames(make_timestamps(4), make_trajectory((1, 30), (3, 170)))
    frames = [cv2.resize(image, (640, 480)) for image in images]
    return synthetic_media.write_video(
        tmp_path_factory.mktemp("recipes") / "clip.mp4", frames, fps=10
    )


@pytest.fixture
def recordings(video, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("night", "door", "cage", "hall"):
        Path(f"{name}.mp4").symlink_to(video)


def test_python_recipes_print_expected_output(recordings, capsys):
    outputs = []
    for code in get_code_blocks("python"):
        exec(code, {})
        outputs.append(capsys.readouterr().out.splitlines())
    events, counts, mouse, opencv = outputs
    assert events == ["motion from 1.0 to 3.0 s"]
    assert counts == ["1 in, 0 out"]
    assert len(mouse) == 21 and re.fullmatch(
        r"2\.00 s: \((319|320|321), (219|220|221)\)", mouse[10]
    )
    assert [line != "0.0% foreground" for line in opencv] == [
        10 <= index <= 30 for index in range(40)
    ]


def test_shell_recipes_write_their_files(recordings):
    Path("door.toml").write_text(*get_code_blocks("toml"))
    for line in "".join(get_code_blocks("sh")).replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line)
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert (program, result.exit_code, result.stderr) == ("figureground", 0, "")
    assert len(read_table("events.csv")) == 1 and Path("clips/event-0001.jpg").exists()
    assert [row["direction"] for row in read_table("counts.csv") if row["name"] == "door"] == ["in"]
    assert len(read_table("mouse.csv")) == 40


def test_docs_name_every_run_flag():
    manual = (DOCS / "command-line.md").read_text("utf-8")
    flags = [
        parameter.opts[0] for parameter in typer.main.get_command(app).commands["run"].params[1:]
    ]
    assert [flag for flag in flags if not re.search(f"`{flag}[ `]", manual)] == []


@pytest.mark.parametrize("table", [ObjectTableWriter, EventTableWriter, CountTableWriter])
def test_docs_name_every_table_column(table):
    manual = (DOCS / "tracking.md").read_text("utf-8")
    assert [column for column in table.columns if f"`{column}`" not in manual] == []

"""Reading and writing run options as TOML."""

from pathlib import Path

import pytest

from figureground.errors import MissingFileError, SettingError
from figureground.runs import RunOptions, read_config, write_config
from figureground.runs.config import resolve_options


@pytest.fixture(autouse=True)
def config_directory(temporary_cwd):
    Path("site").mkdir()


def create_config(text):
    Path("site/door.toml").write_text(text, "utf-8")
    return "site/door.toml"


def test_paths_are_relative_to_config_directory():
    options = read_config(create_config('input = ["a.mp4", "/b.mp4"]\nevents = "out/e.csv"'))
    assert (options.input, options.events) == (("site/a.mp4", "/b.mp4"), Path("site/out/e.csv"))


def test_batch_outputs_and_templates_stay_unresolved():
    path = create_config(
        'depth = "{dir}/{stem}.mkv"\nroi = "{stem}.png"\nevents = "out/e.csv"\nmasks = "~/masks"'
    )
    options = resolve_options(path, {}, for_batch=True)
    assert (options.depth, options.events) == ("{dir}/{stem}.mkv", Path("out/e.csv"))
    assert (options.roi, options.masks) == (Path("site/{stem}.png"), Path.home() / "masks")
    assert read_config(path).depth == "{dir}/{stem}.mkv"


@pytest.mark.parametrize("name", ["rtsp://camera/live", "webcam:1", "webcam", "realsense"])
def test_camera_name_is_not_resolved_as_path(name):
    write_config(RunOptions(input=name), "site/door.toml")
    assert f'"{name}"' in Path("site/door.toml").read_text()
    assert read_config("site/door.toml").input == name


def test_overrides_take_precedence_and_tables_are_merged():
    path = create_config("min_gap = 5\nstart = 00:01:30\n[lines]\na = [0, 0, 9, 9]\nb = '1,1,9,9'")
    options = resolve_options(path, {"min_gap": "7", "lines": {"b": "2,2,9,9"}})
    assert (options.min_gap, options.start) == (7, 90)
    assert options.lines == {"a": ((0, 0), (9, 9)), "b": ((2, 2), (9, 9))}


def test_config_round_trips():
    options = RunOptions(
        input="hall.mp4",
        masks="masks",
        two_pass=True,
        settings={"min_area": 0.01, "threads": None},
        zones={'the "门" = 1': [(0, 0), (9.5, 0), (9, 9)]},
        started_at="2026-03-01T22:00:00+01:00",
    )
    write_config(options, "door.toml")
    assert read_config("door.toml") == options
    write_config(options, "site/door.toml")
    assert read_config("site/door.toml").masks.resolve() == options.masks.resolve()


def test_placeholder_and_home_directory_expand_after_writing_to_subdirectory():
    options = RunOptions(input="~/a.mp4", depth="{dir}/d.mkv", roi="{dir}/roi.png", masks="~/masks")
    write_config(options, "site/door.toml")
    assert 'input = "~/a.mp4"' in Path("site/door.toml").read_text()
    actual = read_config("site/door.toml")
    assert (actual.input, actual.masks) == (str(Path.home() / "a.mp4"), Path.home() / "masks")
    assert (actual.depth, actual.roi) == (options.depth, options.roi)


@pytest.mark.parametrize("path", ["door.toml", "site/door.toml"])
def test_file_name_that_starts_with_tilde_round_trips(path):
    write_config(RunOptions(input="~draft.mp4"), path)
    assert Path(read_config(path).input).resolve() == Path("~draft.mp4").resolve()


@pytest.mark.parametrize("password", ["hunter2", "my hunter2", "hunter2 isn't it"])
def test_password_is_redacted_in_config_and_errors(password):
    url = f"rtsp://admin:{password}@camera/live"
    write_config(RunOptions(input=url), "door.toml")
    assert Path("door.toml").read_text() == 'input = "rtsp://admin:***@camera/live"\n'
    with pytest.raises(SettingError) as caught:
        read_config(create_config(f'inptu = "{url}"\nfps = "{url}"'))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("min_durration = 1", r"door\.toml: .*did you mean min_duration\?"),
        ("min-gap = 1", r"did you mean min_gap\?"),
        ("[zone]\na = [0, 0, 9, 0, 9, 9]", r"did you mean zones\?"),
        ("[lines]\na = [0, 0, 9, 9]\nmin_gap = 3", r"min_gap is under \[lines\]"),
        ("min_area = 0.01", r"min_area is a setting of the method; put it under \[settings\]"),
        ("min_gap = -1", "min_gap should be greater"),
        ("events = e.csv", "not valid TOML.*line 1"),
    ],
)
def test_invalid_config_error_names_the_cause(text, message):
    with pytest.raises(SettingError, match=message):
        read_config(create_config(text))


def test_missing_config_error_names_the_file():
    with pytest.raises(MissingFileError, match=r"absent\.toml"):
        read_config("absent.toml")

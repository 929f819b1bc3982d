"""Input discovery, result directory names, sidecar files and option validation."""

import shutil
import warnings
from pathlib import Path

import pytest
from helpers import synthetic_media
from helpers.synthetic_media import read_table

import figureground as fg
from figureground.errors import DamageWarning, SettingError

pytestmark = [pytest.mark.usefixtures("executed_tasks"), pytest.mark.filterwarnings("error")]


def test_batch_outputs_match_run_outputs(workspace):
    workspace.write_video("a.mp4")
    workspace.write_video("still.mp4", entry_frame=30)
    outputs = {"masks": "masks", "objects": "tables/objects.csv", "events": "events.jsonl"}
    summary = fg.batch(["a.mp4", "still.mp4"], "out", **outputs)
    fg.run("a.mp4", **{name: f"standalone/{path}" for name, path in outputs.items()})
    assert workspace.read_files("out/a") == workspace.read_files("standalone")
    assert (summary.done, summary.frames, summary.events, summary.complete) == (2, 60, 1, True)
    assert workspace.read_summary_column("events") == {"a.mp4": "1", "still.mp4": "0"}

    fg.run("a.mp4", events="standalone.csv")
    (event,) = read_table("standalone.csv")
    assert read_table("out/events.csv") == [{"input": "a.mp4", "folder": "a", **event}]


def test_failed_inputs_do_not_stop_the_others(workspace):
    workspace.write_video("in/1.mp4")
    Path("in/2.mp4").touch()
    workspace.write_video("in/3.mp4")
    with pytest.warns(DamageWarning) as caught:
        summary = fg.batch(["in", "missing.mp4", "rtsp://me:secret@camera.invalid/1"], "out")
    assert list(workspace.read_summary_column("status").values()) == [
        "done",
        "failed",
        "done",
        "failed",
        "failed",
    ]
    assert set(workspace.read_files("out")) == {"events.csv", "1/events.csv", "3/events.csv"}
    assert {
        name: text for name, text in workspace.read_summary_column("problem").items() if text
    } == summary.problems
    assert any(str(warning.message).startswith("in/2.mp4 failed") for warning in caught)
    assert "secret" not in Path("out/summary.csv").read_text() + repr(summary)


def test_damaged_input_keeps_results_and_stays_incomplete(workspace):
    (workspace.write_images("frames") / "9.png").write_bytes(b"no image")
    for _ in range(2):
        with pytest.warns(DamageWarning, match="frames is incomplete: frame 9 was skipped"):
            summary = fg.batch("frames", "out")
        assert (summary.incomplete, summary.frames, summary.complete) == (1, 29, False)


def test_duplicate_stems_get_unique_and_stable_directories(workspace, executed_tasks):
    names = ["gate/clip.mp4", "hall/clip.mp4", "yard/A.mp4", "yard/a.mkv", "summary.csv.mp4"]
    for frame_count, name in enumerate(names, 10):
        workspace.write_video(name, frame_count)
    fg.batch([*names, "gate/../gate/clip.mp4", "gate"], "out", masks="m")
    directory_names = workspace.read_summary_column("folder")
    assert list(directory_names) == names and list(directory_names.values())[:2] == [
        "gate-clip",
        "hall-clip",
    ]
    assert len({name.lower() for name in directory_names.values()}) == 5
    for frame_count, name in enumerate(names, 10):
        assert len(list(Path("out", directory_names[name], "m").iterdir())) == frame_count

    executed_tasks.clear()
    fg.batch([workspace.write_video("old/gate/clip.mp4"), *reversed(names)], "out", masks="m")
    assert (
        executed_tasks == ["clip"]
        and directory_names.items() < workspace.read_summary_column("folder").items()
    )


def test_special_characters_in_names_are_escaped_in_tables(workspace):
    names = ["=1+1.mp4", 'a, "b"\nc.mp4', "cam[1] 廊下.mp4", "é" * 120 + ".mp4"]
    for name in names:
        shutil.copy(workspace.write_video("source.mp4"), name)
    assert fg.batch(names, "out").done == 4
    assert [row["input"] for row in read_table("out/events.csv")] == ["'=1+1.mp4", *names[1:]]


def test_image_directory_is_one_input_and_other_directories_are_searched(workspace):
    frames = synthetic_media.make_square_frames(4)
    workspace.write_images("in/frames", 4)
    workspace.write_video("in/day/10.MP4", 5)
    workspace.write_video("in/day/9.mkv", 6)
    synthetic_media.write_images(Path("in/day"), frames, "thumbnail-{}.jpg")
    synthetic_media.write_tum(Path("in/tum"), frames[:3], synthetic_media.make_numbered_depth(3))
    workspace.write_images("in/cdnet/input", 7)
    workspace.write_images("in/cdnet/groundtruth", 7)
    workspace.write_video("in/project/input/take.mp4", 8)
    Path("in/stacks").mkdir()
    Path("in/._a.mp4").touch()
    Path("in/loop").symlink_to(".")
    synthetic_media.write_tiff_stack(Path("in/stacks/1.tif"), frames)
    synthetic_media.write_tiff_stack(Path("in/stacks/2.tif"), frames)
    with pytest.warns(UserWarning, match="ignored in/day/thumbnail-1.jpg and 3 more"):
        fg.batch("in", "out")
    assert list(workspace.read_summary_column("frames").items()) == [
        *{"in/cdnet": "7", "in/day/9.mkv": "6", "in/day/10.MP4": "5", "in/frames": "4"}.items(),
        *{"in/project/input/take.mp4": "8", "in/stacks/1.tif": "4", "in/stacks/2.tif": "4"}.items(),
        ("in/tum", "3"),
    ]


def test_globbed_images_are_grouped_by_directory(workspace):
    workspace.write_images("a", 12)
    workspace.write_images("b", 3)
    fg.batch("*/?.png", "out")
    assert workspace.read_summary_column("frames") == {"a": "9", "b": "3"}


@pytest.mark.parametrize("out", ["in/results", "in"])
@pytest.mark.parametrize("inputs", ["in", "in/**/*.mp4", "in/*"])
def test_outputs_inside_input_directory_are_not_inputs(workspace, inputs, out):
    workspace.write_video("in/a.mp4", 6)
    for expected in ((1, 0), (0, 1)):
        summary = fg.batch(inputs, out, masks="masks", overlay="overlay.mp4")
        assert (summary.done, summary.skipped, summary.inputs) == (*expected, 1)


@pytest.mark.parametrize("out", ["frames/results", "frames"])
def test_outputs_inside_image_directory_do_not_change_its_fingerprint(workspace, out):
    workspace.write_images("frames", 6)
    fg.batch("frames", out, masks="masks")
    summary = fg.batch("frames", out, masks="masks")
    assert (summary.skipped, summary.inputs) == (1, 1)


def test_placeholders_pair_each_input_with_its_depth(workspace):
    for name, distance in (("a[1]", 1000), ("b", 2000)):
        workspace.write_video(f"in/{name}.mp4", 6)
        depths = [frame * 0 + distance for frame in synthetic_media.make_numbered_depth(6)]
        synthetic_media.write_depth_video(Path(f"in/{name}-depth.mkv"), depths)
    Path("settings").mkdir()
    Path("settings/site.toml").write_text('depth = "{dir}/{stem}-depth.mkv"\nsave_model = "m.npz"')
    assert fg.batch("in", "out", config="settings/site.toml").inputs == 2
    for name, meters in (("a[1]", 1), ("b", 2)):
        model = fg.Subtractor.load(f"out/{name}/m.npz")
        assert model.background().depth.mean() == pytest.approx(meters, rel=0.01)
        assert model.settings.threads is None

    assert fg.batch("in/*.mkv", "standalone", depth="{dir}/{name}", save_model="m.npz").done == 2
    assert fg.Subtractor.load("standalone/b-depth/m.npz").background().color is None
    with pytest.raises(SettingError, match="depth would be the same for all 2 inputs"):
        fg.batch("in/*.mp4", "out", depth="in/b-depth.mkv")


def test_tiff_stack_with_unreadable_pages_is_still_an_input(workspace):
    for name in ("a.tif", "b.tif"):
        synthetic_media.write_tiff_stack(Path(name), synthetic_media.make_numbered_color(3, 8, 6))
    content = bytearray(Path("b.tif").read_bytes())
    # Move the offset that ends the first IFD, after its 12-byte entries, past the end of the file.
    content[10 + 12 * content[8] + 3] = 0x80
    Path("b.tif").write_bytes(content)
    with warnings.catch_warnings(action="ignore"):
        fg.batch(".", "out")
    assert workspace.read_summary_column("status") == {"a.tif": "done", "b.tif": "incomplete"}


def test_unreadable_tiff_among_stacks_is_a_failed_input(workspace):
    frames = synthetic_media.make_numbered_color(3, 8, 6)
    synthetic_media.write_tiff_stack(Path("a.tif"), frames)
    Path("b.tif").write_bytes(b"not an image")
    synthetic_media.write_tiff_stack(Path("single-page.tif"), frames[:1])
    with warnings.catch_warnings(action="ignore"):
        fg.batch(".", "out")
    assert workspace.read_summary_column("status") == {"a.tif": "done", "b.tif": "failed"}


def test_saved_model_keeps_user_thread_count(workspace):
    video = workspace.write_video("a.mp4", 2)
    fg.batch(video, "first", settings={"threads": "3"}, save_model="m.npz")
    fg.batch(video, "second", load_model="first/a/m.npz", save_model="models/m.npz")
    assert fg.Subtractor.load("second/a/models/m.npz").settings.threads == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"learning_rat": 1}}, "no setting"),
        ({"masks": "../masks"}, "inside each input's directory"),
        ({"overlay": Path("overlay.mp4").absolute()}, "inside each input's directory"),
        ({"objects": "objects.txt"}, "must end in"),
        ({"objects": "events.csv"}, "cannot both be written"),
        ({"workers": 0}, "workers should be"),
        ({"roi": "roi.png"}, "roi.png does not exist"),
        ({"inputs": ["*.avi"]}, r"no recording to read; \*.avi"),
    ],
)
def test_invalid_option_is_rejected_before_any_output(workspace, options, message):
    with pytest.raises(fg.Error, match=message):
        fg.batch(**{"inputs": workspace.write_video("a.mp4", 2), "out": "out"} | options)
    assert not Path("out").exists()

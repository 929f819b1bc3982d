"""The command line: its output and its exit codes."""

import signal
import subprocess
import sys

import pytest
from helpers import synthetic_media
from helpers.polling import wait_until
from typer.testing import CliRunner

import figureground as fg
from figureground._cli import app
from figureground._methods import METHODS


@pytest.fixture(autouse=True)
def clip(tmp_path, temporary_cwd):
    return synthetic_media.write_images(tmp_path / "clip", synthetic_media.make_square_frames(12))


def invoke_cli(*arguments, **environment):
    return CliRunner().invoke(app, arguments, env=environment, catch_exceptions=False)


def test_run_writes_outputs_and_prints_summary():
    result = invoke_cli(
        "run", "clip", "--masks", "[bold]m:smile:", "--overlay", "o.mp4", "--fps", "8"
    )
    assert (result.exit_code, result.stderr) == (0, "")
    assert "12 frames" in result.stdout and "masks: [bold]m:smile:" in result.stdout
    assert fg.open("[bold]m:smile:").frame_count == 12
    assert list(fg.open("o.mp4"))[1].time == 0.125


def test_flags_override_config(tmp_path):
    text = 'input = "clip"\nfps = 2\nmasks = "m"\nforce = true\n[lines]\ngate = [14, 0, 14, 48]\n'
    (tmp_path / "site.toml").write_text(text)
    result = invoke_cli(
        "run", "--config", "site.toml", "--fps", "4", "--zone", "a=0,0,64,0,64,48,0,48"
    )
    assert result.stdout.splitlines()[1:] == [
        "1 event, 1 track",
        "line gate: 1 in, 0 out",
        "zone a: 1 visit, 1.5 s in all",
        "masks: m",
    ]
    assert invoke_cli("run", "--config", "site.toml", "--no-force").exit_code == 1


def test_terminal_shows_progress_bar():
    result = invoke_cli("run", "clip", TTY_COMPATIBLE="1", TERM="xterm")
    assert "12/12" in result.stderr and "12/12" not in result.stdout


def test_depth_only_run_accepts_settings_and_depth_unit(tmp_path):
    depths = synthetic_media.make_numbered_depth(12)
    for depth in depths[8:]:
        depth[16:32, 16:32] = 400
    synthetic_media.write_depth_video(tmp_path / "d.mkv", depths)
    result = invoke_cli(
        *("run", "--depth", "d.mkv", "--depth-unit", "0.002", "--method", "harville"),
        *("--set", "cleanup=false", "--masks", "m.mkv", "--overlay", "o.mp4"),
    )
    assert result.exit_code == 0
    mask = list(fg.open("m.mkv"))[8].color
    assert mask[16:32, 16:32].all() and mask.sum() == 16 * 16 * 255


def test_existing_outputs_require_force():
    assert invoke_cli("run", "clip", "--masks", "m").exit_code == 0
    rejected = invoke_cli("run", "clip", "--masks", "m")
    assert rejected.exit_code == 1 and "--force" in rejected.stderr
    assert invoke_cli("run", "clip", "--masks", "m", "--force").exit_code == 0


def test_read_error_is_reported_once_and_fails_the_command(clip):
    (clip / "3.png").write_bytes(b"")
    result = invoke_cli("run", "clip", "--two-pass")
    assert result.exit_code == 1 and "11 frames" in result.stdout
    assert result.stderr.count("3.png is damaged") == 1 and "incomplete" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "exit_code", "message"),
    [
        ("run [/red]\udce9.mp4", 1, "[/red]?.mp4 does not exist"),
        ("run clip --depth clip", 1, "is in color"),
        ("run clip --roi absent.png", 1, "absent.png does not exist"),
        ("run", 2, "give an INPUT"),
        ("run clip --fps 0", 2, "greater than 0"),
        ("run clip --method mog9", 2, "mog9"),
        ("run clip --set learning_rate", 2, "NAME=VALUE"),
        ("run clip --set learning_rate=7", 2, "learning_rate"),
        ("run clip --set lerning_rate=0.1", 2, "lerning_rate"),
        ("run clip --set method=harville", 2, "--method"),
        ("run clip --masks m.mp4", 2, "lossless"),
        ("run clip --masks clip --force", 2, "that is the input"),
        ("run clip --line a=0,0,9,9 --line a=1,1,9,9", 2, "'a' twice"),
        ("run clip --zone 0,0,9,0,9,9", 2, "NAME=X,Y"),
        ("run clip --zone a=0,0,1,0,.5,.5", 2, "give it in pixels"),
        ("run clip --no-such-option", 2, "--no-such-option"),
        ("methods mog9", 2, "harville"),
    ],
    ids=ascii,
)
def test_errors_name_their_cause(arguments, exit_code, message):
    result = invoke_cli(*arguments.split())
    assert (result.exit_code, result.stdout) == (exit_code, "")
    assert message in result.stderr


def test_methods_lists_every_method_and_setting():
    listing = invoke_cli("methods").stdout
    for name, method in METHODS.items():
        assert name in listing
        details = invoke_cli("methods", name).stdout
        assert all(setting in details for setting in method.Settings.model_fields)


def test_version_flag_prints_version():
    assert invoke_cli("--version").stdout.startswith("figureground 0.")


def test_help_imports_no_heavy_dependency():
    command = [sys.executable, "-X", "importtime", "-m", "figureground", "run", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "--masks" in result.stdout and "typer" in imported
    assert imported.isdisjoint({"av", "numba", "PIL", "scipy"})


@pytest.mark.parametrize(
    "signal_number", [signal.SIGINT, signal.SIGTERM], ids=lambda signal_number: signal_number.name
)
def test_signal_leaves_playable_videos(clip, tmp_path, signal_number):
    for number in range(13, 5000):
        (clip / f"{number}.png").hardlink_to(clip / "1.png")
    command = [sys.executable, "-m", "figureground", "run", "clip"]
    command += ["--masks", "m.mkv", "--overlay", "o.mp4"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_until((tmp_path / "o.mp4").exists, process)
        process.send_signal(signal_number)
        _, stderr = process.communicate()
    assert process.returncode == 1 and "interrupted" in stderr and "Traceback" not in stderr
    mask_count, overlay_count = (
        len(synthetic_media.read_video(tmp_path / name)[0]) for name in ("m.mkv", "o.mp4")
    )
    assert 0 < overlay_count < 4999 and mask_count == overlay_count

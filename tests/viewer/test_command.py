"""`figureground view`: its options, console output and exit codes."""

import re
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from figureground._cli import app
from figureground.outputs import OUTPUTS


def invoke_view(*arguments):
    arguments = ["view", "--port", "0", *map(str, arguments)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_view_accepts_every_option_of_run():
    run_params, view_params = (get_command(app).commands[name].params for name in ("run", "view"))
    assert {param.opts[0] for param in run_params} < {param.opts[0] for param in view_params}


def test_help_says_that_outputs_are_not_written():
    params = get_command(app).commands["view"].params
    marked = {param.name for param in params if "Only saved in the config" in param.help}
    assert marked == {*OUTPUTS, "padding", "checkpoint_every"}


def test_view_serves_until_sigint_and_prints_config_path(clip):
    command = [sys.executable, "-m", "figureground", "view", clip, "--port", "0", "--masks", "m"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            origin = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline().decode())[0]
            request = Request(f"{origin}/api/save", b"", {"Origin": origin})
            build_opener(ProxyHandler({})).open(request).close()
        finally:
            process.send_signal(signal.SIGINT)
        stdout, stderr = (text.decode().strip() for text in process.communicate())
    assert (process.returncode, stdout) == (0, "config: figureground.toml")
    assert stderr == "note: view does not write masks; use run with the saved config"


def test_port_in_use_error_names_the_port(clip):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        result = invoke_view(clip, "--port", port)
    assert result.exit_code == 1 and f"port {port} is in use" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "exit_code", "message"),
    [
        ([], 2, "give an INPUT"),
        (["missing.mp4"], 1, "missing.mp4"),
        (["CLIP", "--zone", "door=0,0,999,0,9,9"], 2, "outside the 64×48 frame"),
        (["CLIP", "--save", "existing.toml"], 1, "already exists"),
        (["CLIP", "--save", "CLIP/1.png", "--force"], 2, "that is the input"),
    ],
)
def test_invalid_arguments_fail_before_server_starts(clip, arguments, exit_code, message):
    Path("existing.toml").touch()
    result = invoke_view(*(argument.replace("CLIP", str(clip)) for argument in arguments))
    assert (result.exit_code, result.stdout) == (exit_code, "") and message in result.stderr


def test_cli_imports_server_lazily_and_reports_missing_extra(clip):
    script = """if True:
        import sys
        from figureground._cli import main
        assert not {"fastapi", "uvicorn", "numba"} & set(sys.modules)
        sys.modules["websockets"] = None
        main()
    """
    result = subprocess.run([sys.executable, "-c", script, "view", clip], capture_output=True)
    assert result.returncode == 1 and re.search(rb"pip install .*\[view\]", result.stderr)

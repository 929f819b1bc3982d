"""No kernel reads or writes outside its arrays, at any width: see `guard_pages.py`."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import figureground as fg

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")


def run_guarded(*workloads):
    command = [sys.executable, Path(__file__).with_name("guard_pages.py"), *workloads]
    return subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)


def test_guard_page_catches_a_one_byte_overrun():
    assert -run_guarded("overrun").returncode in (signal.SIGSEGV, signal.SIGBUS)


def test_every_kernel_stays_inside_its_arrays():
    result = run_guarded("methods", "auto", "formats", "depth", "tracking")
    assert result.returncode == 0, result.stderr
    source_text = "".join(
        path.read_text("utf-8") for path in Path(fg.__file__).parent.rglob("*.py")
    )
    kernel_names = set(re.findall(r"^@(?:parallel_)?kernel\ndef (\w+)", source_text, re.MULTILINE))
    assert kernel_names and kernel_names <= set(result.stdout.split())

import gc
import signal
from pathlib import Path

import pytest

DATA_DIRECTORY = Path(__file__).parents[2] / "shared" / "data"


def pytest_configure():
    # A shell starts background jobs with SIGINT ignored, and the subprocesses that tests interrupt
    # would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Numba allocates millions of objects, which the default GC threshold would scan repeatedly.
    gc.set_threshold(50_000)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """Schedule by file, with all GPU tests on one worker so that their kernels compile once."""
    from xdist.scheduler import LoadFileScheduling

    class GpuGroupScheduling(LoadFileScheduling):
        def _split_scope(self, nodeid):
            return (
                "gpu" if nodeid.startswith("tests/backend/cuda/") else super()._split_scope(nodeid)
            )

    if config.getvalue("dist") != "loadfile":
        return None
    # Sorting files by test count would run the slowest ones last and leave a core idle.
    config.option.loadscopereorder = False
    return GpuGroupScheduling(config, log)


@pytest.fixture(scope="session")
def data_directory():
    """The directory of real recordings, which is not part of the repository."""
    if not DATA_DIRECTORY.is_dir():
        pytest.skip("needs the real recordings in ../shared/data")
    return DATA_DIRECTORY


@pytest.fixture
def temporary_cwd(tmp_path, monkeypatch):
    """Run the test in an empty working directory."""
    monkeypatch.chdir(tmp_path)

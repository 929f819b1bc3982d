"""With REAL_GPU=1 these tests need a GPU. Otherwise they always use a fake driver."""

import os
from collections import defaultdict

import pytest

USE_REAL_GPU = bool(os.environ.get("REAL_GPU"))

try:
    from figureground._backend.cuda import backend, driver, launcher
except ImportError:
    if USE_REAL_GPU:
        raise
    collect_ignore_glob = ["test_*.py"]


class GpuEnvironment:
    """Installs the fake driver and a kernel emulator, unless the tests run on a real GPU."""

    def __init__(self):
        self.is_real, self.built_kernels = USE_REAL_GPU, []
        self._kernel_caches = defaultdict(dict)
        if not self.is_real:
            from backend.cuda.fake_driver import FakeDriver

            # It is never uninstalled, because a subtractor may be finalized at any later time.
            self.driver = driver.api = FakeDriver()

    def select_emulator(self, class_name, monkeypatch):
        """Build kernels with the class `class_name` of `kernel_emulators` in this test."""
        if not self.is_real:
            from backend.cuda import kernel_emulators

            def build_kernel(function, example_arguments, capability):
                emulator_class = getattr(kernel_emulators, class_name)
                self.built_kernels.append(emulator_class(function, example_arguments, capability))
                return self.built_kernels[-1]

            monkeypatch.setattr(launcher, "build_cubin", build_kernel)
            monkeypatch.setattr(backend, "_kernel_cache", self._kernel_caches[class_name])
            self.driver.calls.clear()
        return self

    def count_calls(self, *function_names):
        return sum(call[0] in function_names for call in self.driver.calls)


@pytest.fixture(scope="session")
def gpu_environment():
    return GpuEnvironment()


@pytest.fixture
def compiled_gpu(gpu_environment, monkeypatch):
    """Kernels are compiled to PTX. The test fails if one uses float64 or local memory."""
    first_index = len(gpu_environment.built_kernels)
    yield gpu_environment.select_emulator("CompiledKernel", monkeypatch)
    for kernel in gpu_environment.built_kernels[first_index:]:
        assert not [line for line in kernel.ptx.splitlines() if ".f64" in line]
        assert ".local" not in kernel.ptx, "a value is in local memory instead of a register"


@pytest.fixture
def simulated_gpu(gpu_environment, monkeypatch):
    """Kernels run as Python in Numba's CUDA simulator."""
    if USE_REAL_GPU:
        pytest.skip("needs the CUDA simulator")
    return gpu_environment.select_emulator("SimulatedKernel", monkeypatch)


@pytest.fixture
def traced_gpu(compiled_gpu):
    """As `compiled_gpu`, for tests that inspect the recorded driver calls."""
    if USE_REAL_GPU:
        pytest.skip("needs the fake driver")
    return compiled_gpu

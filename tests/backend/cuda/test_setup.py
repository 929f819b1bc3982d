"""Selection of the CUDA backend, and compilation of its kernels."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from helpers.model_state import get_state

import figureground as fg
from figureground._backend.cuda import kernels
from figureground._jit import cuda_target

NO_GPU_SCRIPT = """
import sys
import numpy as np
import figureground as fg

def print_error(action):
    try:
        action()
    except fg.Error as error:
        print(type(error).__name__, error)

subtractor = fg.Subtractor.load(sys.argv[1], device="cpu")
subtractor.apply(np.zeros((8, 8, 3), np.uint8))
print([name for name in sys.modules if name.startswith(("numba.cuda", "numba_cuda", "cuda"))])
sys.modules["numba_cuda"] = None
print_error(lambda: fg.Subtractor(device="cuda"))
del sys.modules["numba_cuda"]
print_error(lambda: fg.Subtractor(device="cuda"))
print_error(lambda: fg.Subtractor.load(sys.argv[1]))
print_error(lambda: subtractor.configure(device="cuda"))
print(subtractor.settings.device)
"""


def test_cuda_without_gpu_is_an_error_and_cpu_imports_no_cuda_module(tmp_path):
    state = get_state(fg.Subtractor("lee"))
    header = json.loads(str(state["header"]))
    header["settings"]["device"] = "cuda"
    np.savez(tmp_path / "model.npz", **state | {"header": np.array(json.dumps(header))})
    imported, missing_extra_error, *missing_gpu_errors, device = subprocess.check_output(
        [sys.executable, "-c", NO_GPU_SCRIPT, tmp_path / "model.npz"],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        text=True,
    ).splitlines()
    assert (imported, device) == ("[]", "cpu")
    assert (
        missing_extra_error.startswith("MissingExtraError")
        and 'pip install ".[cuda]"' in missing_extra_error
    )
    assert len(missing_gpu_errors) == 3
    for line in missing_gpu_errors:
        assert line.startswith("DeviceError") and 'device="cuda" needs an NVIDIA GPU' in line
    assert (
        'model.npz was saved from a GPU, and loads with device="cpu" too' in missing_gpu_errors[1]
    )


def test_float64_check_detects_float64(gpu_environment):
    from backend.cuda.kernel_emulators import CompiledKernel

    def divide_by_three(values):
        values[0] = values[0] * (1 / 3)

    assert ".f64" in CompiledKernel(divide_by_three, (np.zeros(1, np.float32),), (9, 0)).ptx


def test_cubin_is_cached_on_disk_per_compute_capability(monkeypatch, tmp_path):
    assembled_capabilities = []

    def assemble_ptx(ptx, capability):
        assembled_capabilities.append(capability)
        return b"\x7fELF\n" + bytes(capability)

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cuda_target, "compile_to_ptx", lambda *_: "")
    monkeypatch.setattr(cuda_target, "assemble_ptx", assemble_ptx)
    example = (np.zeros((1, 1), np.uint8),) * 2
    for capability in (9, 0), (8, 6), (9, 0):
        cubin = cuda_target.build_cubin(kernels.copy_image, example, capability)
        assert cubin == b"\x7fELF\n" + bytes(capability)
    assert assembled_capabilities == [(9, 0), (8, 6)]


def test_missing_toolkit_error_gives_install_command(monkeypatch):
    def compile_to_ptx(*_):
        raise cuda_target.DynamicLibNotFoundError("no libnvrtc")

    monkeypatch.setattr(cuda_target, "compile_to_ptx", compile_to_ptx)
    with pytest.raises(fg.Error, match=r'no libnvrtc.*pip install "\.\[cuda\]"'):
        cuda_target.build_cubin(kernels.copy_image, (), (9, 0))

"""Every pass declares the buffers that it accesses.

The CUDA backend transfers only declared buffers, so a missing declaration would give it stale
data. These tests detect one on the CPU, by running each pass a second time on poisoned buffers.
"""

from functools import partialmethod

import numpy as np
import pytest
from backend.method_helpers import (
    list_kernel_passes,
    render_ghost_clip,
    run_auto_on_large_frames,
    select_inputs,
)

import figureground as fg
from figureground._backend.cpu import CpuBackend
from figureground._backend.kernel_input import EMPTY_MASK, KernelInput
from figureground._backend.kernel_pass import PassInvocation
from figureground._methods import METHODS
from figureground._methods.gmm.harville import stages

POISON_BYTE = 0x55


class DeclarationError(AssertionError):
    """A pass accessed a buffer that it does not declare."""


def verify_declarations(invocation, run_pass, reads, writes):
    """Call `run_pass` twice, and leave the buffers as one call would."""
    arrays = {"mask": invocation.mask, **invocation.buffers._asdict()}
    views = {name: array.view(np.uint8) for name, array in arrays.items() if array.nbytes}
    initial = {name: view.copy() for name, view in views.items()}

    for name in views.keys() - {"mask", *reads}:
        views[name].fill(POISON_BYTE)
    run_pass()
    poisoned_result = {name: view.copy() for name, view in views.items()}
    for name, view in views.items():
        view[:] = initial[name]
    run_pass()

    for name, result in views.items():
        is_unchanged = result == initial[name]
        if name not in ("mask", *writes) and not is_unchanged.all():
            raise DeclarationError(f"{invocation.kernel_pass} writes {name}")
        is_skipped = is_unchanged & (poisoned_result[name] == POISON_BYTE)
        if not ((poisoned_result[name] == result) | is_skipped).all():
            raise DeclarationError(f"{invocation.kernel_pass} reads more to compute {name}")


@pytest.fixture
def enable_verification(monkeypatch):
    """A function that makes the CPU backend verify each pass, and returns the verified passes."""
    verified_passes = set()

    def enable(omitted_read=None, omitted_write=None):
        def run_verified_pass(backend, run_pass, invocation, **options):
            kernel_pass = invocation.kernel_pass
            verify_declarations(
                invocation,
                lambda: run_pass(backend, invocation, **options),
                reads={*kernel_pass.reads} - {omitted_read},
                writes={*kernel_pass.writes} - {omitted_write},
            )
            verified_passes.add(kernel_pass)

        for name in "run_pass", "run_grid":
            verified = partialmethod(run_verified_pass, getattr(CpuBackend, name))
            monkeypatch.setattr(CpuBackend, name, verified)
        return verified_passes

    return enable


def run_all_passes(method):
    subtractor = fg.Subtractor(method, fps=5)
    for index, frame in enumerate(select_inputs(method, render_ghost_clip())):
        subtractor.apply(*frame, absorb=np.tri(50, 75) if index == 60 else None)
        # The light changes in frame 55.
        if index in (40, 54, 55):
            subtractor.score(frame[0] // 2, frame[1])
            subtractor.components()
    if method == "harville":
        subtractor.configure(rank_by="weight")


def test_every_pass_declares_its_reads_and_writes(enable_verification):
    verified_passes = enable_verification()
    for method in METHODS:
        run_all_passes(method)
    run_auto_on_large_frames()
    assert verified_passes == list_kernel_passes()


@pytest.mark.parametrize("name", stages.PERIODIC_UPDATE_PASS.writes)
@pytest.mark.parametrize("omission", ["omitted_read", "omitted_write"])
def test_missing_declaration_is_detected(enable_verification, omission, name):
    enable_verification(**{omission: name})
    with pytest.raises(DeclarationError):
        run_all_passes("harville-fast")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kernel_pass": stages.SORT_PASS._replace(reads=("wieghts",))}, "wieghts.*not in buffers"),
        ({"params": ((np.zeros(3),),)}, "pass arrays in buffers"),
        ({"kernel_pass": stages.FULL_UPDATE_PASS}, "mask must be given"),
        ({"mask": np.zeros((2, 2), np.uint8)}, "mask must be given"),
        (
            {"kernel_pass": stages.SORT_PASS._replace(classify=stages.FULL_UPDATE_PASS.classify)},
            "cannot have a process stage",
        ),
    ],
)
def test_invalid_invocation_is_rejected_before_compiling(changes, message):
    subtractor = fg.Subtractor("harville")
    subtractor.apply(np.zeros((2, 2), np.uint8))
    model = subtractor._model
    invocation = PassInvocation(
        stages.SORT_PASS,
        model.buffers,
        (),
        KernelInput.from_images(),
        model.tile_layout,
        EMPTY_MASK,
    )
    with pytest.raises(TypeError, match=message):
        CpuBackend().run_pass(invocation._replace(**changes), host_buffers=(), max_threads=1)

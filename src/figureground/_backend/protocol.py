"""The interface that the CPU and CUDA backends implement, and the choice between them."""

from collections.abc import Collection
from typing import Protocol, Self

from figureground._backend.cpu import CpuBackend
from figureground._backend.grid_pass import GridInvocation
from figureground._backend.kernel_pass import PassInvocation
from figureground.errors import require_extra
from figureground.frame import Image


class Backend(Protocol):
    """Runs the kernel passes of one model on one device.

    Buffers are NumPy arrays. A backend with its own memory keeps a device copy of each one, and
    synchronizes the two in one of two ways:

    - A *host buffer* is copied to the device before each pass that declares it in `reads`, and
      back after each pass that declares it in `writes`. The host can access it at any time.
    - Any other buffer is *device-resident*: only `copy_to_host` and `copy_to_device` transfer it.

    `with backend:` delimits the work on one frame, and may be nested. Input images are uploaded
    once in such a scope, so they must not change inside it.
    """

    def __enter__(self) -> Self: ...

    def __exit__(self, *exception_info: object) -> None: ...

    def run_pass(
        self, invocation: PassInvocation, *, host_buffers: Collection[str], max_threads: int
    ) -> None:
        """Run a pass over one frame, compiling its kernel on first use.

        Parameters
        ----------
        invocation
            The pass and its arguments.
        host_buffers
            The names of the host buffers in `invocation.buffers`.
        max_threads
            The maximum number of CPU threads.
        """

    def run_grid(
        self, invocation: GridInvocation, *, host_buffers: Collection[str], max_threads: int
    ) -> None:
        """Run the steps of a grid pass in order. The parameters are those of `run_pass`."""

    def copy_to_host(self, *buffers: Image) -> None:
        """Update device-resident `buffers` from their device copies."""

    def copy_to_device(self, *buffers: Image) -> None:
        """Update the device copies of device-resident `buffers`."""

    def wrap_array(self, value: object, name: str) -> object:
        """Wrap `value` as a `DeviceArray` if it is in device memory; otherwise return it as is.

        `name` identifies the argument in error messages.
        """

    def allocate_mask(self, size: tuple[int, int]) -> object:
        """Allocate a uint8 array from the library of the first array wrapped in this scope.

        The result is a NumPy array if no array was wrapped.
        """


def create_backend(device: str) -> Backend:
    """Return a new backend for `device`, which is "cpu" or "cuda".

    "cuda" selects the GPU that is current on this thread, or else GPU 0.
    """
    if device == "cpu":
        return CpuBackend()
    with require_extra("cuda", 'device="cuda"'):
        # Without this package, `numba.cuda` is the older target that is bundled with Numba.
        import numba_cuda  # noqa: F401

        from figureground._backend.cuda.backend import CudaBackend
    return CudaBackend()

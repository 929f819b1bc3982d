"""The CUDA backend, which runs the same stages as the CPU with one thread per pixel.

numba-cuda compiles the kernels, and NVIDIA's driver bindings launch them. `arrays` is the only
module here that can be imported without the `cuda` extra.
"""

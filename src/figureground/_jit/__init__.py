"""Just-in-time compilation: the kernel compiler and cache, the thread pool and the SIMD layer."""

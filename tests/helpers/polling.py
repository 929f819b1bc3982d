"""Polling for a condition that another thread or process will make true."""

import time

# Long enough to compile kernels on a busy machine. Only a failing test waits this long.
TIMEOUT_SECONDS = 240


def wait_until(condition, process=None):
    """Return the first truthy result of `condition()`. Fail if `process` exits before that."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition is false after {TIMEOUT_SECONDS} s"
        assert process is None or process.poll() is None, process.communicate()
        time.sleep(0.01)
    return result

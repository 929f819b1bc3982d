"""The Ray executor, which leaves scheduling and retries to a Ray cluster."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any
from unittest.mock import patch

from figureground._jit.thread_pool import get_cpu_count
from figureground.errors import FileError, require_extra
from figureground.runs.batch.tasks import MAX_RETRIES, Task, TaskResult, make_crash_result, run_task
from figureground.sources import redact_text

with require_extra("ray", "a batch on Ray"):
    import ray
    from ray._private import node, ray_constants, services
    from ray.exceptions import RayError, RayTaskError, WorkerCrashedError

LOOPBACK_ADDRESS = "127.0.0.1"
# Tasks carry only paths and options, and by default Ray reserves a third of the memory.
_MIN_OBJECT_STORE_BYTES = 80 * 2**20
# Explicit counts turn off accelerator detection, which queries the cloud metadata server for TPUs.
LOCAL_NODE_OPTIONS: dict[str, Any] = {
    "include_dashboard": False,
    "num_gpus": 0,
    "resources": {"TPU": 0},
    "object_store_memory": _MIN_OBJECT_STORE_BYTES,
}


def run_on_ray(
    tasks: Iterator[Task], address: str | None, max_concurrency: int | None
) -> Generator[TaskResult, None, None]:
    """Yield results in order of completion. Closing the generator cancels the submitted tasks."""
    input_paths: dict[Any, str] = {}  # By the object reference of each submitted task.
    with _ensure_connection(address):
        remote_function = ray.remote(num_cpus=1, max_retries=MAX_RETRIES)(run_task)
        try:
            while True:
                # The default keeps every core busy, and leaves a backlog that triggers autoscaling.
                limit = max_concurrency or 2 * int(ray.cluster_resources().get("CPU", 0)) + 2
                for task in islice(tasks, max(0, limit - len(input_paths))):
                    input_paths[remote_function.remote(task, 1)] = task.input_path
                if not input_paths:
                    return
                ray.wait(list(input_paths), timeout=1)
                ready, _ = ray.wait(list(input_paths), num_returns=len(input_paths), timeout=0)
                for reference in ready:
                    yield _fetch_result(reference, input_paths.pop(reference))
        finally:
            for reference in input_paths:
                ray.cancel(reference, force=True)


@contextmanager
def disable_network_probes() -> Iterator[None]:
    """Bind the Ray nodes that start in this block to loopback, and stop their outbound requests.

    Ray has no public option for either probe. If a later version renames a patched attribute,
    `patch.object` raises, so start-up fails and nothing is sent.
    """
    environment = {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        # Ray replaces even an explicit 127.0.0.1 by the address that routes to a public DNS server.
        patch.dict(os.environ, environment),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # With the dashboard and usage statistics off, this still queries cloud metadata servers.
        patch.object(node.Node, "start_api_server"),
    ):
        yield


@contextmanager
def _ensure_connection(address: str | None) -> Iterator[None]:
    """Use the caller's connection, else `address`, else Ray's default, else a new local cluster."""
    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            sigterm_handler = signal.getsignal(signal.SIGTERM)
            address = address or services.get_ray_address_from_environment(None, None)
            _connect_to_cluster(address or "local")
            # `ray.init` replaces the program's SIGTERM handler.
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, sigterm_handler)
        yield


def _connect_to_cluster(address: str) -> None:
    node_options: dict[str, Any] = {}
    if address == "local":
        node_options = LOCAL_NODE_OPTIONS | {
            "_node_ip_address": LOOPBACK_ADDRESS,
            "num_cpus": get_cpu_count(),
        }
    host, _, port = address.rpartition(":")
    try:
        if host and "://" not in host:
            # Fail early: Ray retries an unreachable address for more than ten minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        with disable_network_probes():
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **node_options)
    except (OSError, ValueError, OverflowError, RuntimeError, ImportError, RayError) as error:
        raise FileError(redact_text(f"cannot use the Ray cluster at {address}: {error}")) from error


def _fetch_result(reference: Any, input_path: str) -> TaskResult:
    try:
        result: TaskResult = ray.get(reference)
    except WorkerCrashedError:
        return make_crash_result(input_path, "see Ray's logs for the cause")
    except RayError as error:
        cause = error.cause if isinstance(error, RayTaskError) else error
        message = f"Ray could not run the task: {' '.join(str(cause).split())}"
        return TaskResult(input_path, error_message=message)
    return result

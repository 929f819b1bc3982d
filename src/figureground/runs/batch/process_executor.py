"""The local executor: worker subprocesses that each run one task at a time.

Tasks and results are pickled over a worker's stdin and stdout. No process pool fits. Those built on
`multiprocessing` import the user's script again in each worker, and `ProcessPoolExecutor` fails
every task when one worker dies. `loky` starts workers in the driver's session, so an early Ctrl-C
prints their tracebacks; it also imports from the current directory, and cannot kill a worker
without `psutil` or `pgrep`.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from queue import SimpleQueue
from typing import NoReturn

from figureground._jit.thread_pool import get_cpu_count
from figureground.runs.batch.tasks import MAX_RETRIES, Task, TaskResult, make_crash_result, run_task


def run_on_processes(tasks: Iterator[Task], worker_count: int) -> Generator[TaskResult, None, None]:
    """Yield results in order of completion. Closing the generator kills the workers."""
    workers = [_WorkerProcess(index, worker_count) for index in range(worker_count)]
    busy_workers: dict[Future[TaskResult], _WorkerProcess] = {}

    def submit_next_task(worker: _WorkerProcess) -> None:
        if (task := next(tasks, None)) is not None:
            busy_workers[io_threads.submit(worker.execute_task, task)] = worker

    with ThreadPoolExecutor(worker_count, "figureground-batch") as io_threads:
        try:
            for worker in workers:
                submit_next_task(worker)
            while busy_workers:
                for future in wait(busy_workers, return_when=FIRST_COMPLETED).done:
                    submit_next_task(busy_workers.pop(future))
                    yield future.result()
        finally:
            for worker in workers:
                worker.kill_process()
            io_threads.shutdown()
            for worker in workers:
                worker.reap_process()


class _WorkerProcess:
    """The driver's handle to one worker, which starts on demand and restarts after a crash."""

    def __init__(self, index: int, worker_count: int) -> None:
        self._index, self._worker_count = index, worker_count
        self._process: subprocess.Popen[bytes] | None = None
        self._is_killed = False
        self._start_lock = threading.Lock()

    def execute_task(self, task: Task) -> TaskResult:
        """Send `task` and block until its result arrives, retrying if the process dies."""
        exit_code = 0
        for _ in range(1 + MAX_RETRIES):
            with self._start_lock:
                if self._is_killed:
                    break
                process = self._process = self._process or self._start_process()
            assert process.stdin and process.stdout
            try:
                pickle.dump(task, process.stdin)
                process.stdin.flush()
                result: TaskResult = pickle.load(process.stdout)
                return result
            except (OSError, EOFError, pickle.UnpicklingError):
                exit_code = self.reap_process()
        signal_name = signal.strsignal(-exit_code) if exit_code < 0 else None
        return make_crash_result(task.input_path, signal_name or f"exit code {exit_code}")

    def kill_process(self) -> None:
        """Kill the process, and prevent any restart."""
        with self._start_lock:
            self._is_killed = True
            if process := self._process:
                process.kill()

    def reap_process(self) -> int:
        """Close the pipes, wait for the process to exit, and return its exit code."""
        process, self._process = self._process, None
        if process is None:
            return 0
        with suppress(OSError), process:
            pass
        return process.wait()

    def _start_process(self) -> subprocess.Popen[bytes]:
        thread_count = max(1, get_cpu_count() // self._worker_count)
        program = f"from {__name__} import serve_tasks; serve_tasks({thread_count})"
        variables = {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": str(thread_count)}
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | variables,
            # Ctrl-C must reach only the driver, which would otherwise count it as a worker crash.
            start_new_session=True,
        )
        if hasattr(os, "sched_setaffinity"):
            # Decoders, encoders and the stereo matcher start one thread per core that they may use.
            cores = sorted(os.sched_getaffinity(0))
            if self._worker_count <= len(cores):
                with suppress(OSError):
                    os.sched_setaffinity(process.pid, cores[self._index :: self._worker_count])
        return process


def serve_tasks(thread_count: int) -> NoReturn:
    """The worker's entry point: read tasks from stdin, and write their results to stdout."""
    # Keep the pipe private and redirect stdout to stderr, so that prints cannot corrupt a result.
    result_pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    task_queue: SimpleQueue[Task] = SimpleQueue()
    threading.Thread(target=_receive_tasks, args=[task_queue], daemon=True).start()
    while True:
        pickle.dump(run_task(task_queue.get(), thread_count), result_pipe)
        result_pipe.flush()


def _receive_tasks(task_queue: SimpleQueue[Task]) -> NoReturn:
    """Exit at EOF, even during a task. However the driver ends, it leaves no orphaned worker."""
    try:
        while True:
            task_queue.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(1)

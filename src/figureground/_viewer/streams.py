"""WebSocket streams, which send the latest pane image or status to any number of clients.

A client requests one message at a time and receives the latest one, so nothing queues behind a slow
client. A pane is rendered on demand, once for all clients, and at a limited rate, so that rendering
does not slow down the pipeline.
"""

import asyncio
import math
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import aclosing, contextmanager, suppress
from functools import partial
from time import monotonic
from typing import NamedTuple

import anyio
from fastapi import WebSocket, WebSocketDisconnect

from figureground._viewer.panes import MAX_SIDE_LENGTHS, PANES, render_pane
from figureground._viewer.player import Player
from figureground._viewer.session import FrameNotifier, Session

POLL_INTERVAL_SECONDS = 0.1


class RateLimit(NamedTuple):
    """A pane's maximum frame rate, and the fraction of wall-clock time that rendering may take."""

    max_fps: float
    max_duty_cycle: float
    max_duty_cycle_when_behind: float


# Keyed by size name and by `Pane.reads_model`, since reading the model blocks the pipeline.
RATE_LIMITS = {
    ("large", False): RateLimit(60, 1, 0.15),
    ("large", True): RateLimit(30, 0.25, 0.05),
    ("small", False): RateLimit(8, 0.05, 0.005),
    ("small", True): RateLimit(8, 0.04, 0.01),
}


class PaneStream:
    """The images of one pane at one size, shared by all clients."""

    def __init__(
        self,
        render: Callable[[], bytes],
        executor: Executor,
        rate_limit: RateLimit,
        notifier: FrameNotifier,
        player: Player,
    ) -> None:
        self._render, self._executor, self._rate_limit = render, executor, rate_limit
        self._notifier, self._player = notifier, player
        self._message, self._message_version = b"", 0
        self._render_start_time = -math.inf
        # The minimum of the last two is used, so that one JIT compilation is ignored.
        self._render_durations = deque([0.0], maxlen=2)
        self._lock = anyio.Lock()

    async def iter_messages(self) -> AsyncGenerator[bytes]:
        """Yield the latest message each time, and never the same one twice."""
        sent_version = 0
        while True:
            await self._notifier.wait_for_update(sent_version)
            async with self._lock:
                is_sent = self._message_version <= sent_version
                is_stale = self._message_version < self._notifier.version
                # Only during playback is a stale image better than waiting for the rate limit.
                should_render = self._player.state != "playing" or self._compute_delay() <= 0
                if is_sent or (is_stale and should_render):
                    while (delay := self._compute_delay()) > 0:
                        await anyio.sleep(min(delay, POLL_INTERVAL_SECONDS))
                    # A client that disconnects must not cancel a render that others wait for.
                    with anyio.CancelScope(shield=True):
                        await asyncio.wrap_future(self._executor.submit(self._update_message))
                message, sent_version = self._message, self._message_version
            yield message

    def _compute_delay(self) -> float:
        """Return the seconds until the rate limit allows the next render."""
        limit, player = self._rate_limit, self._player
        duty_cycle = limit.max_duty_cycle_when_behind if player.is_behind else limit.max_duty_cycle
        period = min(self._render_durations) / duty_cycle if player.state == "playing" else 0
        return self._render_start_time + max(period, 1 / limit.max_fps) - monotonic()

    def _update_message(self) -> None:
        self._render_start_time, version = monotonic(), self._notifier.version
        self._message, self._message_version = self._render(), version
        self._render_durations.append(monotonic() - self._render_start_time)


type PaneStreams = dict[tuple[str, str], PaneStream]


@contextmanager
def open_pane_streams(session: Session, player: Player) -> Iterator[PaneStreams]:
    """Yield a stream for each pane name and size name.

    The panes that read the model are slow, so they render on a separate thread.
    """
    with (
        ThreadPoolExecutor(1, "figureground-render") as frame_executor,
        ThreadPoolExecutor(1, "figureground-render-model") as model_executor,
    ):
        yield {
            (pane_name, size_name): PaneStream(
                partial(render_pane, session, pane, max_side_length),
                model_executor if pane.reads_model else frame_executor,
                RATE_LIMITS[size_name, pane.reads_model],
                session.notifier,
                player,
            )
            for pane_name, pane in PANES.items()
            for size_name, max_side_length in MAX_SIDE_LENGTHS.items()
        }


async def poll_changes(get_message: Callable[[], bytes]) -> AsyncGenerator[bytes]:
    """Yield the result of `get_message` whenever it changes.

    It is polled, not notified, because the status also changes when no frame arrives.
    """
    previous = None
    while True:
        if (message := get_message()) != previous:
            previous = message
            yield message
        await anyio.sleep(POLL_INTERVAL_SECONDS)


async def serve_messages(websocket: WebSocket, messages: AsyncGenerator[bytes]) -> None:
    """Send one of `messages` for each request, until the client disconnects."""
    pending_requests = anyio.Semaphore(0)

    async def send_messages() -> None:
        with suppress(WebSocketDisconnect, RuntimeError):
            async with aclosing(messages):
                while True:
                    await pending_requests.acquire()
                    await websocket.send_bytes(await anext(messages))

    await websocket.accept()
    async with anyio.create_task_group() as task_group:
        task_group.start_soon(send_messages)
        while (await websocket.receive())["type"] != "websocket.disconnect":
            if not pending_requests.value:
                pending_requests.release()
        task_group.cancel_scope.cancel()

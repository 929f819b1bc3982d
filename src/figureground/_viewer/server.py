"""Start the session, the player and the web server, and shut them down in the right order."""

import errno
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

import uvicorn
from fastapi import FastAPI

from figureground._viewer.app import create_app
from figureground._viewer.player import Player
from figureground._viewer.session import ConfigFile, Session
from figureground._viewer.streams import open_pane_streams
from figureground.errors import FileError
from figureground.runs import RunOptions
from figureground.runs.runner import list_input_paths

HOST = "127.0.0.1"


class Viewer:
    """A context manager that serves the page at `url`.

    If the source fails during playback, the error is logged and the page stays available.

    Parameters
    ----------
    options
        As for a run. Outputs are not written, but are kept in the saved config.
    port
        The TCP port, or 0 for any free one.
    save
        The path of the saved config. The default is an unused name in the working directory.
    force
        Allow `save` to overwrite an existing file.
    """

    url: str

    def __init__(
        self,
        options: RunOptions,
        *,
        port: int = 0,
        save: Path | None = None,
        force: bool = False,
    ) -> None:
        self.session = Session(options)
        self.player = Player(self.session)
        self.config_file = ConfigFile(save, self.session.options, force=force)
        self._port = port

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            listener = stack.enter_context(_create_listener(self._port))
            self.url = "http://{}:{}/".format(*listener.getsockname())
            # The player must stop before the server, to unblock requests that wait for it.
            server_stack = stack.enter_context(ExitStack())
            source = stack.enter_context(self.player).source
            self.config_file.validate_path(list_input_paths(self.session.options, source))
            pane_streams = server_stack.enter_context(open_pane_streams(self.session, self.player))
            app = create_app(self.session, self.player, pane_streams, self.config_file)
            server_stack.enter_context(_run_server(app, listener))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()


def _create_listener(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else "cannot be bound by this user"
        raise FileError(
            f"port {port} {cause}; choose another with --port, or --port 0 for any free one"
        ) from error


@contextmanager
def _run_server(app: FastAPI, listener: socket.socket) -> Iterator[None]:
    config = uvicorn.Config(
        app,
        ws="websockets-sansio",
        # Images are already compressed, and clients send only short requests for the next one.
        ws_per_message_deflate=False,
        ws_max_size=1024,
        lifespan="off",
        log_config=None,
        timeout_graceful_shutdown=1,
    )
    config.load()
    server = uvicorn.Server(config)
    thread = threading.Thread(
        target=server.run, args=([listener],), name="figureground-serve", daemon=True
    )
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()

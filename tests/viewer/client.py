"""Start a viewer, and call its HTTP and WebSocket API as the page does."""

import io
import json
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
from helpers.polling import TIMEOUT_SECONDS, wait_until
from PIL import Image
from websockets.sync.client import connect

from figureground._viewer import Viewer
from figureground.runs import RunOptions


class ViewerClient:
    def __init__(self, viewer):
        self.viewer, self.session, self.player = viewer, viewer.session, viewer.player
        self.host = urlsplit(viewer.url).netloc
        self.origin = f"http://{self.host}"

    def send_request(self, method, path, body=None, **headers):
        """Return the response's status code, content and headers. A None header is omitted."""
        connection = HTTPConnection(self.host, timeout=TIMEOUT_SECONDS)
        headers = {"Origin": self.origin, "Content-Type": "application/json"} | headers
        headers = {name: value for name, value in headers.items() if value is not None}
        try:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, response.read(), response.headers
        finally:
            connection.close()

    def post(self, path, body=None, expected_status=200):
        status, content, _ = self.send_request("POST", f"/api/{path}", body)
        assert status == expected_status, content
        return json.loads(content)

    def set_control(self, name, value, expected_status=200):
        return self.post("control", {"name": name, "value": value}, expected_status)

    def get_setup(self):
        return json.loads(self.send_request("GET", "/api/setup")[1])

    def open_stream(self, path, **options):
        options = {"origin": self.origin, "proxy": None, "max_size": None} | options
        return connect(f"ws://{self.host}/stream/{path}", **options)

    def fetch_message(self, path):
        with self.open_stream(path) as websocket:
            websocket.send("next")
            return websocket.recv(TIMEOUT_SECONDS)

    def get_status(self):
        return json.loads(self.fetch_message("status"))

    def get_image(self, pane, size="large"):
        _, encoded_image = self.fetch_message(f"{pane}/{size}").split(b"\n", 1)
        return np.asarray(Image.open(io.BytesIO(encoded_image)))

    def step_to_frame(self, index):
        for _ in range(index - self.session.snapshot.frame.index):
            self.player.step()
        wait_until(lambda: self.session.snapshot.frame.index == index or self.player.error_message)
        assert self.player.error_message is None

    def play_to_end(self):
        self.post("speed", {"speed": None})
        self.post("player/play")
        wait_until(lambda: self.player.state in ("ended", "failed"))

    def replay_masks(self):
        """Restart the recording, and return the mask of every frame."""
        self.player.pause()
        self.player.restart()
        wait_until(lambda: self.player.state != "starting")
        self.player.pause()
        masks = []
        for index in range(self.player.source.frame_count):
            self.step_to_frame(index)
            masks.append(self.session.snapshot.mask)
        return np.array(masks)


@contextmanager
def start_viewer(input=None, *, save=None, **options):
    with Viewer(RunOptions.validate_options({"input": input, **options}), save=save) as viewer:
        yield ViewerClient(viewer)

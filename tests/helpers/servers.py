"""Mock cameras and HTTP servers on the loopback interface, as context managers."""

import shutil
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from functools import cache, partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import pytest

PASSWORD = "hunter2"
RTSP_SERVER_COMMAND = ["/usr/bin/python3", str(Path(__file__).parents[1] / "rtsp_server.py")]
MAX_STALL_SECONDS = 20


@cache
def _has_gstreamer():
    if not Path(RTSP_SERVER_COMMAND[0]).exists():
        return False
    return subprocess.run(RTSP_SERVER_COMMAND, capture_output=True).returncode == 0


@contextmanager
def serve_rtsp(port=0, size=(160, 120)):
    """Yield the port of an RTSP camera with the path /live, the user admin and `PASSWORD`."""
    if not _has_gstreamer():
        pytest.skip("needs GStreamer's RTSP server; .ci/run lists its Debian packages")
    command = [*RTSP_SERVER_COMMAND, *map(str, (port, *size)), "admin", PASSWORD]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield int(server.stdout.readline())
        finally:
            server.kill()


@contextmanager
def _serve_http(handler_class, certificate_path=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler_class) as server:
        if certificate_path:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate_path, certificate_path.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def write_self_signed_certificate(path):
    """Write a certificate for 127.0.0.1 to `path`, and its private key with the suffix .key."""
    if not shutil.which("openssl"):
        pytest.skip("needs the openssl command")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=camera"
    extensions = "-addext", "subjectAltName=IP:127.0.0.1"
    outputs = "-out", path, "-keyout", path.with_suffix(".key")
    subprocess.run([*command.split(), *extensions, *outputs], check=True, capture_output=True)
    return path


def serve_directory(directory, certificate_path=None):
    """Yield the ``host:port`` that serves `directory`, over HTTPS if there is a certificate."""

    class FileHandler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    return _serve_http(partial(FileHandler, directory=directory), certificate_path)


@contextmanager
def serve_mjpeg(*responses, period=1 / 30):
    """Yield the ``host:port`` of a Motion JPEG camera that uses one response per connection.

    A response is either an HTTP error status, or frames to send `period` seconds apart, after
    which the connection stalls.
    """
    pending_responses, shutdown_requested = list(responses), threading.Event()

    class MjpegHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            response = pending_responses.pop(0) if pending_responses else 503
            if isinstance(response, int):
                return self.send_error(response)
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with suppress(ConnectionError):
                for frame in response:
                    jpeg = cv2.imencode(".jpg", frame)[1].tobytes()
                    header = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
                    self.wfile.write(header % len(jpeg) + jpeg + b"\r\n")
                    shutdown_requested.wait(period)
            return shutdown_requested.wait(MAX_STALL_SECONDS)

        def log_message(self, *_):
            pass

    with _serve_http(MjpegHandler) as address:
        try:
            yield address
        finally:
            shutdown_requested.set()

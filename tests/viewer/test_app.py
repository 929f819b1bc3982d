"""The same-origin check. Every request goes to the test's server, with different headers."""

import socket

import pytest
from viewer.client import start_viewer
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect


@pytest.fixture(scope="module")
def client(clip):
    with start_viewer(clip) as client:
        yield client


def fetch_status_message(client, host, origin):
    with (
        socket.create_connection(client.host.split(":")) as server_socket,
        connect(f"ws://{host}/stream/status", sock=server_socket, origin=origin) as websocket,
    ):
        websocket.send("next")
        return websocket.recv()


def test_server_listens_on_loopback_only(client):
    # The address comes from the bound socket.
    assert client.viewer.url.startswith("http://127.0.0.1:")


@pytest.mark.parametrize(
    ("host", "origin"),
    [
        ("SERVER", "http://other.invalid"),
        ("SERVER", "http://127.0.0.1:1"),
        ("SERVER", "null"),
        ("other.invalid", "http://other.invalid"),
        ("localhost.other.invalid", "http://localhost.other.invalid"),
        ("other.invalid", None),
    ],
)
def test_cross_origin_request_is_rejected(client, host, origin):
    headers = {"Host": host.replace("SERVER", client.host), "Origin": origin}
    body = {"name": "cleanup", "value": False}
    assert client.send_request("GET", "/", **headers)[0] == 403
    assert client.send_request("GET", "/api/setup", **headers)[0] == 403
    assert client.send_request("POST", "/api/control", body, **headers)[0] == 403
    with pytest.raises(InvalidStatus, match="403"):
        fetch_status_message(client, *headers.values())
    assert client.session.subtractor.settings.cleanup


def test_origin_header_is_optional_only_for_get_requests(client):
    status, _, headers = client.send_request("GET", "/", Origin=None)
    assert status == 200 and headers["Cross-Origin-Resource-Policy"] == "same-origin"
    assert "default-src 'self'; frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert client.send_request("POST", "/api/save", Origin=None)[0] == 403
    with pytest.raises(InvalidStatus, match="403"):
        fetch_status_message(client, client.host, None)


def test_other_port_is_accepted_for_ssh_tunnels(client):
    host, origin = "localhost:9000", "http://localhost:9000"
    assert client.send_request("POST", "/api/player/pause", Host=host, Origin=origin)[0] == 200
    assert b'"state": "paused"' in fetch_status_message(client, host, origin)

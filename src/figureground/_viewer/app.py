"""The FastAPI application: HTTP and WebSocket routes, behind a same-origin check."""

import json
import mimetypes
import re
from pathlib import Path
from typing import Any, Literal

from fastapi import FastAPI, Request, Response, WebSocket
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from figureground._viewer.payloads import (
    SHAPE_KINDS,
    build_setup_payload,
    build_status_payload,
    list_controls,
)
from figureground._viewer.pixel_inspector import inspect_pixel
from figureground._viewer.player import Player
from figureground._viewer.session import ConfigFile, Session
from figureground._viewer.streams import PaneStreams, poll_changes, serve_messages
from figureground.errors import Error, SettingError
from figureground.sources import redact_text

STATIC_DIRECTORY = Path(__file__).with_name("page")

# Any port is allowed, since an SSH tunnel may use another one. Checking the name prevents DNS
# rebinding: a site that resolves to this machine still sends its own name in the Host header.
LOOPBACK_HOST_PATTERN = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")

SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
FORBIDDEN_MESSAGE = "The viewer accepts only same-origin requests to 127.0.0.1 or localhost."


class ControlRequest(BaseModel):
    name: str
    value: bool | str | None
    """A number is sent as the typed text, so that it is validated exactly as `--set` is."""


class ShapeRequest(BaseModel):
    kind: Literal["zones", "ignore", "lines"]
    name: str
    points: list[tuple[float, float]]


class PixelRequest(BaseModel):
    x: int
    y: int


class SpeedRequest(BaseModel):
    speed: float | None = Field(gt=0, allow_inf_nan=False)


def create_app(
    session: Session, player: Player, pane_streams: PaneStreams, config_file: ConfigFile
) -> FastAPI:
    # The generated API docs are disabled, because they load scripts from the internet.
    app = FastAPI(openapi_url=None)
    app.add_middleware(SameOriginMiddleware)

    @app.exception_handler(Error)
    def handle_library_error(_: Request, error: Exception) -> Response:
        return _make_json_response({"error": redact_text(str(error))}, 400)

    @app.exception_handler(RequestValidationError)
    def handle_invalid_request(_: Request, error: RequestValidationError) -> Response:
        messages = (f"{detail['loc'][-1]}: {detail['msg']}" for detail in error.errors())
        return _make_json_response({"error": "; ".join(messages)}, 400)

    @app.get("/api/setup")
    def get_setup() -> Response:
        return _make_json_response(build_setup_payload(session, player.source))

    @app.post("/api/control")
    def set_control(request: ControlRequest) -> Response:
        scopes = {control.name: control.scope for control in list_controls(session)}
        match scopes.get(request.name):
            case "method":
                session.change_method(str(request.value))
            case "setting":
                session.change_setting(request.name, request.value)
            case "monitor":
                session.change_monitor_options({request.name: request.value})
            case _:
                raise SettingError(f"there is no control {request.name!r}")
        return get_setup()

    @app.post("/api/shapes")
    def set_shapes(shapes: list[ShapeRequest]) -> Response:
        shapes_by_kind: dict[str, dict[str, object]] = {kind: {} for kind in SHAPE_KINDS}
        for shape in shapes:
            if shape.name in shapes_by_kind[shape.kind]:
                raise SettingError(f"the name {shape.name!r} is already in use")
            shapes_by_kind[shape.kind][shape.name] = shape.points
        session.change_monitor_options(shapes_by_kind)
        return get_setup()

    @app.post("/api/pixel")
    def get_pixel(request: PixelRequest) -> Response:
        return _make_json_response(inspect_pixel(session, request.x, request.y))

    @app.post("/api/player/{action}")
    def control_player(action: Literal["play", "pause", "step", "restart"]) -> None:
        getattr(player, action)()

    @app.post("/api/speed")
    def set_speed(request: SpeedRequest) -> None:
        player.speed = request.speed

    @app.post("/api/save")
    def save_config() -> Response:
        command = config_file.write(session.options)
        return _make_json_response({"path": str(config_file.path), "command": command})

    @app.websocket("/stream/status")
    async def stream_status(websocket: WebSocket) -> None:
        def encode_status() -> bytes:
            return json.dumps(build_status_payload(session, player, config_file)).encode()

        await serve_messages(websocket, poll_changes(encode_status))

    @app.websocket("/stream/{pane}/{size}")
    async def stream_pane(websocket: WebSocket, pane: str, size: str) -> None:
        if stream := pane_streams.get((pane, size)):
            await serve_messages(websocket, stream.iter_messages())
        else:
            await websocket.close()

    # The Windows registry may map .js to text/plain, which browsers refuse to execute.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/", StaticFiles(directory=STATIC_DIRECTORY, html=True))
    return app


def _make_json_response(content: Any, status_code: int = 200) -> Response:
    """Unlike `JSONResponse`, escape to ASCII, since a file name may not be valid Unicode."""
    return Response(json.dumps(content), status_code, media_type="application/json")


class SameOriginMiddleware:
    """Rejects HTTP and WebSocket requests from other sites that are open in the same browser."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SECURITY_HEADERS)
            await send(message)

        app = self._app
        if not _is_same_origin(scope):
            is_http = scope["type"] == "http"
            app = PlainTextResponse(FORBIDDEN_MESSAGE, 403) if is_http else WebSocketClose()
        await app(scope, receive, send_with_headers)


def _is_same_origin(scope: Scope) -> bool:
    headers = Headers(scope=scope)
    host, origin = headers.get("host", ""), headers.get("origin")
    if not LOOPBACK_HOST_PATTERN.fullmatch(host):
        return False
    # Browsers omit Origin only for GET and HEAD requests whose response no other site can read.
    if origin is None:
        return scope.get("method") in ("GET", "HEAD")
    return origin == f"http://{host}"

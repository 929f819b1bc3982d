"""A local web page to watch a source, tune its model, and save the options as a config."""

from figureground.errors import require_extra

with require_extra("view", "the viewer"):
    # Uvicorn imports this lazily, and would report a missing package too late.
    import websockets  # noqa: F401

    from figureground._viewer.server import Viewer

__all__ = ["Viewer"]

"""Background subtraction for fixed-camera video, using color and depth."""

import lazy_loader

# The exports are declared in `__init__.pyi` and imported on first use, so that `--help` does not
# import Numba.
_import_export, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version(__name__)
    return _import_export(name)

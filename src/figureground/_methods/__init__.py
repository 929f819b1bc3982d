"""The registry of background subtraction methods."""

from typing import Any

from figureground._methods.auto import Auto
from figureground._methods.base import Method
from figureground._methods.gmm.bouttefroy import Bouttefroy
from figureground._methods.gmm.harville import Harville, HarvilleFast
from figureground._methods.gmm.lee import Lee
from figureground._methods.gmm.stauffer_grimson import StaufferGrimson
from figureground.errors import SettingError

METHODS: dict[str, type[Method[Any]]] = {
    "auto": Auto,
    "harville": Harville,
    "harville-fast": HarvilleFast,
    "stauffer-grimson": StaufferGrimson,
    "lee": Lee,
    "bouttefroy": Bouttefroy,
}

DEFAULT_METHOD = "auto"


def find_method(name: object) -> type[Method[Any]]:
    """Return the method class that is registered as `name`, or raise `SettingError`."""
    if not isinstance(name, str) or name not in METHODS:
        raise SettingError(f"there is no method {name!r}; choose from {', '.join(METHODS)}")
    return METHODS[name]

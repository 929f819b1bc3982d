from . import errors, scenes, stereo
from ._methods.base import Components
from ._subtractor import Background, Subtractor
from .errors import Error
from .evaluation import evaluate
from .frame import Frame
from .runs import run
from .runs.batch import batch
from .sources import open
from .tracking import Tracker

__all__ = [
    "Background",
    "Components",
    "Error",
    "Frame",
    "Subtractor",
    "Tracker",
    "batch",
    "errors",
    "evaluate",
    "open",
    "run",
    "scenes",
    "stereo",
]

__version__: str

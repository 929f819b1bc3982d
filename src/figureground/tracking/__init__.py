"""Object tracking, line and zone counting, and event detection on foreground masks.

This package takes arrays and does no file I/O.
"""

from figureground.tracking.counting import Crossing, CrossingTotals
from figureground.tracking.events import Event
from figureground.tracking.monitor import Findings, Monitor
from figureground.tracking.region import Position3D
from figureground.tracking.track import TrackedObject
from figureground.tracking.tracker import Tracker
from figureground.tracking.zones import Zones

__all__ = [
    "Crossing",
    "CrossingTotals",
    "Event",
    "Findings",
    "Monitor",
    "Position3D",
    "TrackedObject",
    "Tracker",
    "Zones",
]

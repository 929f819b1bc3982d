"""Harville, Gordon and Woodfill, "Adaptive Video Background Modeling Using Color and Depth"."""

from figureground._methods.gmm.harville.method import Harville, HarvilleFast

__all__ = ["Harville", "HarvilleFast"]

"""The default method: a per-pixel Gaussian background model with a learned decision."""

from figureground._methods.auto.model import Auto

__all__ = ["Auto"]

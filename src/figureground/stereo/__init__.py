"""Stereo matching, calibration and rectification."""

from figureground.stereo.disparity_map import disparity

__all__ = ["disparity"]

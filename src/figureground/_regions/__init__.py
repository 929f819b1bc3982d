"""Bit-packed masks, connected-component labeling and morphology."""

from figureground._regions.morphology import clean_mask

__all__ = ["clean_mask"]

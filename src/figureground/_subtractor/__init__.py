"""`Subtractor`, the validation of its input, and its model file."""

from figureground._subtractor.subtractor import Background, Subtractor

__all__ = ["Background", "Subtractor"]

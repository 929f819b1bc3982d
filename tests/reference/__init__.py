"""Slow, direct implementations that the optimized code is tested against."""

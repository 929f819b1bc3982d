"""Execution of per-pixel code: tile layout, pixel loaders, kernel passes, and their backends."""

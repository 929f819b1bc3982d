"""Procedural fixed-camera video with exact labels, rendered on the CPU or with CUDA."""

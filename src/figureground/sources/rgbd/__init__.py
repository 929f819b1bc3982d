"""RGB-D and stereo recordings, with depth registered to color."""

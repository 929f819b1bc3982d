"""Video files, decoded with FFmpeg."""

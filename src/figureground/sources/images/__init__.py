"""Image files, image sequences and TIFF stacks."""

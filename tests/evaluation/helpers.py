"""Writers of small datasets in which a 4×4 square moves two pixels per frame."""

import numpy as np
import PIL.Image

from figureground.outputs import VideoWriter

FRAME_COUNT = 6
SHAPE = (16, 24)


def make_square_mask(index):
    mask = np.zeros(SHAPE, np.uint8)
    mask[4:8, 2 * index : 2 * index + 4] = 255
    return mask


def save_image(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(image).save(path)


def write_masks(directory, prefix, *, first=1, empty=False):
    for index in range(FRAME_COUNT):
        save_image(
            directory / f"{prefix}{first + index:06d}.png",
            make_square_mask(index) * np.uint8(not empty),
        )
    return directory


def write_sequence(directory, *, first=1, video=False):
    write_masks(directory / "groundtruth", "gt", first=first)
    if video:
        with VideoWriter(directory / "input.mp4", 30) as writer:
            for index in range(FRAME_COUNT):
                writer.write(make_square_mask(index))
    else:
        write_masks(directory / "input", "in", first=first)
    return directory

import pytest
from helpers import synthetic_media


@pytest.fixture(autouse=True)
def isolate_saved_config(temporary_cwd):
    """By default, the viewer saves its config in the working directory."""


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """40 frames of 64×48. From the sixth frame, a square moves along rows 16 to 32."""
    frames = synthetic_media.make_square_frames(40, width=64, height=48)
    return synthetic_media.write_images(tmp_path_factory.mktemp("viewer") / "clip", frames)

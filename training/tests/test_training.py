"""Training runs, resumes, and agrees with the product. `make test-training` runs these."""

import av
import numpy as np
import pytest
import torch
from PIL import Image

import figureground as fg
from figureground._methods.auto import model
from figureground._methods.auto.network import load_weights
from training.__main__ import parse_arguments, train_network
from training.batches import make_clip
from training.clips import FOREGROUND
from training.reference import REFERENCE_PATH, compute_reference

SHAPE = 12, 32, 48


def test_stored_reference_is_what_pytorch_computes():
    with np.load(REFERENCE_PATH) as stored:
        for name, array in compute_reference().items():
            np.testing.assert_allclose(stored[name], array, atol=2e-3, err_msg=name)


def test_clips_depend_only_on_their_seed():
    first, repeated, other = (make_clip(seed, SHAPE, "cpu") for seed in [(0, 1), (0, 1), (0, 2)])
    for field, repeated_field in zip(first, repeated, strict=True):
        np.testing.assert_array_equal(field, repeated_field)
    assert (first.video != other.video).any()


def test_generator_covers_its_modalities():
    clips = [make_clip((1, index), SHAPE, "cpu") for index in range(60)]
    modalities = {(clip.has_color[0], clip.has_depth[0]) for clip in clips}
    assert modalities == {(True, False), (True, True), (False, True)}
    assert all(np.isfinite(clip.depth).all() for clip in clips)
    assert 0.02 < np.mean([clip.labels == FOREGROUND for clip in clips]) < 0.4


@pytest.fixture
def recording(tmp_path):
    """A sequence in the layout of changedetection.net, with a bar that moves."""
    (directory := tmp_path / "bar" / "groundtruth").mkdir(parents=True)
    with av.open(str(directory.parent / "input.mp4"), "w") as container:
        stream = container.add_stream("libx264", rate=10)
        stream.codec_context.height, stream.codec_context.width = 64, 96
        for index in range(20):
            mask = np.zeros((64, 96), np.uint8)
            mask[:, 4 * index : 4 * index + 20] = FOREGROUND
            Image.fromarray(mask).save(directory / f"gt{index + 1:06}.png")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(mask // 2 + 60, format="gray")))
        container.mux(stream.encode())
    return directory.parent


def test_training_reduces_the_loss_resumes_and_exports_usable_weights(
    recording, tmp_path, capsys, monkeypatch
):
    def train(round_count):
        arguments = [tmp_path, "--rounds", round_count, "--shape", *SHAPE, "--clips", 8]
        arguments += ["--cycles", 6, "--batch", 8, "--capacity", 200, "--recordings", recording]
        train_network(parse_arguments("cpu", list(map(str, arguments))), "cpu")
        return capsys.readouterr().out.splitlines()

    losses = [float(line.split()[3].rstrip(",")) for line in train(4)]
    assert losses[-1] < losses[0]
    assert [line.split(":")[0] for line in train(5)] == ["round 5/5"]
    assert torch.load(tmp_path / "checkpoint.pt")["round_count"] == 5

    with np.load(tmp_path / "weights.npz") as file:
        weights = dict(file)
    assert {name: array.shape for name, array in weights.items()} == {
        name: array.shape for name, array in load_weights().items()
    }
    monkeypatch.setattr(model, "load_weights", lambda: weights)
    subtractor = fg.Subtractor()
    subtractor.apply(np.full((32, 48), 90, np.uint8))
    assert np.isfinite(subtractor.score()).all()

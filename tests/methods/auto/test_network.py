"""The kernels compute what training does, and the weights ship as small, plain arrays."""

from importlib.resources import files
from pathlib import Path

import numpy as np

import figureground as fg
from figureground._methods.auto import model, network


def test_kernels_match_pytorch_in_closed_loop(monkeypatch):
    """`python -m training.reference` writes the file."""
    with np.load(Path(__file__).with_name("pytorch_reference.npz")) as file:
        reference = dict(file)
    weights = {
        name.removeprefix("weights/"): array for name, array in reference.items() if "/" in name
    }
    monkeypatch.setattr(model, "load_weights", lambda: weights)
    subtractor, scores = fg.Subtractor(fps=1 / float(reference["interval"])), []
    for index, frame in enumerate(zip(reference["color"], reference["depth"], strict=True)):
        if index:
            scores.append(subtractor.score(*frame))
        subtractor.apply(*frame)
    assert 0.05 < np.mean(reference["probabilities"] > 0.5) < 0.95
    errors = np.abs(np.array(scores) - reference["probabilities"])
    assert errors.mean() < 0.002
    assert errors.max() < 0.03


def test_weights_are_finite_and_smaller_than_500_kb():
    assert len(files(network.__package__).joinpath("weights.npz").read_bytes()) < 500_000
    assert all(np.isfinite(array).all() for array in network.load_weights().values())

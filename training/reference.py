"""Write the file with which the tests compare the kernels against PyTorch.

Run `python -m training.reference` after changing a feature, an update rule or a type of layer.
"""

from pathlib import Path

import numpy as np
import torch

from figureground._methods.auto.records import Yuv
from training.background_model import BackgroundModel
from training.network import Architecture, Network, export_weights

REFERENCE_PATH = Path(__file__).parents[1] / "tests/methods/auto/pytorch_reference.npz"
INTERVAL = 0.2


def make_inputs():
    """Return BGR frames and depth with a moving object, a rising gain and holes."""
    rng, frame_count = np.random.default_rng(0), 6
    background = rng.integers(40, 180, (5, 9, 3)).repeat(8, axis=0).repeat(8, axis=1)
    gains = 1 + 0.04 * np.arange(frame_count).reshape(-1, 1, 1, 1)
    color = background * gains + rng.integers(-2, 3, (frame_count, 40, 72, 1))
    depth = 3000 + 10 * rng.integers(-2, 3, (frame_count, 40, 72))
    for index in range(2, frame_count):
        box = np.s_[index, 10:28, 8 * index : 8 * index + 14]
        color[box], depth[box] = (20, 30, 90), 1500
    depth[rng.random(depth.shape) < 0.1] = 0
    return color.astype(np.uint8), depth.astype(np.uint16)


def make_network():
    """Return a small random network whose outputs vary enough to open and close every gate."""
    torch.manual_seed(0)
    network = Network(Architecture(32, (16, 32, 16), (0, 1, 1))).eval()
    for parameter in network.parameters():
        parameter.data = (
            (2.5 * parameter.data if parameter.ndim > 1 else parameter.data).half().float()
        )
    network.head.bias.data[0], network.tamper.bias.data[0] = -1, -50
    return network


@torch.no_grad()
def compute_reference():
    """Return the inputs, the weights, and the probabilities for each frame after the first."""
    (color, depth), network = make_inputs(), make_network()
    blue, green, red = torch.tensor(color).float()[:, None].unbind(-1)
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    frames = list(map(Yuv, luma, (blue - luma) / 1.772, (red - luma) / 1.402))
    meters, one = torch.tensor(depth / 1000).float()[:, None], torch.ones(1, 1, 1)
    model, probabilities = BackgroundModel(frames[0], meters[0], 0.0), []
    for frame, distance in zip(frames[1:], meters[1:], strict=True):
        comparison = model.compare(frame, distance, one)
        probability, decision, _ = model.classify(network, comparison)
        model.update(
            frame, distance, comparison, probability, decision, INTERVAL * one, one, 60 * one
        )
        probabilities.append(probability[0].half().numpy())
    weights = {f"weights/{name}": array for name, array in export_weights(network).items()}
    arrays = {"color": color, "depth": depth, "probabilities": np.array(probabilities)}
    return arrays | weights | {"interval": np.array(INTERVAL)}


if __name__ == "__main__":
    np.savez_compressed(REFERENCE_PATH, **compute_reference())

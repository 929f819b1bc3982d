"""The loss, and gradient steps on examples from the replay buffer."""

import math

import torch
from torch.nn import functional

from figureground._methods.auto.records import CELL_SIZE, CellDecision
from training.background_model import classify_pixels, upsample_cells
from training.clips import FOREGROUND, UNLABELED
from training.optimizer import Muon

_VIEWS = "whole", "mirrored", "cropped", "whole", "mirrored", "rotated", "tiny"
_CROP_FRACTIONS = {"cropped": 0.62, "rotated": 0.62, "tiny": 0.28}
_LATTICE_OFFSETS = (0, 0), (0, 1), (0, 1), (1, 1), (1, 0), (1, 0), (1, 1)
"""The loss is computed on every second row and column of pixels, from these offsets."""


def transform_view(images, view, cell_size):
    """The features do not depend on orientation, so stored examples can be mirrored or rotated."""
    if fraction := _CROP_FRACTIONS.get(view):
        height, width = (
            cell_size * math.ceil(fraction * side / cell_size) for side in images.shape[-2:]
        )
        images = images[..., -height:, :width]
    if view == "rotated":
        return images.transpose(-1, -2)
    return images.flip(-1) if view == "mirrored" else images


def compute_loss(network, examples, view, offsets):
    rows, columns = (slice(offset, None, 2) for offset in offsets)
    features, cell_targets = (
        transform_view(images, view, 1).float()
        for images in (examples.features, examples.cell_targets)
    )
    residuals, labels = (
        transform_view(images, view, CELL_SIZE)[..., rows, columns]
        for images in (examples.residuals, examples.labels)
    )
    cells, tamper_logit = network(features)
    classifier, cell_logits = cells[:, :-2], cells[:, -2:]
    decision = CellDecision(
        *upsample_cells(classifier.contiguous(), rows, columns).unbind(1), None, None
    )
    logit = classify_pixels(decision, residuals.float())
    truth, is_labeled = (labels == FOREGROUND).float(), (labels != UNLABELED).float()

    cross_entropy = functional.binary_cross_entropy_with_logits
    # A ghost that is taken for an object is never learned, so that error has a larger weight.
    ghosts = (
        upsample_cells(cell_targets[:, 0], rows, columns) * examples.is_synthetic[:, None, None]
    )
    pixel_weight = is_labeled * (1 + 0.7 * ghosts * (1 - truth))
    pixel_loss = cross_entropy(logit, truth, pixel_weight, reduction="none").mean(dim=(1, 2))
    probability = logit.sigmoid() * is_labeled
    overlap, total = (probability * truth).sum(dim=(1, 2)), (probability + truth).sum(dim=(1, 2))
    dice_loss = 1 - (2 * overlap + 4) / (total + 4)
    ghost_loss, shadow_loss = (
        cross_entropy(cell_logits, cell_targets, reduction="none").mean(dim=(2, 3)).unbind(1)
    )
    tamper_loss = cross_entropy(tamper_logit, examples.is_tampered.float(), reduction="none")
    losses = 10 * examples.weight * pixel_loss + dice_loss + 0.5 * tamper_loss
    return (losses + examples.is_synthetic * (2 * ghost_loss + 0.5 * shadow_loss)).mean()


class Trainer:
    """On a GPU a cycle of steps is one CUDA graph, since launches would take most of the time."""

    def __init__(self, network, replay_buffer, batch_size):
        self.network, self.replay_buffer, self.batch_size = network, replay_buffer, batch_size
        device = next(network.parameters()).device
        self.learning_rate = torch.zeros((), device=device)
        self._total_loss = torch.zeros(2, device=device)
        self.optimizer = Muon(network, self.learning_rate)
        self._graph, self._is_normalization_frozen = None, False

    def freeze_normalization(self):
        """Train with the running statistics from here on, as inference does.

        The statistics of a small batch of unrelated scenes differ so much from the running ones
        that a network which is trained only on them misses plain objects at inference.
        """
        if not self._is_normalization_frozen:
            self._graph, self._is_normalization_frozen = None, True

    def run_cycle(self, learning_rate):
        """Take one step for each view."""
        self.learning_rate.fill_(learning_rate)
        if not self.learning_rate.is_cuda:
            self._take_steps()
            return
        if self._graph is None:
            self._take_steps()
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph):
                self._take_steps()
        self._graph.replay()

    def collect_loss(self):
        """Return the mean loss of the steps since the last call."""
        total, step_count = self._total_loss.tolist()
        self._total_loss.zero_()
        return total / step_count

    def _take_steps(self):
        self.network.train(not self._is_normalization_frozen)
        for view, offsets in zip(_VIEWS, _LATTICE_OFFSETS, strict=True):
            self.network.zero_grad()
            loss = compute_loss(
                self.network, self.replay_buffer.sample(self.batch_size), view, offsets
            )
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
            self.optimizer.step()
            self._total_loss += torch.stack([loss.detach(), torch.ones_like(loss)])


def schedule_learning_rate(peak, progress):
    """Warm up, hold, and decay linearly over the last 60%. `progress` runs from 0 to 1."""
    return peak * min(0.05 + 50 * progress, 1.0, 0.01 + (1 - progress) / 0.6)

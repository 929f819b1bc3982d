"""Closed-loop rollouts: the network drives the background model, and so meets its own errors."""

from typing import NamedTuple

import torch
from torch.nn import functional

from figureground._methods.auto.model_update import MAX_VISIBLE_SECONDS
from figureground._methods.auto.records import CELL_SIZE, Yuv
from training.background_model import BackgroundModel
from training.clips import FOREGROUND, SHADOW, UNLABELED, Clip, unpack_i420

_STALE_ILLUMINATION = 7
"""The change of `Clip.illumination`, about 15%, at which the model counts as stale."""


class Examples(NamedTuple):
    features: torch.Tensor
    residuals: torch.Tensor
    labels: torch.Tensor
    cell_targets: torch.Tensor
    """The ghost and shadow fractions of each cell."""
    is_tampered: torch.Tensor
    is_synthetic: torch.Tensor
    weight: torch.Tensor
    """Larger for clips with little foreground, since F-measures are averaged over sequences."""


class ReplayBuffer:
    """The latest examples, in a ring of fixed capacity."""

    def __init__(self, capacity):
        self.capacity, self.added_count = capacity, 0
        self.examples = self.size = None

    def add(self, examples):
        if self.examples is None:
            self.examples = Examples._make(
                field.new_zeros(self.capacity, *field.shape[1:]) for field in examples
            )
            self.size = examples.weight.new_zeros(())
        count = len(examples.weight)
        indices = (torch.arange(count, device=self.size.device) + self.added_count) % self.capacity
        for stored, added in zip(self.examples, examples, strict=True):
            stored[indices] = added
        self.added_count += count
        self.size.fill_(min(self.added_count, self.capacity))

    def sample(self, count):
        indices = (torch.rand(count, device=self.size.device) * (self.size - 0.01)).long()
        return Examples._make(field[indices] for field in self.examples)


def read_inputs(frames):
    has_color = frames.has_color[:, None, None]
    return Yuv._make(has_color * plane for plane in unpack_i420(frames.video)), frames.depth.float()


@torch.no_grad()
def roll_out(network, clips, replay_buffer, stored_fraction):
    """Play a batch of clips, and store some frames as examples. Return each clip's F-measure."""
    network.eval()
    clip_count = clips.labels.shape[1]
    foreground_area = sum(
        (labels == FOREGROUND).float().mean(dim=(1, 2)) for labels in clips.labels
    )
    weight = (0.02 / (foreground_area / len(clips.labels) + 0.004)).sqrt().clamp(min=0.5)
    first = Clip._make(field[0] for field in clips)
    model = BackgroundModel(
        *read_inputs(first), MAX_VISIBLE_SECONDS * first.is_primed[:, None, None]
    )
    # These follow the model's mean, and so tell what it holds: an object, or an old illumination.
    contamination, illumination = (first.labels == FOREGROUND).float(), first.illumination.float()
    # Objects that are absorbed early leave ghosts in a mature model.
    absorb_after = 2 * 1000 ** torch.rand_like(model.age)
    overlap = total = 0
    for index in range(1, len(clips.labels)):
        frames = Clip._make(field[index] for field in clips)
        frame, depth = read_inputs(frames)
        comparison = model.compare(frame, depth, frames.has_depth[:, None, None].float())
        probability, decision, _ = model.classify(network, comparison)

        is_foreground = frames.labels == FOREGROUND
        # An object that the model has held since its first frame cannot be seen.
        is_invisible = (contamination > 0.5) & (comparison.residuals[:, 4] < 0.5)
        is_invisible &= comparison.residuals[:, 2].abs() < 0.08
        labels = torch.where(is_foreground & is_invisible, UNLABELED, frames.labels)
        # The global gain compensates for the change that most of the view has in common.
        change = illumination - frames.illumination
        common_change = change[:, ::8, ::8].flatten(1).median(dim=1).values[:, None, None]
        is_stale = (change - common_change).abs() > _STALE_ILLUMINATION
        is_ghost = (is_stale | (contamination > 0.2)) & ~is_foreground
        cell_targets = torch.stack([is_ghost, frames.labels == SHADOW], dim=1).float()
        examples = Examples(
            comparison.features.half(),
            comparison.residuals.half(),
            labels,
            functional.avg_pool2d(cell_targets, CELL_SIZE).half(),
            frames.is_tampered | frames.is_reset,
            frames.is_synthetic,
            weight,
        )
        stored = torch.randperm(clip_count, device=weight.device)
        stored = stored[: max(1, round(stored_fraction * clip_count))]
        replay_buffer.add(Examples._make(field[stored] for field in examples))
        mask, truth = (probability > 0.5) & (labels != UNLABELED), labels == FOREGROUND
        overlap += 2 * (mask & truth).sum(dim=(1, 2))
        total += mask.sum(dim=(1, 2)) + truth.sum(dim=(1, 2))

        interval = frames.intervals[:, None, None].float()
        enabled = (~frames.is_tampered)[:, None, None].float()
        rate = model.update(
            frame, depth, comparison, probability, decision, interval, enabled, absorb_after
        )
        is_reset = frames.is_reset[:, None, None]
        model.reset(is_reset, frame, depth)
        rate = torch.where(is_reset, 1.0, rate)
        contamination.lerp_(is_foreground.float(), rate)
        illumination.lerp_(frames.illumination.float(), rate)
    return (overlap + 1) / (total + 1)

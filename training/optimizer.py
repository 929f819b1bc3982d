"""Muon (Jordan et al.) for the pointwise convolutions, and AdamW for the other parameters."""

import math

import torch
from torch.nn import functional

_MOMENTUM, _WEIGHT_DECAY = 0.95, 0.02


def orthogonalize(matrices):
    """Bring the singular values of a batch of matrices near 1, by Newton-Schulz iteration."""
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-9)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = 3.4445 * matrices + (2.0315 * gram @ gram - 4.775 * gram) @ matrices
    return matrices


class Muon:
    """Unlike `torch.optim.Muon`, it treats all the small matrices as one batch, which is faster.

    `learning_rate` is a tensor that the caller changes in place, also within a CUDA graph.
    """

    def __init__(self, network, learning_rate):
        self._learning_rate, self._matrices, others = learning_rate, [], []
        for name, parameter in network.named_parameters():
            is_output = name.startswith(("head", "tamper"))
            is_matrix = parameter.shape[2:] == (1, 1) and not is_output
            (self._matrices if is_matrix else others).append(parameter)
        self._size = max(max(matrix.shape) for matrix in self._matrices)
        self._momentum = learning_rate.new_zeros(len(self._matrices), self._size, self._size)
        self._adam = torch.optim.AdamW(
            others,
            learning_rate,
            betas=(0.9, 0.98),
            weight_decay=_WEIGHT_DECAY,
            fused=True,
            capturable=learning_rate.is_cuda,
        )

    @torch.no_grad()
    def step(self):
        self._adam.step()
        gradients = torch.stack([self._pad(matrix.grad[..., 0, 0]) for matrix in self._matrices])
        self._momentum.lerp_(gradients, 1 - _MOMENTUM)
        updates = orthogonalize(gradients.lerp(self._momentum, _MOMENTUM)) * self._learning_rate
        torch._foreach_mul_(self._matrices, 1 - _WEIGHT_DECAY * self._learning_rate)
        for matrix, update in zip(self._matrices, updates, strict=True):
            rows, columns = matrix.shape[:2]
            # This factor gives the update the root mean square of a typical one of Adam's.
            matrix[..., 0, 0].sub_(
                update[:rows, :columns], alpha=0.2 * math.sqrt(max(rows, columns))
            )

    def _pad(self, matrix):
        rows, columns = matrix.shape
        return functional.pad(matrix, (0, self._size - columns, 0, self._size - rows))

    def state_dict(self):
        return {"momentum": self._momentum, "adam": self._adam.state_dict()}

    def load_state_dict(self, state):
        self._momentum.copy_(state["momentum"])
        self._adam.load_state_dict(state["adam"])
        self._adam.param_groups[0]["lr"] = self._learning_rate

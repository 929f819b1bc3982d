"""The network of `auto` in PyTorch: a U-Net of depthwise-separable convolutions over cells."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from figureground._methods.auto.records import CellDecision, ColorFeatures, DepthFeatures

FEATURE_COUNT = len(ColorFeatures._fields) + len(DepthFeatures._fields)


class Architecture(NamedTuple):
    """Every width is a multiple of 16, the SIMD width of the inference kernels."""

    stem_width: int = 32
    widths: tuple[int, ...] = (16, 32, 48, 64, 64)
    """The channels at each level. Each level has half the resolution of the one before."""
    block_counts: tuple[int, ...] = (0, 1, 2, 2, 1)
    """The residual blocks of the encoder at each level."""


class Pointwise(nn.Sequential):
    def __init__(self, input_width, output_width):
        convolution = nn.Conv2d(input_width, output_width, 1, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(output_width, momentum=0.01))


class Separable(nn.Module):
    """A depthwise 3×3 and a pointwise convolution. With a stride of 1 the block is residual."""

    def __init__(self, input_width, output_width, stride=1):
        super().__init__()
        self.is_residual = stride == 1
        self.depthwise = nn.Conv2d(
            input_width, input_width, 3, stride, 1, groups=input_width, bias=False
        )
        self.pointwise = Pointwise(input_width, output_width)

    def forward(self, inputs):
        outputs = self.pointwise(self.depthwise(inputs))
        return functional.relu(outputs + inputs if self.is_residual else outputs)


class Network(nn.Module):
    def __init__(self, architecture):
        super().__init__()
        stem_width, widths, block_counts = architecture
        self.stem = Pointwise(FEATURE_COUNT, stem_width)
        self.encoder = nn.ModuleList(
            nn.Sequential(
                Separable(finer, width, stride=2), *(Separable(width, width) for _ in range(count))
            )
            for (finer, width), count in zip(
                pairwise([stem_width, *widths[1:]]), block_counts[1:], strict=True
            )
        )
        self.context = Pointwise(widths[-1], widths[-1])
        self.tamper = nn.Conv2d(widths[-1], 1, 1)
        self.reducer = nn.ModuleList(
            nn.Conv2d(coarser, width, 1) for width, coarser in pairwise([*widths, widths[-1]])
        )
        self.decoder = nn.ModuleList(Separable(width, width) for width in widths)
        self.head = nn.Conv2d(widths[0], len(CellDecision._fields), 1)
        nn.init.constant_(self.head.bias[:1], -3.0)

    def forward(self, features):
        """Return the fields of `CellDecision` as channels, and one tamper logit for each image."""
        features = features.contiguous(memory_format=torch.channels_last)
        with torch.autocast("cuda", torch.bfloat16, enabled=features.is_cuda):
            skips = [functional.relu(self.stem(features))]
            for level in self.encoder:
                skips.append(level(skips[-1]))
            context = functional.relu(self.context(skips[-1].mean(dim=(2, 3), keepdim=True)))
            hidden = context
            for skip, reducer, block in reversed(
                list(zip(skips, self.reducer, self.decoder, strict=True))
            ):
                height, width = skip.shape[2:]
                reduced = reducer(hidden)
                if hidden is not context:
                    reduced = functional.interpolate(reduced, scale_factor=2)[..., :height, :width]
                hidden = block(skip[:, : reduced.shape[1]] + reduced.to(skip.dtype))
        return self.head(hidden.float()), self.tamper(context.float()).flatten()


def export_weights(network):
    """Return float16 arrays by layer name, with batch normalization folded into the weights.

    A pointwise layer is an (inputs + 1)×outputs matrix whose last row is the bias. A depthwise
    layer is 9×channels.
    """
    layers = {}
    for name, module in network.eval().named_modules():
        if isinstance(module, Pointwise):
            module = nn.utils.fuse_conv_bn_eval(*module)
        if not isinstance(module, nn.Conv2d):
            continue
        if module.groups > 1:
            layers[name] = module.weight.flatten(1).T
        elif module.bias is not None:
            layers[name] = torch.cat([module.weight.flatten(1).T, module.bias[None]])
    return {
        name: layer.detach().half().cpu().contiguous().numpy() for name, layer in layers.items()
    }

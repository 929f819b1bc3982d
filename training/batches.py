"""Batches of synthetic clips, which worker processes render during the gradient steps."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import torch

from training.clips import Clip, compress_video
from training.synthetic.flat_scenes import render_flat_scene
from training.synthetic.renderer import render_scene
from training.synthetic.sampling import Sampler
from training.synthetic.scene import draw_scene
from training.synthetic.sensor import record_clip
from training.synthetic.simulator import make_simulator_clip

_COMPRESSED_FRACTION, _FLAT_FRACTION, _SIMULATOR_FRACTION = 0.6, 0.38, 0.14


def make_clip(seed, shape, device):
    """Return a `Clip` of NumPy arrays. `shape` is its frame count, height and width."""
    rng, scene = Sampler((*seed, 1)), draw_scene(seed, *shape)
    torch.manual_seed(int(rng.integers(2**63)))
    if rng.flip(_SIMULATOR_FRACTION):
        return Clip._make(field.numpy() for field in make_simulator_clip(rng, *shape))
    is_flat = rng.flip(_FLAT_FRACTION) and not scene.view_index.any()
    render = partial(render_flat_scene, rng) if is_flat else render_scene
    is_clean = is_flat and rng.flip(0.7)
    clip = record_clip(rng, scene, render(scene, *shape[1:], device), is_clean)
    clip = Clip._make(field.cpu().numpy() for field in clip)
    if not is_clean and rng.flip(_COMPRESSED_FRACTION):
        keyframe_interval = int(rng.choice([12, 30, 250]))
        clip = clip._replace(
            video=compress_video(clip.video, rng.uniform(12, 30), keyframe_interval)
        )
    return clip


def create_workers():
    """Return a pool that leaves one core to the gradient steps."""
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(max(1, os.cpu_count() - 1), context, torch.set_num_threads, (1,))


def stack_clips(clips, device):
    """Return one `Clip` of tensors that are indexed by frame and then by clip."""
    return Clip._make(
        torch.stack([torch.as_tensor(field, device=device) for field in fields], dim=1)
        for fields in zip(*clips, strict=True)
    )

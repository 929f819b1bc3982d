"""Two-dimensional scenes of simple shapes, as in thermal video, laboratories and simulations.

They cost a fraction of a ray-cast scene, and are dense in events that are rare in those: objects
that appear at once, stop, leave or fill the view, light switches, and rising wind.
"""

import numpy as np
import torch
from torch.nn import functional

from training.synthetic.renderer import CHANNELS, render_scene
from training.synthetic.sensor import draw_blobs

_DEPTH, _FOREGROUND, _SHADOW, _ILLUMINATION = map(
    CHANNELS.index, ("depth", "foreground", "shadow", "illumination")
)


def draw_outline(rng, frames, size, x, y):
    """Return T×1×H×W flags of an ellipse or a rectangle that is `size` pixels tall."""
    height, width = frames.shape[2:]
    x, y = (frames.new_tensor(center).view(-1, 1, 1, 1) for center in (x, y))
    dx = (torch.arange(width, device=frames.device) - x) / (size * rng.log_uniform(0.1, 0.9))
    dy = (torch.arange(height, device=frames.device)[:, None] - y) / (size / 2)
    if rng.flip(0.3):
        return (dx.abs() < 1) & (dy.abs() < 1)
    return dx * dx + dy * dy < 1


def draw_position(rng, frames):
    return rng.uniform(0.1, 0.9, 2) * (frames.shape[3], frames.shape[2])


def paint(frames, flags, color):
    color = frames.new_tensor(color).view(1, 3, 1, 1)
    frames[:, :3] = torch.where(flags, color, frames[:, :3])


def add_foliage(rng, frames, times):
    """Add leaves of two colors that start to move when the wind rises."""
    height = frames.shape[2]
    leaves = draw_blobs(frames, rng.uniform(2, 6), 1)[0] > 0
    amplitude = rng.uniform(1, 4) * (times >= rng.choice(times[: len(times) // 2]))
    shifts = np.round(amplitude[:, None] * rng.uniform(-1, 1, (len(times), 2))).astype(int)
    leaves = torch.stack([leaves.roll(tuple(shift), (1, 2)) for shift in shifts.tolist()])
    region = draw_outline(rng, frames, rng.uniform(0.2, 0.8) * height, *draw_position(rng, frames))
    paint(frames, region & leaves, rng.draw_color(rng.uniform(20, 120), 0.3))
    paint(frames, region & ~leaves, rng.draw_color(rng.uniform(120, 240), 0.1))


def add_screen(rng, frames, times):
    """Add a display of random blocks that changes at regular intervals."""
    height, width = frames.shape[2:]
    grain, period = rng.integers(2, 11), rng.log_uniform(0.1, 1.2)
    _, cuts = np.unique(times // period, return_inverse=True)
    blocks = rng.random((cuts.max() + 1, 1, height // grain + 1, width // grain + 1))
    blocks = frames.new_tensor((blocks.round() if rng.flip(0.5) else blocks)[cuts])
    content = functional.interpolate(blocks, scale_factor=int(grain))[..., :height, :width]
    region = draw_outline(
        rng, frames, rng.uniform(0.08, 0.35) * height, *draw_position(rng, frames)
    )
    frames[:, :3] = torch.where(region, 30 + rng.uniform(80, 220) * content, frames[:, :3])


def add_rain(rng, frames):
    length = int(rng.integers(1, 7))
    drops = (torch.rand_like(frames[:, :1]) < rng.log_uniform(0.002, 0.03) / length).float()
    streaks = sum(drops.roll(shift, 2) for shift in range(length))
    frames[:, :3] += rng.uniform(25, 110) * streaks


def sway_camera(rng, frames, times):
    amplitude, time_constant = rng.uniform(0.5, 2.2), rng.log_uniform(0.05, 1.5)
    shifts = np.stack([amplitude * rng.draw_process(times, time_constant) for _ in range(2)], 1)
    for frame, shift in zip(frames, shifts.round().astype(int).tolist(), strict=True):
        frame[:] = frame.roll(shift, (1, 2))


def add_shadow(rng, frames, times):
    x, y = draw_position(rng, frames)
    size, start = rng.uniform(0.1, 0.5) * frames.shape[2], rng.choice(times[1:])
    is_present = (times >= start) & (times < start + rng.log_uniform(1, 10))
    flags = draw_outline(rng, frames, size, np.where(is_present, x, -1e4), y)
    frames[:, :3] *= 1 - rng.uniform(0.15, 0.55) * flags
    frames[:, _SHADOW] += flags[:, 0]


def add_object(rng, frames, scene, texture, size, repeats):
    times = scene.moments["time"].astype(float)
    height, width = frames.shape[2:]
    first, last = np.sort(rng.choice(times, 2))
    is_moving = [
        times < first,
        times > first,
        (times < first) | (times > last),
        times < 0,
        times >= 0,
    ]
    speed = np.clip(size * rng.log_uniform(0.3, 4), 3, 70)
    distance = np.cumsum(speed * is_moving[rng.integers(5)] * np.diff(times, prepend=0))
    heading = rng.choice([0, np.pi, rng.uniform(0, 2 * np.pi)])
    x, y = draw_position(rng, frames)
    x = (x + distance * np.cos(heading) + size) % (width + 2 * size) - size
    y = (y + distance * np.sin(heading) + size) % (height + 2 * size) - size
    entry = rng.choice(times[1 : 2 * len(times) // 3]) if scene.is_primed or rng.flip(0.7) else -1
    is_present = (times >= entry) & (times < entry + rng.log_uniform(2, 60))
    flags = draw_outline(rng, frames, size, np.where(is_present, x, -1e4), y)
    if repeats:
        period = int(int(flags.any(2).sum(2).max()) * rng.uniform(1.5, 3)) + 4
        flags = torch.stack([flags.roll(shift, 3) for shift in range(0, width, period)]).any(0)
    luma = rng.choice([rng.uniform(3, 40), rng.uniform(30, 255), rng.uniform(235, 255)])
    paint(frames, flags, rng.draw_color(luma, rng.choice([0, 0.4])))
    if size > 8 and rng.flip(0.5):
        # With the statistics of the backdrop, only its outline tells an object from a ghost.
        shifts = np.stack([y, x], axis=1).astype(int).tolist()
        moving = torch.stack([texture.roll(shift, (1, 2)) for shift in shifts])
        frames[:, :3] = torch.where(flags, moving * rng.log_uniform(0.3, 1.6), frames[:, :3])
    elif rng.flip(0.4):
        rows = torch.arange(height, device=frames.device)[:, None] - frames.new_tensor(y).view(
            -1, 1, 1, 1
        )
        patch = flags & (
            (rows + rng.uniform(-0.2, 0.2) * size).abs() < rng.uniform(0.1, 0.3) * size
        )
        paint(frames, patch, rng.draw_color(rng.uniform(20, 240), rng.choice([0, 0.05])))
    distance = rng.uniform(0.3, 0.85) * frames[0, _DEPTH].min()
    frames[:, _DEPTH] = torch.where(flags[:, 0], distance, frames[:, _DEPTH])
    frames[:, _FOREGROUND] += flags[:, 0]


def switch_light(rng, frames, times):
    """Change the ambient light. A screen keeps its brightness, and stays background."""
    lit = frames[:, :3].clone()
    step = frames.new_tensor(rng.draw_step(times)).view(-1, 1, 1, 1)
    step = 1 - step if rng.flip(0.3) else step
    corners = frames.new_tensor(rng.normal(-0.9, 0.3) + rng.normal(0, 0.2, (1, 1, 2, 2)))
    log_gain = functional.interpolate(corners, frames.shape[2:], mode="bilinear")
    frames[:, :3] *= (step * log_gain).exp()
    frames[:, _ILLUMINATION] *= (step * log_gain).exp()[:, 0]
    size = rng.uniform(0.1, 0.4) * frames.shape[2]
    screen = draw_outline(rng, frames, size, *draw_position(rng, frames)) & rng.flip(0.6)
    screen = screen & (frames[:, _FOREGROUND, None] == 0)
    frames[:, :3] = torch.where(screen, lit + rng.uniform(0, 150), frames[:, :3])


def render_flat_scene(rng, scene, height, width, device):
    """Return frames as `render_scene` does, with the first view of `scene` as the backdrop."""
    empty = scene._replace(moments=scene.moments[:1], poses=scene.poses[:1].copy())
    empty.poses["visible"] *= scene.actors["is_foreground"] == 0
    times = scene.moments["time"]
    frames = render_scene(empty, height, width, device).repeat(len(times), 1, 1, 1)
    if rng.flip(0.15):
        frames[:, :3] = frames.new_tensor(
            rng.draw_color(rng.uniform(40, 230), rng.choice([0, 0.1]))
        ).view(3, 1, 1)
    texture = frames[0, rng.permutation(3)].flip(1)
    if rng.flip(0.2):
        add_foliage(rng, frames, times)
    if rng.flip(0.12):
        add_screen(rng, frames, times)
    if rng.flip(0.3):
        add_shadow(rng, frames, times)
    smallest, largest = [(1.5, 6), (6, 60), (6, 60), (0.5 * height, 1.6 * height)][rng.integers(4)]
    repeats = largest > 6 and rng.flip(0.16)
    for _ in range(1 if repeats or largest > 60 else rng.integers(1, 5)):
        add_object(rng, frames, scene, texture, rng.log_uniform(smallest, largest), repeats)
    if rng.flip(0.3):
        switch_light(rng, frames, times)
    if rng.flip(0.1):
        frames[:, :3].lerp_(frames.new_tensor(rng.uniform(0, 220)), rng.uniform(0.6, 0.9))
    if rng.flip(0.1):
        add_rain(rng, frames)
    if rng.flip(0.15):
        sway_camera(rng, frames, times)
    return frames

"""What cameras make of noise-free frames: exposure, optics, noise, and faulty depth."""

import numpy as np
import torch
from torch.nn import functional

from training.clips import FOREGROUND, SHADOW, Clip, convert_to_yuv, pack_i420


def blur(images):
    """Apply a 3×3 binomial filter to T×C×H×W images."""
    padded = functional.pad(images, (1, 1, 1, 1), mode="replicate")
    rows = (padded[..., :-2, :] + padded[..., 2:, :]).add_(padded[..., 1:-1, :], alpha=2)
    return (rows[..., :-2] + rows[..., 2:]).add_(rows[..., 1:-1], alpha=2).div_(16)


def apply_gamma(levels, gamma):
    return levels.clamp(0.01, 300).div_(255).log_().mul_(gamma).exp_().mul_(255)


def draw_blobs(like, size, frame_count):
    """Return noise of about unit variance that is smooth over `size` pixels."""
    height, width = like.shape[-2:]
    shape = frame_count, 1, int(height / size) + 2, int(width / size) + 2
    noise = torch.randn(shape, device=like.device)
    return 1.4 * functional.interpolate(noise, (height, width), mode="bilinear")


def expose_color(rng, scene, rgb):
    """Return the exposed RGB frames, and for each frame how far it has switched to infrared."""
    times = scene.moments["time"]

    def per_frame(values):
        return rgb.new_tensor(np.asarray(values)).view(len(times), -1, 1, 1)

    log_gain = rng.draw_optional(0.6, 0.005, 0.15) * rng.draw_process(times, rng.log_uniform(1, 9))
    log_gain += rng.draw_optional(0.2, 0.1, 1.2) * rng.choice([-1, -1, 0.5]) * rng.draw_step(times)
    log_gain += rng.draw_optional(0.15, 0.003, 0.03) * rng.normal(size=len(times))
    color_cast = rng.draw_optional(0.4, 0.005, 0.05) * rng.draw_process(times, 5)
    color_cast += rng.draw_optional(0.08, 0.03, 0.2) * rng.draw_step(times)
    log_gains = log_gain[:, None] + color_cast[:, None] * rng.normal(0, 0.7, 3)
    log_gains += rng.normal(0, 0.25 if scene.is_night else 0.04, 3) * (1, 0.3, 1)
    if rng.flip(0.3):
        brightness = rgb.clamp(max=255).mean(dim=(1, 2, 3), keepdim=True) + 1
        rgb = rgb * (brightness[0] / brightness) ** rng.uniform(0.3, 1)
    rgb = rgb * per_frame(np.exp(log_gains))
    if rng.flip(0.12):
        rgb = rgb.lerp(rgb.new_tensor(rng.uniform(110, 220)), rng.uniform(0.2, 0.8))
    if scene.is_covered.any():
        cover = rng.choice([1, 6, 128, rng.uniform(20, 240)])
        cover = cover * (1 + rng.draw_optional(0.4, 0.02, 0.2) * draw_blobs(rgb, 90, 1))
        rgb = rgb.lerp(cover.expand_as(rgb), per_frame(scene.is_covered))
    infrared = np.full(len(times), float(rng.flip(0.13)))
    if rng.flip(0.04):
        infrared = np.abs(rng.flip(0.4) - (rng.draw_step(times) > 0.5) * 1.0)
    if infrared.any():
        gray = torch.einsum("c,tchw->thw", rgb.new_tensor(rng.dirichlet((3, 2, 1))), rgb)
        rgb = rgb.lerp(gray[:, None].expand_as(rgb), per_frame(infrared))
    rgb = apply_gamma(rgb, rng.log_uniform(0.8, 1.3))
    black_level = rng.normal(0, 8) * rng.flip(0.5)
    dimming = rng.log_uniform(0.06, 0.5) if rng.flip(0.07) else 1
    return ((rgb + black_level) * dimming).clamp(0, 255), infrared


def record_color(rng, rgb, is_gray):
    """Return I420 video with blur or sharpening, noise, and sometimes a black border."""
    yuv = convert_to_yuv(rgb)
    yuv = yuv.lerp(blur(yuv), rng.uniform(-0.6, 1))
    if rng.flip(0.2):
        # Focus hunting and camera shake blur some frames more than others.
        amount = torch.rand_like(yuv[:, :1, :1, :1]) if rng.flip(0.4) else 1.0
        yuv = yuv.lerp(blur(blur(yuv)), amount)
    if rng.flip(0.5):
        yuv[:, 1:] = blur(blur(yuv[:, 1:]))
    noise = torch.randn_like(yuv)
    noise = noise.lerp(2.5 * blur(noise), rng.random() * rng.flip(0.6))
    noise[:, 1:] *= rng.uniform(0, 1.3) * (not is_gray)
    yuv += noise * (rng.log_uniform(5, 20) if rng.flip(0.05) else rng.draw_optional(0.96, 0.3, 5))
    if rng.flip(0.15):
        yuv[..., -rng.integers(1, 4) :] = 0
    if rng.flip(0.15):
        yuv[..., -rng.integers(1, 4) :, :] = 0
    return pack_i420(yuv)


def record_depth(rng, depth, is_registered):
    """Return T×1×H×W meters with noise, quantization, flying pixels, holes and misregistration."""
    frame_count = len(depth)
    depth = (depth * rng.log_uniform(2, 6) / depth[0].median()).clamp(0.3, 60)
    depth = depth * (1 + rng.draw_optional(0.6, 0.01, 0.08) * draw_blobs(depth, 25, 1).round())
    if not is_registered:
        height, width = depth.shape[2:]
        left, top = np.round(rng.normal(0, 2, 2)).clip(-5, 5).astype(int) + 5
        padded = functional.pad(depth, (5, 5, 5, 5), mode="replicate")
        depth = padded[..., top : top + height, left : left + width]
    if rng.flip(0.3):
        depth = -functional.max_pool2d(-depth, 3, 1, 1)
    smooth = blur(depth)
    is_edge = ((smooth - depth).abs() > 0.015 * depth).float()
    if rng.flip(0.5):
        nearest, farthest = (
            sign * functional.max_pool2d(sign * depth, 3, 1, 1) for sign in (-1, 1)
        )
        depth = nearest.lerp(farthest, torch.rand_like(depth))
    noise = draw_blobs(depth, rng.uniform(1, 6), frame_count)
    depth = depth + noise * rng.draw_optional(0.93, 0.05, 1.3) * (0.01 + 0.004 * depth**2)
    if rng.flip(0.4):
        depth = (depth / 0.027).round() * 0.027
    flicker = draw_blobs(depth, rng.uniform(1, 7), frame_count)
    hole_score = flicker * rng.uniform(0.1, 0.8) + draw_blobs(depth, rng.uniform(8, 60), 1)
    hole_score += blur(is_edge) * rng.uniform(0, 6)
    is_valid = hole_score < (rng.uniform(0.3, 3.5) if rng.flip(0.85) else 100)
    is_valid &= torch.rand_like(depth) > rng.draw_optional(0.2, 0.01, 0.3)
    is_valid &= depth < (rng.uniform(0.6, 1.6) * depth[0].median() if rng.flip(0.45) else 30)
    is_valid &= torch.rand_like(depth[..., :1, :1]) > rng.draw_optional(0.2, 0.01, 0.2)
    if rng.flip(0.25):
        # A dark or distant surface gives samples in some frames, and none in others.
        is_lost = torch.rand_like(depth[..., :1, :1]) < rng.uniform(0.3, 0.8)
        is_valid &= ~(is_lost & (draw_blobs(depth, 70, 1) > 0.4))
    if rng.flip(0.06):
        is_valid[: rng.integers(1, frame_count)] = False
    if rng.flip(0.25):
        # Lossy storage and resampling leave false values on the rims of holes.
        return (depth * blur(is_valid.float()) * is_valid).clamp(min=0)
    is_stray = ~is_valid & (
        draw_blobs(depth, rng.uniform(2, 12), frame_count) > rng.uniform(2, 3.5)
    )
    return (depth * is_valid + is_stray * (1 + 7 * torch.rand_like(depth[..., :1, :1]))).clamp(
        min=0
    )


def schedule_resets(rng, scene):
    """Return `is_tampered` and `is_reset`. As in `auto`, a reset follows tampering with a delay."""
    times = scene.moments["time"]
    is_tampered, is_reset = np.zeros((2, len(times)), bool)
    is_reset[0], learned_view, deadline = True, scene.view_index[0], np.inf
    for index, time in enumerate(times):
        if scene.view_index[index] == learned_view:
            continue
        if time > deadline:
            is_reset[index], learned_view, deadline = True, scene.view_index[index], np.inf
        else:
            is_tampered[index], deadline = True, min(deadline, time + rng.uniform(0.8, 2))
    return is_tampered, is_reset


def record_clip(rng, scene, frames, is_clean):
    """Turn rendered frames into an uncompressed `Clip`. A clean one has a constant exposure."""
    times, device = scene.moments["time"], frames.device
    if is_clean:
        rgb, infrared = frames[:, :3].clamp(0, 255), np.full(len(times), float(rng.flip(0.25)))
        rgb = rgb.mean(dim=1, keepdim=True).expand_as(rgb) if infrared.all() else rgb
    else:
        rgb, infrared = expose_color(rng, scene, frames[:, :3])
    has_depth = rng.flip(0.33)
    has_color = not has_depth or rng.flip(0.6)
    depth = torch.zeros_like(frames[:, 3])
    if has_depth:
        depth = record_depth(rng, frames[:, 3:4], not has_color or rng.flip(0.4))[:, 0]
    labels = torch.where(frames[:, 4] > 0.45, FOREGROUND, (frames[:, 5] > 0.1) * SHADOW * has_color)
    is_visible = torch.as_tensor(~scene.is_covered, device=device)[:, None, None]
    illumination = 128 + 50 * frames[:, 6].log() + 30 * rgb.new_tensor(infrared)[:, None, None]
    flags = (np.full(len(times), flag) for flag in (scene.is_primed, has_color, has_depth, True))
    per_frame = np.diff(times, prepend=times[0]), *schedule_resets(rng, scene), *flags
    return Clip(
        record_color(rng, rgb, infrared.all()),
        (depth * is_visible).half(),
        (labels * is_visible).byte(),
        (illumination * has_color).clamp(0, 255).byte(),
        *(torch.as_tensor(values, device=device) for values in per_frame),
    )

"""Harville, Gordon and Woodfill, §2.1 to §2.4, for one pixel. It shares no code with the library.

The fields of `Gaussian` and `Pixel` are named like the arrays of a model file. A "spread" is a
variance, or a standard deviation if absolute deviations are used. An observation is a tuple
(y, u, v, depth), with depth 0 where it is invalid.
"""

import math
from dataclasses import dataclass, field


@dataclass(eq=False)
class Gaussian:
    weight: float
    luma: float = 0.0
    u: float = 0.0
    v: float = 0.0
    luma_spread: float = 1.0
    chroma_spread: float = 1.0
    depth: float = 0.0
    depth_spread: float = 0.0
    valid_fraction: float = 0.0


@dataclass
class Pixel:
    gaussians: list = field(default_factory=list)
    activity: float = 0.0
    last_luma: float = 0.0


def convert_to_yuv(blue, green, red):
    luma = (4899 * red + 9617 * green + 1868 * blue) / 16384
    u = (-2765 * red - 5427 * green + 8192 * blue) / 16384
    v = (8192 * red - 6860 * green - 1332 * blue) / 16384
    return luma, 128 + u, 128 + v


class Harville:
    def __init__(self, settings):
        self.settings = settings
        self.is_absolute = settings.deviations == "absolute"

    def make_observation(self, bgr, millimeters):
        # Python scalars are several times faster than NumPy scalars.
        bgr, millimeters = bgr.tolist(), int(millimeters)
        y, u, v = convert_to_yuv(*bgr) if self.settings.use_color else (0, 0, 0)
        if self.settings.chroma == "normalized":
            u, v = (max(128 + (chroma - 128) * 128 / max(y, 1), 0) for chroma in (u, v))
        has_depth = self.settings.use_depth and millimeters < 65535
        return y, u, v, millimeters / 1000 if has_depth else 0

    def convert_to_sigma(self, spread):
        return spread if self.is_absolute else math.sqrt(spread)

    def convert_to_spread(self, sigma):
        return sigma if self.is_absolute else sigma**2

    def compute_deviation(self, residual):
        return math.sqrt(math.pi / 2) * abs(residual) if self.is_absolute else residual**2

    def compute_sensor_sigma(self, depth):
        return 0.02 + 0.004 * depth**2

    def compute_rank(self, gaussian):
        by_weight = self.settings.rank_by == "weight" or not self.settings.use_color
        return gaussian.weight if by_weight else gaussian.weight / gaussian.luma_spread

    def has_reliable_depth(self, gaussian):
        return gaussian.valid_fraction > self.settings.min_valid_fraction

    def is_match(self, gaussian, observation):
        y, u, v, depth = observation
        settings, beta = self.settings, self.settings.gate
        if not settings.use_color and (depth > 0) != self.has_reliable_depth(gaussian):
            return False
        if depth > 0 and self.has_reliable_depth(gaussian):
            if abs(depth - gaussian.depth) >= beta * self.convert_to_sigma(gaussian.depth_spread):
                return False
            beta *= settings.color_widening
        if not settings.use_color:
            return True
        if abs(y - gaussian.luma) >= beta * self.convert_to_sigma(gaussian.luma_spread):
            return False
        if y < settings.min_luma or gaussian.luma < settings.min_luma:
            return True
        threshold = beta * self.convert_to_sigma(gaussian.chroma_spread)
        return abs(u - gaussian.u) < threshold and abs(v - gaussian.v) < threshold

    def find_match(self, pixel, observation):
        matches = (gaussian for gaussian in pixel.gaussians if self.is_match(gaussian, observation))
        return next(matches, None)

    def select_background(self, pixel):
        total_weight = sum(gaussian.weight for gaussian in pixel.gaussians)
        eligible = [
            gaussian
            for gaussian in pixel.gaussians
            if self.has_reliable_depth(gaussian)
            and gaussian.weight / total_weight > self.settings.farthest_weight
        ]
        background = [max(eligible, key=lambda gaussian: gaussian.depth)] if eligible else []
        for gaussian in pixel.gaussians:
            selected_weight = sum(selected.weight for selected in background)
            if selected_weight / total_weight > self.settings.background_weight:
                break
            if gaussian not in background:
                background.append(gaussian)
        return background

    def is_foreground(self, pixel, observation):
        if not self.settings.use_color and observation[3] == 0:
            return False
        background = self.select_background(pixel)
        if self.settings.update_every > 1:
            return not any(self.is_match(gaussian, observation) for gaussian in background)
        return self.find_match(pixel, observation) not in background

    def create_gaussian(self, observation, weight):
        y, u, v, depth = observation
        settings = self.settings
        return Gaussian(
            weight,
            y,
            u,
            v,
            self.convert_to_spread(settings.initial_luma_sigma),
            self.convert_to_spread(settings.initial_chroma_sigma),
            depth,
            self.convert_to_spread(
                settings.initial_depth_factor * self.compute_sensor_sigma(depth)
            ),
            float(depth > 0),
        )

    def update_gaussian(self, gaussian, observation, alpha, sample_fraction):
        """Equation 2."""
        y, u, v, depth = observation

        def update_average(old, new, min_sigma=0.0):
            return max((1 - alpha) * old + alpha * new, self.convert_to_spread(min_sigma))

        luma_deviation = self.compute_deviation(y - gaussian.luma)
        chroma_deviation = sum(map(self.compute_deviation, (u - gaussian.u, v - gaussian.v)))
        if self.is_absolute:
            chroma_deviation /= math.sqrt(2)
        gaussian.luma_spread = update_average(
            gaussian.luma_spread, luma_deviation, self.settings.min_luma_sigma
        )
        gaussian.chroma_spread = update_average(
            gaussian.chroma_spread, chroma_deviation, self.settings.min_chroma_sigma
        )
        gaussian.luma = update_average(gaussian.luma, y)
        gaussian.u = update_average(gaussian.u, u)
        gaussian.v = update_average(gaussian.v, v)

        gaussian.valid_fraction *= 1 - sample_fraction
        gaussian.valid_fraction += sample_fraction * (depth > 0)
        if gaussian.depth == 0:
            gaussian.depth = depth
            gaussian.depth_spread = self.create_gaussian(observation, 0).depth_spread
        elif depth > 0:
            depth_deviation = self.compute_deviation(depth - gaussian.depth)
            gaussian.depth = update_average(gaussian.depth, depth)
            gaussian.depth_spread = update_average(
                gaussian.depth_spread, depth_deviation, self.compute_sensor_sigma(gaussian.depth)
            )

    def update_pixel(self, pixel, observation, update_count):
        settings, period = self.settings, self.settings.update_every
        activity_rate = 1 - (1 - settings.activity_rate) ** period
        luma_change = abs(observation[0] - pixel.last_luma)
        pixel.activity = (1 - activity_rate) * pixel.activity + activity_rate * luma_change
        slowdown = settings.activity_slowdown if pixel.activity > settings.activity_threshold else 1
        alpha = 1 - (1 - settings.learning_rate / slowdown) ** period

        is_unimodal = settings.components == 1
        match = pixel.gaussians[0] if is_unimodal else self.find_match(pixel, observation)
        for gaussian in pixel.gaussians:
            gaussian.weight = (1 - alpha) * gaussian.weight + alpha * (gaussian is match)
        if match is not None:
            sample_fraction = max(alpha / match.weight, 1 / update_count)
            self.update_gaussian(match, observation, alpha, sample_fraction)
        else:
            pixel.gaussians[settings.components - 1 :] = [self.create_gaussian(observation, alpha)]
        pixel.gaussians.sort(key=self.compute_rank, reverse=True)

    def process_pixel(self, pixel, observation, x, y, frame_index):
        """Return whether the pixel is foreground, and then update its model."""
        if frame_index == 0:
            pixel.gaussians = [self.create_gaussian(observation, 1.0)]
            pixel.last_luma = observation[0]
            return False
        is_foreground = self.is_foreground(pixel, observation)
        period = self.settings.update_every
        group = (y + (round(0.382 * period) | 1) * (x // 16)) % period
        if group == frame_index % period:
            self.update_pixel(pixel, observation, update_count=2 + (frame_index - 1) // period)
        if group == (frame_index + 1) % period:
            pixel.last_luma = observation[0]
        return is_foreground

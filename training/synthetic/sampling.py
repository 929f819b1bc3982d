"""The random distributions from which scenes are drawn."""

import math

import numpy as np


class Sampler(np.random.Generator):
    def __init__(self, seed):
        super().__init__(np.random.PCG64(seed))

    def flip(self, probability):
        return self.random() < probability

    def log_uniform(self, low, high, size=None):
        return np.exp(self.uniform(np.log(low), np.log(high), size))

    def draw_optional(self, probability, low, high):
        """Return a log-uniform value with the given probability, and otherwise 0."""
        return self.log_uniform(low, high) if self.flip(probability) else 0.0

    def draw_color(self, luma, saturation):
        """Return RGB levels around `luma`. Most are near gray, as in real scenes."""
        hue = self.normal(size=3) + self.normal() * np.array([1.0, 0.0, -1.0])
        hue -= hue @ (0.3, 0.59, 0.11)
        return (luma * np.exp(saturation * self.exponential() * hue)).clip(2, 270)

    def draw_process(self, times, time_constant):
        """Return a smooth random signal of unit variance, sampled at `times`."""
        frequencies = self.log_uniform(0.3, 3, 6) / time_constant
        phases = self.uniform(0, 2 * math.pi, 6)
        return np.sin(times[:, None] * frequencies + phases).sum(axis=1) / math.sqrt(3)

    def draw_step(self, times):
        """Return a signal that goes from 0 to 1 at a random frame, and sometimes back later."""
        start, end = np.sort(self.choice(times[2:], 2))
        ramp = self.draw_optional(0.5, 0.1, 3) + 1e-6
        step = ((times - start) / ramp).clip(0, 1)
        return step - ((times - end) / ramp).clip(0, 1) * self.flip(0.4)

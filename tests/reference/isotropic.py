"""The three methods of Bouttefroy et al., for one pixel. It shares no code with the library.

Equations are numbered as in that paper. The fields of `Gaussian` are named like the arrays of a
model file.
"""

import math
from dataclasses import dataclass


@dataclass(eq=False)
class Gaussian:
    weight: float
    red: float
    green: float
    blue: float
    variance: float
    observations: float = 1.0
    mean_rate: float = 0.0

    def compute_squared_distance(self, color):
        return math.dist(color, (self.red, self.green, self.blue)) ** 2

    def compute_density(self, color):
        exponent = -self.compute_squared_distance(color) / (2 * self.variance)
        return math.exp(exponent) / (2 * math.pi * self.variance) ** 1.5

    def update_mean(self, color, rate):
        """Equation 4."""
        mean = self.red, self.green, self.blue
        self.red, self.green, self.blue = (
            (1 - rate) * old + rate * new for old, new in zip(mean, color, strict=True)
        )


class StaufferGrimson:
    def __init__(self, settings):
        self.settings = settings

    @staticmethod
    def compute_rank(gaussian):
        return gaussian.weight / math.sqrt(gaussian.variance)

    def create_gaussian(self, color, weight):
        return Gaussian(weight, *color, self.settings.initial_sigma**2)

    def is_match(self, gaussian, color):
        """Equation 2."""
        sigmas = math.sqrt(gaussian.compute_squared_distance(color) / gaussian.variance)
        return sigmas < self.settings.gate

    def update_weights(self, gaussians, match):
        """Equation 3."""
        alpha = self.settings.learning_rate
        for gaussian in gaussians:
            gaussian.weight = (1 - alpha) * gaussian.weight + alpha * (gaussian is match)

    def update_mean_and_variance(self, gaussian, color, rate):
        """Equations 4 and 5."""
        gaussian.update_mean(color, rate)
        variance = (1 - rate) * gaussian.variance + rate * gaussian.compute_squared_distance(color)
        gaussian.variance = max(variance, self.settings.min_sigma**2)

    def update_components(self, gaussians, matches, color):
        self.update_weights(gaussians, matches[0])
        rate = self.settings.learning_rate * matches[0].compute_density(color)  # Equation 6
        self.update_mean_and_variance(matches[0], color, rate)

    def process_pixel(self, gaussians, color):
        """Return whether `color` is foreground, and then update `gaussians`."""
        if not gaussians:
            gaussians.append(self.create_gaussian(color, 1.0))
            return False
        matches = [gaussian for gaussian in gaussians if self.is_match(gaussian, color)]
        if matches:
            better_ranked = gaussians[: gaussians.index(matches[0])]
            preceding_weight = sum(gaussian.weight for gaussian in better_ranked)
            is_foreground = preceding_weight > self.settings.background_weight  # Equation 7
            self.update_components(gaussians, matches, color)
        else:
            is_foreground = True
            if len(gaussians) == self.settings.components:
                gaussians.remove(min(reversed(gaussians), key=lambda gaussian: gaussian.weight))
            gaussians.append(self.create_gaussian(color, self.settings.initial_weight))
        total_weight = sum(gaussian.weight for gaussian in gaussians)
        for gaussian in gaussians:
            gaussian.weight /= total_weight
        gaussians.sort(key=self.compute_rank, reverse=True)
        return is_foreground


class Lee(StaufferGrimson):
    def update_components(self, gaussians, matches, color):
        alpha = self.settings.learning_rate
        posteriors = [gaussian.weight * gaussian.compute_density(color) for gaussian in matches]
        for gaussian in gaussians:
            gaussian.weight *= 1 - alpha
        for gaussian, posterior in zip(matches, posteriors, strict=True):
            responsibility = posterior / sum(posteriors)
            gaussian.weight += alpha * responsibility
            gaussian.observations += responsibility
            rate = responsibility * ((1 - alpha) / gaussian.observations + alpha)
            self.update_mean_and_variance(gaussian, color, rate)


class Bouttefroy(StaufferGrimson):
    def compute_sigmoid_limits(self):
        b = self.settings.min_variance + 256 / self.settings.components
        return 2 * self.settings.min_variance - b, b

    def create_gaussian(self, color, weight):
        settings, (_, max_variance) = self.settings, self.compute_sigmoid_limits()
        variance = min(max(settings.initial_sigma**2, settings.min_variance), max_variance)
        return Gaussian(weight, *color, variance, mean_rate=settings.initial_mean_rate)

    def update_mean_rates(self, gaussians, color):
        """Equation 9."""
        settings, count = self.settings, self.settings.components
        probabilities = [gaussian.compute_density(color) for gaussian in gaussians]
        if settings.probability == "relative":
            probabilities = [density / sum(probabilities) for density in probabilities]
        for gaussian, probability in zip(gaussians, probabilities, strict=True):
            increment = (count + 1) / count * probability - sum(probabilities) / count
            rate = gaussian.mean_rate + increment
            gaussian.mean_rate = min(max(rate, settings.min_mean_rate), settings.max_mean_rate)

    def update_components(self, gaussians, matches, color):
        match, eta = matches[0], self.settings.variance_rate
        self.update_mean_rates(gaussians, color)
        self.update_weights(gaussians, match)
        a, b = self.compute_sigmoid_limits()
        exponent = -self.settings.slope * match.compute_squared_distance(color)
        sigmoid = a + (b - a) / (1 + math.exp(exponent))  # Equation 10
        match.variance = (1 - eta) * match.variance + eta * sigmoid  # Equation 11
        match.update_mean(color, match.mean_rate)

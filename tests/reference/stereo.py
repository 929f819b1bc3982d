"""A reference stereo matcher on whole int64 arrays, without SIMD, padding or threads."""

import numpy as np

from figureground.stereo import aggregation, census, matching
from figureground.stereo import disparity_selection as selection


def shift_image(image, dy, dx, **padding):
    """Return `image[y + dy, x + dx]`. The border is replicated, or `padding` goes to `np.pad`."""
    radius = max(abs(dy), abs(dx))
    padded = np.pad(image, radius, **(padding or {"mode": "edge"}))
    return padded[radius + dy :, radius + dx :][: image.shape[0], : image.shape[1]]


def average(a, b):
    return (a + b + 1) // 2


def convert_to_gray(image):
    image = image.astype(int)
    if image.ndim == 2:
        return image
    return average(average(image[..., 0], image[..., 2]), image[..., 1])


def compute_descriptors(gray):
    """Return H×W×17: the census bits, then the horizontal gradient."""
    offsets = census.INNER_OFFSETS + census.OUTER_OFFSETS
    bits = [shift_image(gray, *offset) > gray + census.NOISE_MARGIN for offset in offsets]
    gradient = shift_image(gray, 0, 1) - shift_image(gray, 0, -1)
    return np.dstack([*bits, gradient.clip(-census.MAX_GRADIENT, census.MAX_GRADIENT)])


def compute_cost_volume(left, right, disparity_count):
    """Return H×D×W. Pixels to the left of the right image are textureless."""
    left_descriptors, right_descriptors = compute_descriptors(left), compute_descriptors(right)
    slices = []
    for d in range(disparity_count):
        shifted = np.pad(right_descriptors, ((0, 0), (d, 0), (0, 0)))[:, : left.shape[1]]
        differences = np.abs(left_descriptors - shifted).clip(max=census.MAX_GRADIENT_COST)
        slices.append(2 * differences.sum(axis=2))
    return np.stack(slices, axis=1)


def compute_messages(costs, gray, rows):
    """Return the incoming message of each row in one pass over `rows`."""
    disparities = np.arange(costs.shape[1])
    change = np.abs(disparities[:, None] - disparities)[..., None]
    is_edge = np.abs(gray - shift_image(gray, rows.step, 0)) > aggregation.EDGE_THRESHOLD
    jump_penalty = np.where(is_edge, aggregation.JUMP_PENALTY_AT_EDGE, aggregation.JUMP_PENALTY)
    incoming, outgoing = {}, np.zeros_like(costs[0])
    for y in rows:
        a, b, c, d = (shift_image(outgoing, 0, dx, mode="constant") for dx in (-1, 1, -2, 2))
        incoming[y] = average(average(a, b), average(c, d))
        path_costs = costs[y] + incoming[y]
        penalty = np.where(change <= 1, change * aggregation.STEP_PENALTY, jump_penalty[y])
        outgoing = (path_costs + penalty).min(axis=1) - path_costs.min(axis=0)
    return incoming


def aggregate_costs(costs, gray):
    height, total_costs, overlap = len(costs), costs.copy(), matching.STRIP_OVERLAP
    for top in range(0, height, aggregation.STRIP_HEIGHT):
        strip = range(top, min(top + aggregation.STRIP_HEIGHT, height))
        rows = range(max(top - overlap, 0), min(strip.stop + overlap, height))
        downward = compute_messages(costs, gray, rows)
        upward = compute_messages(costs, gray, rows[::-1])
        for y in strip:
            total_costs[y] += downward[y] + upward[y]
    return total_costs


def compute_texture(gray):
    window = range(-census.TEXTURE_RADIUS, census.TEXTURE_RADIUS + 1)
    gradients = [
        shift_image(gray, dy, dx + 1) - shift_image(gray, dy, dx - 1)
        for dy in window
        for dx in window
    ]
    return np.abs(gradients).max(axis=0)


def select_disparity(row_costs, x):
    """Return the disparity of column `x`, from the D×W aggregated costs of its row."""
    costs = row_costs[:, x]
    best = costs.argmin()
    if best > x or best == len(costs) - 1:
        return np.nan
    nonadjacent = np.delete(costs, range(max(best - 1, 0), best + 2))
    if nonadjacent.size and nonadjacent.min() - costs[best] < selection.UNIQUENESS_MARGIN:
        return np.nan
    if abs(row_costs.diagonal(x - best).argmin() - best) > 1:
        return np.nan
    lower, upper = costs[[abs(best - 1), best + 1]] - costs[best]
    slope = max(max(lower, upper) - 2 * aggregation.STEP_PENALTY, selection.MIN_COST_SLOPE)
    return np.float32(best) + np.float32(np.clip((lower - upper) / (2 * slope), -0.5, 0.5))


def filter_disparities(disparities):
    window = range(-selection.FILTER_RADIUS, selection.FILTER_RADIUS + 1, selection.FILTER_STRIDE)
    neighbors = np.array(
        [shift_image(disparities, dy, dx, constant_values=np.nan) for dy in window for dx in window]
    )
    is_inlier = np.abs(neighbors - disparities) <= selection.FILTER_TOLERANCE
    inlier_count = is_inlier.sum(axis=0)
    mean = np.where(is_inlier, neighbors, 0).sum(axis=0) / np.maximum(inlier_count, 1)
    return np.where(inlier_count >= selection.MIN_INLIER_COUNT, mean, np.nan)


def match_views(left, right, disparity_count):
    left, right = convert_to_gray(left), convert_to_gray(right)
    total_costs = aggregate_costs(compute_cost_volume(left, right, disparity_count), left)
    disparities = np.array(
        [[select_disparity(row, x) for x in range(left.shape[1])] for row in total_costs],
        np.float32,
    )
    disparities[compute_texture(left) < selection.MIN_TEXTURE] = np.nan
    return filter_disparities(disparities)

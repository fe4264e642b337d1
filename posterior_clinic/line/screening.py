"""Find the points that a continuous distribution of outliers cannot describe.

A y value that repeats is a point mass, and a sentinel in x would force any line to be level. Either
is an outlier with probability 1, so it leaves the likelihood. The exception is a value at which y
saturates: those points still bound the line, and enter as limits.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from posterior_clinic.arrays import Floats, Mask
from posterior_clinic.line.points import Points, Residuals
from posterior_clinic.line.regression import MAX_INLIER_SDS, find_pilot_lines

MIN_REPEAT_COUNT = 3
# Rounding and set points repeat neighbouring values too, so a count is compared with theirs.
NEIGHBOUR_COUNT = 3
MIN_NEIGHBOUR_RATIO = 2
MIN_PREDICTED_RATIO = 3
REPEAT_FALSE_POSITIVE_RATE = 0.01
# Tied points within this rms of the line, in sds, are replicates where the noise is small.
MAX_REPLICATE_SDS = 0.5
# A sentinel in x lies beyond a gap this many times as wide as the range of the other x.
SENTINEL_X_RANGES = 20
MAX_SENTINEL_X_VALUES = 3


class Screening(NamedTuple):
    """For each point, the verdict of `screen_points`, and its fields of `Points`."""

    is_outlier: Mask
    #: Whether the point leaves the likelihood.
    is_excluded: Mask
    limit_sign: Floats
    dropout_odds: Floats


def screen_points(points: Points) -> Screening:
    """Find sentinels in x, repeated values of y, and the repeated values that are saturation."""
    is_sentinel = _find_x_sentinels(points)
    is_measured = (points.limit_sign == 0) & ~is_sentinel
    limit_sign, dropout_odds = points.limit_sign.copy(), points.dropout_odds.copy()
    if np.unique(points.y[is_measured], return_counts=True)[1].max() < MIN_REPEAT_COUNT:
        return Screening(is_sentinel, is_sentinel, limit_sign, dropout_odds)

    # Rounded values line up exactly by chance, and must not pass for a perfect line.
    step = np.diff(np.unique(points.y[is_measured])).min(initial=1)
    exact = points._replace(
        x_variance=0 * points.x,
        y_variance=points.y_variance + step**2 / 12,
        covariance=0 * points.x,
    )
    measured = exact.select(is_measured)
    pilot = find_pilot_lines(measured)[0]
    repeated_values = _find_repeated_values(measured.y, pilot.compute_residuals(measured))
    is_repeated = is_measured & np.isin(points.y, repeated_values)
    residuals = pilot.compute_residuals(exact)
    is_inlier = is_measured & ~is_repeated & (abs(residuals.value) < MAX_INLIER_SDS * residuals.sd)
    for value in repeated_values:
        is_tied = is_repeated & (points.y == value)
        sign = 1 if value < np.median(np.unique(measured.y)) else -1
        # Where the line is far from the value, a tied point is a dropout, and not saturated.
        is_far = sign * (points.y - residuals.value - value) > MAX_INLIER_SDS * residuals.sd
        beyond_count = np.sum(sign * (value - points.y[is_inlier]) > 0)
        if beyond_count <= 0.02 * is_tied.sum():
            limit_sign[is_tied & ~is_far] = sign
            dropout_odds[is_tied] = np.sum(is_tied & is_far) / max(np.sum(is_inlier & is_far), 1)
    is_excluded = is_sentinel | (is_repeated & (limit_sign == 0))
    return Screening(is_sentinel | is_repeated, is_excluded, limit_sign, dropout_odds)


def _find_x_sentinels(points: Points) -> Mask:
    """Isolated values of x with ordinary y."""
    x, y = points.x, points.y
    distances = np.abs(x - np.median(x))
    ordered = np.sort(distances)[x.size // 2 :]
    for inner in ordered[:-1][ordered[1:] > 2 * SENTINEL_X_RANGES * ordered[:-1]]:
        is_far = distances > inner
        is_near = ~is_far & (points.limit_sign == 0)
        if (
            np.unique(x[is_far]).size <= MAX_SENTINEL_X_VALUES < np.unique(x[is_near]).size
            and y[is_near].min() <= np.median(y[is_far]) <= y[is_near].max()
            and np.ptp(y[is_near]) > 0
        ):
            return is_far
    return np.full(x.size, False)


def _find_repeated_values(y: Floats, residuals: Residuals) -> list[float]:
    """The values of y that repeat more than their neighbours do, and than the line predicts."""
    values, labels, counts = np.unique(y, return_inverse=True, return_counts=True)
    if values.size <= NEIGHBOUR_COUNT:
        return []
    windows = sliding_window_view(
        np.pad(counts, NEIGHBOUR_COUNT, "reflect"), 2 * NEIGHBOUR_COUNT + 1
    )
    neighbour_counts = np.median(np.delete(windows, NEIGHBOUR_COUNT, axis=1), axis=1)
    is_candidate = counts >= np.maximum(MIN_REPEAT_COUNT, MIN_NEIGHBOUR_RATIO * neighbour_counts)
    gaps = np.pad(np.diff(values), 1, constant_values=np.inf)
    half_widths = np.minimum(gaps[:-1], gaps[1:]) / 2
    predicted = y - residuals.value
    off_line_counts = np.bincount(labels, abs(residuals.value) > MAX_INLIER_SDS * residuals.sd)
    mean_squares = np.bincount(labels, (residuals.value / residuals.sd) ** 2) / counts
    is_candidate &= mean_squares > MAX_REPLICATE_SDS**2

    repeated = []
    # About 1,000 points estimate an expected count well enough.
    stride = max(1, y.size // 1000)
    order = np.argsort(predicted)[stride // 2 :: stride]
    for index in np.flatnonzero(is_candidate):
        edges = values[index] + np.array([[-1], [1]]) * half_widths[index]
        below, above = special.ndtr((edges - predicted[order]) / residuals.sd[order])
        expected_count = stride * np.sum(above - below)
        test_count = 1 if index in (0, values.size - 1) else 10 * y.size
        p_value = test_count * special.pdtrc(counts[index] - 1, expected_count)
        is_excess = counts[index] > MIN_PREDICTED_RATIO * expected_count
        if off_line_counts[index] > counts[index] / 2 or (
            is_excess and p_value < REPEAT_FALSE_POSITIVE_RATE
        ):
            repeated.append(values[index])
    return repeated

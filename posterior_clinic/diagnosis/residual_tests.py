"""Tests of residuals that should be independent standard normals.

Those that take residuals of shape (draws, rows) return the median of the draws' p-values. The
statistics of trends, change points and added terms are the fits', from `checks.patterns`.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import fft, special, stats

from posterior_clinic.arrays import Floats, Mask
from posterior_clinic.checks.patterns import Pattern, measure_change_point, measure_terms
from posterior_clinic.checks.series import compute_p_value

# The outlier search starts from the fit to this fraction of the rows.
CORE_FRACTION = 0.75
CORE_START_COUNT = 30
MAX_CORE_SEARCH_ROWS = 1000


class Test(NamedTuple):
    """A pattern's significance, and the fraction of the variance that it explains."""

    p_value: float
    explained_fraction: float


def compute_dispersion_p_value(scores: Floats) -> float:
    """The two-sided chi-squared test of the sum of squares."""
    distribution, total = stats.chi2(scores.shape[1]), np.median(np.sum(scores**2, axis=1))
    return float(2 * min(distribution.cdf(total), distribution.sf(total)))


def compute_normal_scores(values: Floats) -> Floats:
    """The normal quantiles of the ranks, with each row centred and scaled to unit length.

    The tests of patterns take these, so that outliers and scale do not matter.
    """
    scores = special.ndtri((stats.rankdata(values, axis=1) - 0.5) / values.shape[1])
    scores -= scores.mean(axis=1, keepdims=True)
    return np.nan_to_num(scores / np.linalg.norm(scores, axis=1, keepdims=True))


def compute_spread_scores(values: Floats) -> Floats:
    return compute_normal_scores(abs(values - np.median(values, axis=1, keepdims=True)))


def summarize_patterns(patterns: Iterable[Pattern]) -> Test:
    """The medians over the draws, each of whose residuals had unit length."""
    return Test(*np.median([(p.p_value, p.explained @ p.explained) for p in patterns], axis=0))


def measure_group_differences(scores: Floats, groups: Floats, x: Floats | None = None) -> Test:
    """Regress normal scores on each group's mean, or on its slope against `x`.

    This is `measure_terms` without its dense matrix, which thousands of groups would make huge.
    The explained fraction is net of what chance would explain.
    """
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    weights = np.ones(codes.size) if x is None else x - (np.bincount(codes, x) / sizes)[codes]
    norms = np.bincount(codes, weights**2)
    is_used = norms > 1e-12 * (1 if x is None else x @ x)
    sums = np.array([np.bincount(codes, weights * row)[is_used] for row in scores])
    fraction = min(float(np.median(np.sum(sums**2 / norms[is_used], axis=1))), 1 - 1e-12)
    term_count = int(is_used.sum()) - (x is None)
    p_value = compute_p_value(-codes.size / 2 * np.log1p(-fraction), codes.size, 0, term_count)
    return Test(p_value, fraction - term_count / codes.size)


def measure_sequence(scores: Floats) -> dict[str, Test]:
    """Test normal scores for lag-1 autocorrelation, and for a cycle by Fisher's test."""
    count = scores.shape[1]
    lags = (measure_terms(row[1:], np.ones((count - 1, 1)), row[:-1, None]) for row in scores)
    powers = abs(fft.rfft(scores)[:, 1 : (count + 1) // 2]) ** 2
    size, peak = powers.shape[1], np.median(np.nan_to_num(powers.max(axis=1) / powers.sum(axis=1)))
    cycle = Test(size * (1 - peak) ** (size - 1), peak)
    return {"autocorrelation": summarize_patterns(lags), "cycle": cycle}


def classify_trend(x: Floats, residuals: Floats) -> tuple[str, float]:
    """The shape with the lowest BIC, and the value of `x` from which the best step applies."""
    powers = np.vander(stats.zscore(x), 7, increasing=True)
    position = measure_change_point(residuals, powers[:, :2], x).location
    step = np.column_stack([powers[:, :2], x >= position])
    # The search for a step's position costs about two more parameters.
    shapes = {"line": (powers[:, :2], 1), "curve": (powers[:, :3], 2), "step": (step, 4)}
    scores = {}
    for shape, (terms, parameter_count) in (shapes | {"wave": (powers, 6)}).items():
        errors = residuals - measure_terms(residuals, powers[:, :1], terms).explained
        scores[shape] = x.size * np.log(errors.var()) + parameter_count * np.log(x.size)
    return min(scores, key=scores.__getitem__), position


def find_outliers(
    residuals: Floats,
    basis: Floats,
    false_positive_rate: float,
    rng: np.random.Generator,
    extra_variance: float = 0,
) -> tuple[Mask, Floats]:
    """Find the rows that a regression on `basis`, fitted to the others, cannot predict.

    Outliers drag a fit and inflate its noise, which hides them. So the search starts from a
    trimmed fit, and adds rows for as long as their studentised residuals pass a Bonferroni limit.
    Returns the outliers, and all rows' residuals from the fit to the others.
    """
    count, size = basis.shape
    is_kept = _select_core(residuals - basis @ _fit_trimmed(residuals, basis, rng))
    while True:
        inverse = np.linalg.inv(basis[is_kept].T @ basis[is_kept] + 1e-9 * np.eye(size))
        errors = residuals - basis @ (inverse @ (residuals[is_kept] @ basis[is_kept]))
        degrees_of_freedom = is_kept.sum() - size
        variance = errors[is_kept] @ errors[is_kept] / degrees_of_freedom + extra_variance
        limit = stats.t.isf(false_positive_rate / 2 / count, degrees_of_freedom)
        is_predicted = errors**2 <= limit**2 * variance * (1 + np.vecdot(basis @ inverse, basis))
        if not (is_predicted & ~is_kept).any():
            return ~is_kept, errors
        is_kept |= is_predicted


def _select_core(errors: Floats) -> Mask:
    return abs(errors) <= np.quantile(abs(errors), CORE_FRACTION, method="higher")


def _fit_trimmed(residuals: Floats, basis: Floats, rng: np.random.Generator) -> Floats:
    """Least trimmed squares, by concentration steps from random subsets of the rows."""
    rows = rng.permutation(len(basis))[:MAX_CORE_SEARCH_ROWS]
    residuals, basis = residuals[rows], basis[rows]
    fits = []
    for start in range(CORE_START_COUNT):
        is_core = rng.permutation(rows.size) <= (basis.shape[1] if start else rows.size)
        for _ in range(4):
            coefficients = np.linalg.lstsq(basis[is_core], residuals[is_core])[0]
            errors = residuals - basis @ coefficients
            is_core = _select_core(errors)
        fits.append((errors[is_core] @ errors[is_core], start, coefficients))
    return min(fits)[2]

"""What `fit_line` does where one line is slightly wrong, and where it is plainly wrong."""

import numpy as np
import pytest
from scipy import linalg, signal, stats

from posterior_clinic import ModelCheckError
from posterior_clinic.line import fit_line

X = np.random.default_rng(0).uniform(0, 10, 100)
NOISE = np.random.default_rng(1).normal(size=X.size)
ROW = np.arange(X.size)


@pytest.mark.parametrize(
    ("y", "options", "name", "message"),
    [
        (2 * X + 0.15 * X**2 + NOISE, {}, "trend", "pattern along x"),
        (np.exp(X / 2) + 0.01 * NOISE, {}, "trend", "transform x or y"),
        (np.interp(X, [0, 8, 10], [0, 24, 25]) + 0.1 * NOISE, {}, "trend", "below .* x = 9.9"),
        (2 * abs(X - 5) + 0.2 * NOISE, {}, "trend", "rows"),
        (2 * X + 10 * (ROW % 2) + NOISE, {}, "second line", "2 separate lines"),
        (2 * X + 10 * (ROW % 3) + NOISE, {}, "second line", "3 separate lines"),
        (2 * X + 500 * (ROW >= 60) + NOISE, {}, "second line", "indices 60–99"),
        (9 + 2 * X + NOISE / 2, {"fixed": {"intercept": 0}}, "constraint", "`fixed`"),
    ],
    ids=["parabola", "exponential", "kink", "vee", "two runs", "three runs", "far runs", "origin"],
)
def test_wrong_model_is_refused_for_what_is_seen(y, options, name, message):
    with pytest.raises(ModelCheckError, match=message) as raised:
        fit_line(X, y, **options, seed=0)
    assert [check.name for check in raised.value.checks] == [name]
    assert raised.value.checks[0].indices.size


def test_large_curve_is_refused():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 2000)
    with pytest.raises(ModelCheckError, match="pattern along x"):
        fit_line(x, rng.normal(2 * x + 0.2 * x**2), seed=0)


def test_curve_within_the_error_bars_is_answered():
    fit = fit_line(X, 2 * X + 0.1 * X**2 + 0.1 * NOISE, y_error=2, seed=0)
    assert "within the error bars" in fit.checks[0].message


def test_accepted_curve_is_widened():
    y = 2 * X + 0.15 * X**2 + 0.3 * NOISE
    fit = fit_line(X, y, accept_misfit=True, seed=0)
    assert not fit.checks[0].passed
    exact, draws = stats.linregress(X, y), fit.draws["slope"]
    assert draws.std() > 3 * exact.stderr
    assert abs(draws.median() - exact.slope) < 2 * draws.std()


@pytest.mark.parametrize("is_sorted", [True, False], ids=["along x", "along rows"])
def test_drift_widens_to_the_true_sampling_sd(is_sorted):
    rng, count, correlation = np.random.default_rng(0), 1000, 0.9
    x = rng.uniform(0, 10, count)
    x = np.sort(x) if is_sorted else x
    errors = signal.lfilter(
        [np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=count)
    )
    fit = fit_line(x, 1 + 2 * x + errors, seed=0)

    estimator = np.linalg.pinv(np.column_stack([x - np.median(x), np.ones(count)]))
    covariance = estimator @ linalg.toeplitz(correlation ** np.arange(count)) @ estimator.T
    # About 50 independent stretches measure the drift, and only the slowest of them count.
    assert 0.6 < fit.draws["height"].std() / np.sqrt(covariance[1, 1]) < 2.5
    assert fit.widening["intercept"] > 1.5
    unwidened = fit.unwidened_idata["posterior"]["height"].values
    assert unwidened.std() < 0.4 * np.sqrt(covariance[1, 1])
    assert unwidened.mean() == pytest.approx(fit.draws["height"].mean())


def test_sorting_by_y_does_not_widen_or_refuse():
    y = 2 * X + 6 * NOISE
    order = np.argsort(y)
    fit = fit_line(X[order], y[order], seed=0)
    assert fit.widening["slope"] < 1.3


@pytest.mark.parametrize("side", [1, -1], ids=["above in x", "below in x"])
def test_far_group_off_the_line_leaves_the_others_slope_in_the_interval(side):
    x = side * np.where(ROW < 5, 40 + X / 50, X)
    y = 1 + 2 * x + NOISE
    others = stats.linregress(x[5:], y[5:])
    y[:5] += others.intercept + others.slope * x[:5] - (1 + 2 * x[:5]) + 4 * 35 * others.stderr
    low, high = fit_line(x, y, seed=0).draws["slope"].quantile([0.05, 0.95])
    assert low < others.slope < high


@pytest.mark.parametrize("seed", range(12))
def test_noise_that_grows_to_both_sides_is_one_line(seed):
    """As in a sweep through zero, with an error that is a share of the reading."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-10, 10, 100)
    slopes = fit_line(x, rng.normal(2 * x, 0.02 + 0.1 * abs(x)), seed=0).draws["slope"]
    assert abs(slopes.mean() - 2) < 4 * slopes.std() < 0.1

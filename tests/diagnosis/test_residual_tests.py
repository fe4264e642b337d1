"""The residual tests keep their false positive rates on independent normal noise."""

import numpy as np
import pytest
from scipy import stats

from posterior_clinic.checks.patterns import measure_trend
from posterior_clinic.diagnosis.residual_tests import (
    classify_trend,
    compute_dispersion_p_value,
    compute_normal_scores,
    compute_spread_scores,
    find_outliers,
    measure_group_differences,
    measure_sequence,
    summarize_patterns,
)


@pytest.mark.parametrize("row_count", [12, 200])
def test_p_values_are_valid_under_null(row_count):
    samples = np.random.default_rng(0).normal(size=(400, 1, row_count))
    groups, x = np.arange(row_count) % 3, np.linspace(0, 1, row_count)
    intercept, p_values = np.ones((row_count, 1)), []
    for sample in samples:
        scores = compute_normal_scores(sample)
        tests = [
            summarize_patterns([measure_trend(scores[0], intercept, x)]),
            summarize_patterns([measure_trend(compute_spread_scores(sample)[0], intercept, x)]),
            measure_group_differences(scores, groups),
            measure_group_differences(scores, groups, x),
            *measure_sequence(scores).values(),
        ]
        p_values.append([compute_dispersion_p_value(sample), *(test.p_value for test in tests)])
    counts = np.sum(np.less(p_values, 0.05), axis=0)
    assert counts.max() <= stats.binom.isf(0.001, len(samples), 0.05)


def test_group_differences_agree_with_analysis_of_variance():
    groups = np.arange(60) % 4
    scores = compute_normal_scores(np.random.default_rng(0).normal(0.3 * groups, size=(1, 60)))
    expected = stats.f_oneway(*(scores[0, groups == level] for level in range(4))).pvalue
    assert measure_group_differences(scores, groups).p_value == pytest.approx(expected)


@pytest.mark.parametrize("shape", ["line", "curve", "step", "wave"])
def test_trend_is_classified(shape):
    x = np.linspace(-1, 1, 200)
    signal = {"line": x, "curve": 2 * x**2, "step": 2.0 * (x > 0.3), "wave": np.sin(5 * x)}[shape]
    assert classify_trend(x, np.random.default_rng(0).normal(signal, 0.3))[0] == shape


def test_outlier_search_keeps_its_rate_under_null():
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(30, 2))).Q
    count = sum(find_outliers(rng.normal(size=30), basis, 0.02, rng)[0].any() for _ in range(100))
    assert count <= stats.binom.isf(0.001, 100, 0.02)


def test_outlier_search_finds_masked_leverage_points():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=35), np.full(5, 8.0))
    y = np.append(3 * x[:35], np.zeros(5)) + rng.normal(size=40)
    basis = np.linalg.qr(np.vander(x, 2)).Q
    residuals = y - basis @ (y @ basis)
    assert abs(residuals[35:]).max() < 2 * residuals.std()
    is_outlier, _ = find_outliers(residuals, basis, 0.002, rng)
    assert list(np.flatnonzero(is_outlier)) == [35, 36, 37, 38, 39]

"""The kernel and the PyMC model, against a density written from the model's definition in SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from posterior_clinic.line import choose_priors, line_model, prepare_data
from posterior_clinic.line.density import LineDensity
from posterior_clinic.line.search import find_line_modes
from posterior_clinic.line.simulation import simulate_points

few_examples = settings(max_examples=5, deadline=None, derandomize=True)
TABLES = {
    "exact x": simulate_points(0, 15, outlier_fraction=0.2),
    "errors in x": simulate_points(0, 15, x_error=1, correlation=-0.6),
    "clusters": simulate_points(0, 20, x_error=0.5, cluster_fraction=0.25),
}


def make_density(table, **options):
    data = prepare_data(**table, **options)
    return LineDensity.from_data(data, choose_priors(data))


def compute_terms(density, point, index, y):
    """The joint densities of (x, y, inlier) and (x, y, outlier), from 2 x 2 covariances."""
    p, (x, _, x_variance, y_variance, covariance, *_) = (
        density.constrain(point),
        density.data.standard.select(index),
    )
    slope, scatter = p["slope"], p["scatter"] * (1 + p["scatter_gradient"] * x)
    outlier_sd = np.sqrt(p["outlier_width"] ** 2 + 16 * scatter**2 + 4 * y_variance)
    outlier = 0.95 * stats.norm.pdf(y, p["outlier_mean"], outlier_sd)
    outlier += 0.05 * stats.cauchy.pdf(
        y, 0, 2 * np.sqrt(density.priors.outlier_reach**2 + y_variance)
    )
    inlier = stats.norm.pdf(y, p["height"] + slope * x, np.sqrt(scatter**2 + y_variance))
    if components := density.list_components(p):
        inlier = x_density = 0
        for weight, mean, sd in components:
            xy = slope * sd**2 + covariance
            matrix = [[sd**2 + x_variance, xy], [xy, (slope * sd) ** 2 + scatter**2 + y_variance]]
            centre = mean, p["height"] + slope * mean
            inlier += weight * stats.multivariate_normal.pdf([x, y], centre, matrix)
            x_density += weight * stats.norm.pdf(x, mean, np.sqrt(sd**2 + x_variance))
        outlier *= x_density
    fraction = p[f"{'remote' if density.is_remote[index] else 'bulk'}_outlier_fraction"]
    return np.array([(1 - fraction) * inlier, fraction * outlier])


@pytest.mark.parametrize("name", TABLES)
@few_examples
@given(seed=st.integers(0, 1000))
def test_likelihood_and_outlier_probabilities_match_scipy(name, seed):
    density = make_density(TABLES[name])
    point = np.random.default_rng(seed).normal(0, 0.5, len(density.names))
    terms = np.array(
        [compute_terms(density, point, *pair) for pair in enumerate(density.data.standard.y)]
    )
    (value,), p_outlier = density.evaluate_points(point[None])
    assert value == pytest.approx(np.log(terms.sum(axis=1)).sum(), abs=1e-4)
    np.testing.assert_allclose(p_outlier, terms[:, 1] / terms.sum(axis=1), atol=1e-5)


@pytest.mark.parametrize("name", ["exact x", "errors in x"])
def test_limit_matches_quadrature_of_the_density(name):
    density = make_density(TABLES[name], upper_limit=np.arange(15) == 7)
    point = np.full(len(density.names), 0.3)
    expected, _ = integrate.quad_vec(
        lambda y: compute_terms(density, point, 7, y),
        -np.inf,
        density.data.standard.y[7],
        epsrel=1e-6,
    )
    (value,), p_outlier = LineDensity(density.data, density.priors, np.array([7])).evaluate_points(
        point[None]
    )
    assert value == pytest.approx(np.log(expected.sum()), abs=1e-5)
    assert p_outlier[7] == pytest.approx(expected[1] / expected.sum(), abs=1e-5)


@pytest.mark.parametrize("name", TABLES)
def test_line_model_has_the_sampled_density(name):
    density = make_density(TABLES[name], upper_limit=TABLES[name].index % 7 == 6)
    points = np.random.default_rng(0).normal(0, 0.5, (3, len(density.names)))
    compute_logp = line_model(density.data).compile_logp(mode="FAST_COMPILE")
    actual = [compute_logp({"scores": point}) for point in points]
    expected = density.compute_log_densities(points) - points.shape[1] * np.log(2 * np.pi) / 2
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_priors_follow_their_stated_distributions():
    data = prepare_data(**TABLES["exact x"])
    given = {"slope_mean": 2, "slope_sd": 0.5, "pivot": 0, "height_mean": 1, "height_sd": 3}
    density = LineDensity.from_data(data, choose_priors(data, given))
    values = density.constrain(np.random.default_rng(0).normal(size=(len(density.names), 2000)))
    slope = values["slope"] * data.y_axis.spread / data.x_axis.spread
    intercept = data.y_axis.from_standard(values["height"]) - slope * data.x_axis.centre
    assert stats.kstest(slope, stats.norm(2, 0.5).cdf).pvalue > 1e-3
    assert stats.kstest(intercept, stats.norm(1, 3).cdf).pvalue > 1e-3
    low, high = 1 + np.outer(density.x_range, values["scatter_gradient"])
    np.testing.assert_allclose(high / low, values["scatter_growth"])


def test_mode_of_many_points_is_found_despite_rounding_error():
    data = prepare_data(**simulate_points(0, 100_000, outlier_fraction=0.15))
    density, rng = LineDensity.from_data(data, choose_priors(data)), np.random.default_rng(0)
    mode = find_line_modes(density, rng)[0]
    drops = mode.log_density - density.compute_log_densities(mode.draw_points(100, rng))
    # Where Laplace's approximation holds, twice the drop is chi-squared.
    assert stats.kstest(2 * drops, stats.chi2(mode.point.size).cdf).pvalue > 1e-4

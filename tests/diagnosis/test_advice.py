"""Faults that need draws. Each model makes the advised change if `is_fixed`."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import special, stats

from posterior_clinic import diagnose_model
from posterior_clinic.diagnosis.graph import ModelGraph
from posterior_clinic.diagnosis.space import draw_starts

ROW_COUNT = 200
RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, ROW_COUNT))
GROUP = RNG.integers(3, size=ROW_COUNT)
UNIFORMS = special.ndtr(NOISE)
TABLE = pd.DataFrame({"age": X, "site": np.array(list("abc"))[GROUP]})
CASES = []


def expect_finding(code, *phrases):
    def register_case(function):
        CASES.append(pytest.param(function, code, phrases, id=function.__name__[4:]))
        return function

    return register_case


def draw_by_importance(model):
    """Resample an adapted Student-t proposal, which needs no compilation."""
    rng = np.random.default_rng(0)
    space = draw_starts(ModelGraph(model), rng)
    points = np.hstack([space.draw_prior(name)[:1500] for name in space.columns])
    log_weights = space.compute_log_density(points, without=space.columns)
    for _ in range(30):
        # The weights are flattened until enough points share them to give a covariance.
        for power in 0.6 ** np.arange(60):
            weights = special.softmax(power * log_weights)
            if 1 / (weights @ weights) > 60:
                break
        proposal = stats.multivariate_t(weights @ points, np.cov(points.T, aweights=weights), df=8)
        points = proposal.rvs(8000 if power == 1 else 1500, rng).reshape(-1, points.shape[1])
        log_weights = space.compute_log_density(points) - proposal.logpdf(points)
        if power == 1:
            break
    weights = special.softmax(log_weights)
    assert 1 / (weights @ weights) > 500
    arrays = zip(
        space.columns, space.split_points(rng.choice(points, 1000, p=weights)), strict=True
    )
    variables = {
        name: (("chain", "draw", f"{name}_dim_0")[: a.ndim + 1], a.reshape(2, 500, *a.shape[1:]))
        for name, a in arrays
    }
    posterior = xr.Dataset(variables, attrs={"sampling_time": np.inf})
    return xr.DataTree.from_dict({"posterior": posterior})


def build_line(x=X, intercept_sd=5):
    return pm.Normal("intercept", 0, intercept_sd) + pm.Normal("slope", 0, 5) * pm.Data("x", x)


def build_normal(mean):
    return {"mu": mean, "sigma": pm.HalfNormal("noise", 5)}


def observe_normal(mean, y):
    pm.Normal("y", **build_normal(mean), observed=y)


@expect_finding("unscaled_predictor", "The mean of the column age is 2000", "intercept")
def add_uncentred_year(is_fixed):
    observe_normal(build_line(X if is_fixed else 2000 + X), 2 * X + NOISE)


@expect_finding("unscaled_predictor", "an effect of only")
def add_tiny_predictor(is_fixed):
    observe_normal(build_line(X if is_fixed else 1e-5 * X), X + NOISE)


@expect_finding("non_identifiable", "Remove or fix")
def add_second_intercept(is_fixed):
    observe_normal(build_line() + (0 if is_fixed else pm.Normal("level", 0, 5)), X + NOISE)


@expect_finding("multimodal", "pm.HalfNormal('root'")
def add_mirrored_root(is_fixed):
    observe_normal(
        (pm.HalfNormal("root", 2) if is_fixed else pm.Normal("root", 0, 2)) ** 2, 0.4 + NOISE
    )


@expect_finding("prior_bound", "pm.HalfNormal('level'")
def add_capped_level(is_fixed):
    observe_normal(
        pm.HalfNormal("level", 4) if is_fixed else pm.Uniform("level", 0, 2), 2.5 + NOISE
    )


@expect_finding("prior_data_conflict", "pm.Normal('level'")
def add_narrow_prior(is_fixed):
    observe_normal(pm.Normal("level", 0, 5 if is_fixed else 0.1), 0.6 + NOISE)


@expect_finding("prior_data_conflict", "pm.Normal('log_median'")
def add_prior_on_data_scale(is_fixed):
    log_median = pm.Normal("log_median", 0 if is_fixed else 20, 3)
    pm.LogNormal("y", log_median, 1, observed=np.exp(3 + NOISE))


@expect_finding("prior_unchanged", "a predictor may be zero")
def add_empty_indicator(is_fixed):
    observe_normal(build_line((GROUP == 1) * is_fixed), NOISE)


@expect_finding("likelihood_mismatch", "positive and skewed", "pm.LogNormal('y'")
def add_skewed_outcome(is_fixed):
    family = pm.LogNormal if is_fixed else pm.Normal
    family("y", **build_normal(build_line()), observed=np.exp(0.5 * X + 0.8 * NOISE))


@expect_finding("likelihood_mismatch", "holds counts", "pm.NegativeBinomial('y'")
def add_counts_under_normal(is_fixed):
    y = stats.nbinom.ppf(UNIFORMS, 2, 2 / (2 + np.exp(0.5 * X)))
    if not is_fixed:
        return observe_normal(build_line(), y)
    alpha = pm.Exponential("alpha", 0.1)
    return pm.NegativeBinomial("y", mu=pm.math.exp(build_line()), alpha=alpha, observed=y)


@expect_finding("likelihood_mismatch", "censored", "lower=None, upper=1.0")
def add_censored_outcome(is_fixed):
    y, parameters = np.minimum(X + NOISE, 1), build_normal(build_line())
    if is_fixed:
        return pm.Censored("y", pm.Normal.dist(**parameters), lower=None, upper=1.0, observed=y)
    return pm.Normal("y", **parameters, observed=y)


@expect_finding("likelihood_mismatch", "truncated", "pm.Truncated('y', pm.Normal.dist(…), upper=")
def add_truncated_outcome(is_fixed):
    y, parameters = stats.truncnorm.ppf(UNIFORMS, -np.inf, 0.5 - X, X), build_normal(build_line())
    if is_fixed:
        return pm.TruncatedNormal("y", **parameters, upper=0.5, observed=y)
    return pm.Normal("y", **parameters, observed=y)


@expect_finding("likelihood_mismatch", "pm.Truncated('y', pm.Poisson.dist(…), lower=1")
def add_unseen_zeros(is_fixed):
    y, rate = (
        stats.poisson.ppf(np.exp(-1) + (1 - np.exp(-1)) * UNIFORMS, 1),
        pm.HalfNormal("rate", 5),
    )
    if is_fixed:
        return pm.Truncated("y", pm.Poisson.dist(rate), lower=1, observed=y)
    return pm.Poisson("y", rate, observed=y)


@expect_finding("likelihood_mismatch", "excess zeros", "pm.ZeroInflatedPoisson('y'")
def add_excess_zeros(is_fixed):
    y = stats.poisson.ppf(UNIFORMS, 4) * (np.random.default_rng(1).random(ROW_COUNT) < 0.7)
    if is_fixed:
        return pm.ZeroInflatedPoisson(
            "y", pm.Beta("psi", 1, 1), pm.HalfNormal("rate", 5), observed=y
        )
    return pm.Poisson("y", pm.HalfNormal("rate", 5), observed=y)


@expect_finding("dispersion_mismatch", "pm.BetaBinomial('y'")
def add_overdispersed_binomial(is_fixed):
    y, p = stats.betabinom.ppf(UNIFORMS[:60], 30, 6, 6), pm.Beta("p", 1, 1)
    if is_fixed:
        kappa = pm.HalfNormal("kappa", 30)
        return pm.BetaBinomial("y", n=30, alpha=p * kappa, beta=(1 - p) * kappa, observed=y)
    return pm.Binomial("y", 30, p, observed=y)


@expect_finding("outliers", "row 7", "pm.StudentT('y'")
def add_outlier(is_fixed):
    y, parameters = NOISE + 9 * (np.arange(ROW_COUNT) == 7), build_normal(pm.Normal("level"))
    if is_fixed:
        return pm.StudentT("y", nu=pm.Gamma("nu", 2, 0.1), **parameters, observed=y)
    return pm.Normal("y", **parameters, observed=y)


@expect_finding("residual_pattern", "a curve against the column age", "** 2")
def add_omitted_square(is_fixed):
    square = pm.Normal("curvature") * (X - X.mean()) ** 2 if is_fixed else 0
    observe_normal(build_line() + square, X + 0.5 * X**2 + NOISE)


@expect_finding("residual_pattern", "above their predictions", "mu += pm.Normal('intercept'")
def add_omitted_intercept(is_fixed):
    observe_normal(build_line() if is_fixed else pm.Normal("slope", 0, 5) * X, 3 + X + NOISE)


@expect_finding("residual_pattern", "times their predictions", "scale_factor")
def add_omitted_scale_factor(is_fixed):
    curve = pm.math.exp(-((X - pm.Normal("centre")) ** 2))
    factor = pm.LogNormal("scale_factor") if is_fixed else 1
    observe_normal(factor * curve, 1.3 * np.exp(-(X**2)) + 0.05 * NOISE)


@expect_finding("residual_pattern", "3 levels of the column site", "omits")
def add_omitted_group(is_fixed):
    effect = pm.Normal("effect", 0, 3, shape=3)[GROUP] if is_fixed else pm.Normal("level", 0, 3)
    observe_normal(effect, 0.7 * GROUP + NOISE)


@expect_finding("residual_pattern", "change in spread along the column age")
def add_growing_noise(is_fixed):
    sigma = pm.math.exp(pm.Normal("log_sigma") + (pm.Normal("growth") * X if is_fixed else 0))
    pm.Normal("y", build_line(), sigma, observed=np.exp(0.5 * X) * NOISE)


def get_report(model, idata, **options):
    report = diagnose_model(model, idata, seed=0, **options)
    assert not any("Error" in reason for reason in report.skipped.values()), report
    assert "has no residuals" not in str(report.skipped)
    return report


@pytest.mark.parametrize(("add_variables", "code", "phrases"), CASES)
def test_advised_change_removes_finding(add_variables, code, phrases):
    reports = []
    for is_fixed in False, True:
        with pm.Model() as model:
            add_variables(is_fixed)
        table = TABLE[: ModelGraph(model).get_data("y").size]
        reports.append(get_report(model, draw_by_importance(model), data=table))
    first = reports[0].findings[0]
    assert first.code == code, reports[0]
    assert all(phrase in first.message for phrase in phrases), reports[0]
    assert reports[1].findings == [], reports[1]


def sample_posterior(model, **options):
    return pm.sample(model=model, chains=4, cores=1, random_seed=1, quiet=True, **options)


def test_non_centring_removes_funnel():
    reports = []
    for is_fixed in False, True:
        with pm.Model() as model:
            scale = pm.HalfNormal("scale", 1)
            if is_fixed:
                effect = scale * pm.Normal("effect_offset", 0, 1, shape=20)
            else:
                effect = pm.Normal("effect", 0, scale, shape=20)
            pm.Normal("y", effect, 1, observed=NOISE[:20])
        reports.append(get_report(model, sample_posterior(model)))
    assert reports[0].findings[0].code == "funnel"
    assert reports[0].findings[0].fix.endswith("scale * pm.Normal('effect_offset', 0, 1, shape=20)")
    assert reports[1].findings == []


def test_sampler_advice_names_only_deficient_settings():
    with pm.Model() as model:
        observe_normal(build_line(), X + NOISE)
    (finding,) = get_report(model, sample_posterior(model, draws=20)).findings
    assert (finding.code, finding.fix) == ("not_converged", "pm.sample(draws=1000)")
    assert "tandardis" not in finding.message
    assert get_report(model, sample_posterior(model, draws=1000)).findings == []

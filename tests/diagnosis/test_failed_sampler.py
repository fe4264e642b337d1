"""The advice on a failed sampler, from synthetic chains that disagree."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from posterior_clinic import diagnose_model
from posterior_clinic.checks.convergence import assess_convergence, format_number

CHAIN_INDICES = np.arange(4)[:, None] * np.ones(400, dtype=int)
DRIFTING_DRAWS = np.random.default_rng(0).normal(0, 0.01, (4, 400)).cumsum(axis=1)


def create_idata(posterior, **statistics):
    statistics = {name: np.broadcast_to(value, (4, 400)) for name, value in statistics.items()}
    return az.from_dict({"posterior": posterior, "sample_stats": statistics})


@pytest.mark.parametrize(
    ("value", "specification", "expected"),
    [(1.0123, ".3f", "1.012"), (12345.6, ",.0f", "12,346"), (7.15e50, ",.0f", "7.15e+50")],
)
def test_only_huge_numbers_use_scientific_notation(value, specification, expected):
    assert format_number(value, specification) == expected


def test_stuck_chains_print_short_numbers():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mean"), observed=np.zeros(3))
    idata = create_idata({"mean": 1.0 * CHAIN_INDICES}, logp=-1e50 * CHAIN_INDICES)
    report = diagnose_model(model, idata, seed=0)
    assert "3e+50 below" in report.findings[0].message
    with np.errstate(divide="ignore", invalid="ignore"):
        text = f"{report.sampler_summary} {assess_convergence(idata)}"
    assert max(map(len, text.split())) < 15


def test_missing_likelihood_explains_failed_sampler():
    with pm.Model() as model:
        pm.Binomial("count", 100, pm.Beta("rate", 1, 1))
    idata = create_idata({"rate": 0.5 + DRIFTING_DRAWS / 2, "count": CHAIN_INDICES}, accepted=1)
    assert [f.code for f in diagnose_model(model, idata, seed=0).findings] == ["no_likelihood"]


@pytest.mark.parametrize("has_nuts", [True, False])
def test_step_argument_is_reported_only_if_it_replaced_nuts(has_nuts):
    with pm.Model() as model:
        rate = pm.math.exp(pm.Normal("log_rate"))
        pm.Poisson("count", rate, observed=[1, 0, 2])
        pm.Poisson("forecast", rate)
    draws = {"log_rate": DRIFTING_DRAWS, "forecast": CHAIN_INDICES}
    idata = create_idata(draws, accepted=1, **({"tree_depth": 2} if has_nuts else {}))
    (finding,) = diagnose_model(model, idata, seed=0).findings
    assert ("Remove `step=`" in finding.message) != has_nuts
    assert ("var_names=['forecast']" in finding.fix) == has_nuts


def test_column_under_multivariate_likelihood_is_found_with_draws():
    with pm.Model() as model:
        pm.MvNormal("y", pm.Normal("mean") * np.ones(5), np.eye(5), observed=np.ones((5, 1)))
    report = diagnose_model(model, create_idata({"mean": DRIFTING_DRAWS}, tree_depth=2))
    assert [finding.code for finding in report.findings] == ["shape_mismatch"]


def test_extreme_values_explain_failed_sampler():
    y = np.append(np.random.default_rng(0).normal(size=30), [1e25, -1e26])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mean"), observed=y)
    idata = create_idata({"mean": DRIFTING_DRAWS + CHAIN_INDICES}, diverging=True, tree_depth=1)
    (finding,) = diagnose_model(model, idata, seed=0).findings
    assert (finding.code, finding.rows) == ("outliers", (30, 31))


def test_probability_that_rounds_to_one_needs_log_odds():
    with pm.Model() as model:
        pm.Binomial("y", 40, pm.Beta("p", 0.2, 2e-5), observed=40)
    draws = 1 - np.exp(-np.random.default_rng(0).uniform(4, 36, (4, 400)))
    idata = create_idata({"p": draws}, diverging=True, tree_depth=3)
    finding = diagnose_model(model, idata, seed=0).findings[0]
    assert finding.fix == "p = pm.math.sigmoid(pm.Normal('p_log_odds', …, 1.5))"


def test_group_effects_beside_intercept_are_advised_to_sum_to_zero(fit_linear_model):
    groups, y = np.arange(60) % 3, np.random.default_rng(0).normal(size=60)
    _, idata = fit_linear_model(np.column_stack([np.ones(60), np.eye(3)[groups]]), y)
    with pm.Model() as model:
        mean = pm.Normal("intercept", 0, 10) + pm.Normal("effect", 0, 10, shape=3)[groups]
        pm.Normal("y", mean, observed=y)
    draws = idata["posterior"]["beta"].to_numpy()
    idata = az.from_dict({"posterior": {"intercept": draws[..., 0], "effect": draws[..., 1:]}})
    assert diagnose_model(model, idata, seed=0).findings[0].fix.startswith("pm.ZeroSumNormal")


def create_drifting_idata(**shapes):
    rng = np.random.default_rng(0)
    draws = {name: rng.normal(1, 0.1, (4, 400, *shape)) for name, shape in shapes.items()}
    return create_idata(draws | {"noise": np.exp(DRIFTING_DRAWS + CHAIN_INDICES)}, tree_depth=3)


@pytest.mark.parametrize(
    ("shape", "is_cumulative", "is_reported"),
    [((20,), False, True), ((20,), True, False), ((), False, False)],
)
def test_independent_effect_for_each_row_competes_with_noise(shape, is_cumulative, is_reported):
    with pm.Model() as model:
        effect = pm.Normal("effect", shape=shape)
        mean = effect.cumsum() if is_cumulative else effect
        pm.Normal("y", mean, pm.HalfNormal("noise"), observed=np.linspace(0, 2, 20))
    findings = diagnose_model(model, create_drifting_idata(effect=shape), seed=0).findings
    assert any("for each of the 20" in finding.message for finding in findings) == is_reported


@pytest.mark.parametrize("is_triangular", [False, True])
def test_free_loadings_can_rotate(is_triangular):
    with pm.Model() as model:
        loadings = pm.Normal("loadings", shape=(4, 2))
        loadings = pt.tril(loadings) if is_triangular else loadings
        mean = pm.Normal("factors", shape=(10, 2)) @ loadings.T
        y = np.random.default_rng(0).normal(size=(10, 4))
        pm.Normal("y", mean, pm.HalfNormal("noise"), observed=y)
    report = diagnose_model(model, create_drifting_idata(loadings=(4, 2), factors=(10, 2)), seed=0)
    assert ("rotation" in str(report)) != is_triangular


def test_support_that_depends_on_positive_parameter_explains_divergences():
    y = np.random.default_rng(0).uniform(0, 7, 30)
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.HalfFlat("limit", initval=50), observed=y)
    # Under a flat prior, the posterior is a Pareto distribution.
    draws = y.max() * (1 + np.random.default_rng(1).pareto(y.size - 1, (4, 400)))
    idata = create_idata({"limit": draws}, diverging=True, tree_depth=2)
    (finding,) = diagnose_model(model, idata, seed=0).findings
    assert finding.code == "invalid_log_density"
    assert finding.fix.endswith("lower=data.max())")

"""Faults that need no draws. Each model makes the advised change if `is_fixed`."""

import warnings
from contextlib import nullcontext

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pymc.exceptions import ImputationWarning
from pytensor.graph import Op

from posterior_clinic import diagnose_model

X = np.linspace(-2, 2, 20)
Y = 1 + 2 * X + np.random.default_rng(0).normal(size=20)
GROUP = np.arange(20) % 4
CASES = []


def expect_finding(code, *phrases):
    def register_case(function):
        CASES.append(pytest.param(function, code, phrases, id=function.__name__[4:]))
        return function

    return register_case


def observe_normal(mean, y=Y, **options):
    pm.Normal("y", mean, pm.HalfNormal("noise"), observed=y, **options)


@expect_finding("shape_mismatch", "(20, 1)", "(20,)", "ravel()")
def add_observed_column(is_fixed):
    observe_normal(pm.Normal("slope") * X, Y if is_fixed else Y[:, None])


@expect_finding("shape_mismatch", "(20, 20)", "ravel()")
def add_column_in_potential(is_fixed):
    errors = pm.Normal.dist(pm.Normal("slope") * X)
    pm.Potential("y", pm.logp(errors, Y if is_fixed else Y[:, None]).sum())


@expect_finding("shape_mismatch", "(20, 1)")
def add_column_in_custom_distribution(is_fixed):
    def logp(value, mean):
        return -((value - mean) ** 2)

    y = pm.Data("data", Y if is_fixed else Y[:, None])
    pm.CustomDist("y", pm.Normal("slope") * pm.Data("x", X), logp=logp, observed=y)


@expect_finding("shape_mismatch", "(20, 1)", "(20,)", "ravel()")
def add_column_in_gaussian_process(is_fixed):
    process = pm.gp.Marginal(cov_func=pm.gp.cov.ExpQuad(1, pm.Gamma("length", 2, 1)))
    process.marginal_likelihood("y", X[:, None], Y if is_fixed else Y[:, None], pm.HalfNormal("sd"))


@expect_finding("shape_mismatch", "effect", "(4,)", "[group_index]")
def add_effects_without_index(is_fixed):
    pm.modelcontext(None).add_coords({"group": range(4)})
    effect = pm.Normal("effect", dims="group")
    observe_normal(effect[GROUP] if is_fixed else effect)


@expect_finding("shape_mismatch", "1 to 4", "effect[index - 1]")
def add_index_from_one(is_fixed):
    observe_normal(pm.Normal("effect", shape=4)[pm.Data("index", GROUP + 1 - is_fixed)])


@expect_finding("shape_mismatch", "(20,)", "(15,)", "set_data")
def add_stale_data(is_fixed):
    observe_normal(pm.Normal("slope") * pm.Data("x", X) + pm.Data("offset", X), pm.Data("data", Y))
    pm.set_data({"x": X[:15], "data": Y[:15]} | ({"offset": X[:15]} if is_fixed else {}))


@expect_finding("shape_mismatch", "'group' has length 4")
def add_deterministic_with_wrong_dims(is_fixed):
    pm.modelcontext(None).add_coords({"group": range(4), "row": range(20)})
    observe_normal(
        pm.Deterministic("mean", pm.Normal("slope") * X, dims="row" if is_fixed else "group")
    )


@expect_finding("shape_mismatch", "effect")
def add_prior_with_wrong_dims(is_fixed):
    pm.modelcontext(None).add_coords({"group": range(4)})
    means = pm.Data("means", np.zeros(4 if is_fixed else 3))
    observe_normal(pm.Normal("effect", means, dims="group")[GROUP])


@expect_finding("shape_mismatch", "one call")
def add_separate_minibatches(is_fixed):
    separate = (pm.Minibatch(values, batch_size=8) for values in (X, Y))
    x, y = pm.Minibatch(X, Y, batch_size=8) if is_fixed else separate
    observe_normal(pm.Normal("slope") * x, y, total_size=20)


@expect_finding("invalid_log_density", "ordered", "initval=np.linspace(-1, 1, 3)")
def add_ordered_without_initval(is_fixed):
    options = {"initval": np.linspace(-1, 1, 3)} if is_fixed else {}
    cuts = pm.Normal("cuts", shape=3, transform=pm.distributions.transforms.ordered, **options)
    pm.OrderedLogistic("y", pm.Normal("slope") * X, cuts, observed=GROUP)


@expect_finding("invalid_log_density", "initval")
def add_initval_outside_support(is_fixed):
    observe_normal(pm.Uniform("level", 0, 1, initval=0.5 if is_fixed else 2))


@expect_finding("invalid_log_density", "jittered", "pm.HalfNormal('noise'")
def add_scale_that_can_be_negative(is_fixed):
    noise = pm.HalfNormal("noise") if is_fixed else pm.Normal("noise", 0.1)
    pm.Normal("y", 0, noise, observed=Y)


@expect_finding("invalid_log_density", "pm.math.sigmoid(")
def add_probability_without_link(is_fixed):
    linear = 0.5 + pm.Normal("slope", 1) * pm.Data("x", X)
    pm.Bernoulli("y", pm.math.sigmoid(linear) if is_fixed else linear, observed=GROUP % 2)


@expect_finding("invalid_log_density", "NaN", "row 3", "Missing values")
def add_nan_that_is_not_imputed(is_fixed):
    y = np.where(np.arange(20) == 3, np.nan, Y)
    with warnings.catch_warnings(action="ignore", category=ImputationWarning):
        observe_normal(
            pm.Normal("slope") * X, np.ma.masked_invalid(y) if is_fixed else pt.as_tensor(y)
        )


@expect_finding("invalid_log_density", "overflows", "x.std()")
def add_overflowing_link(is_fixed):
    year = pm.Data("year", X if is_fixed else 2000 + 5 * X)
    pm.Poisson("y", pm.math.exp(pm.Normal("slope", 1) * year), observed=GROUP)


@expect_finding("invalid_log_density", "log(rate)")
def add_logarithm_of_negative_parameter(is_fixed):
    observe_normal(pm.math.log(pm.HalfNormal("rate") if is_fixed else pm.Normal("rate", -1)))


@expect_finding("invalid_log_density", "sqrt(", "`pm.math.exp` as the inverse link")
def add_link_with_restricted_domain(is_fixed):
    observe_normal((pm.math.exp if is_fixed else pm.math.sqrt)(pm.Normal("slope", 1) * X))


@expect_finding("invalid_log_density", "from 0 to 3", "data - 1")
def add_categories_from_one(is_fixed):
    pm.Categorical("y", pm.Dirichlet("shares", np.ones(4)), observed=GROUP + 1 - is_fixed)


@expect_finding("invalid_log_density", "from 0 to 1", "pm.Bernoulli('y', …, observed=data - 1)")
def add_binary_outcome_from_one(is_fixed):
    pm.Bernoulli("y", logit_p=pm.Normal("slope") * X, observed=GROUP % 2 + 1 - is_fixed)


@expect_finding("invalid_log_density", "only -1.23456 to inf", "np.clip(data, -1.23456, np.inf)")
def add_data_beyond_censoring_bound(is_fixed):
    y = np.clip(Y, -1.23456, np.inf) if is_fixed else Y
    pm.Censored("y", pm.Normal.dist(pm.Normal("slope") * X), -1.23456, None, observed=y)


@expect_finding("invalid_log_density", "only -1 to 9", "sets that bound")
def add_data_beyond_truncation_bound(is_fixed):
    latent = pm.Laplace.dist(pm.Normal("level"), 1)
    pm.Truncated("y", latent, -9 if is_fixed else -1, 9, observed=Y)


@expect_finding("invalid_log_density", "only 0 to 2", "sets that bound")
def add_more_successes_than_trials(is_fixed):
    pm.BetaBinomial("y", n=2 + is_fixed, alpha=pm.HalfNormal("alpha"), beta=1, observed=GROUP)


@expect_finding("invalid_log_density", "`p` is 20", "order")
def add_swapped_binomial_arguments(is_fixed):
    p = pm.Beta("share", 2, 2)
    pm.Binomial("y", *((20, p) if is_fixed else (p, 20)), observed=GROUP)


@expect_finding("invalid_log_density", "pm.HurdleGamma")
def add_zeros_under_gamma(is_fixed):
    options = {"alpha": 2, "beta": pm.HalfNormal("rate"), "observed": GROUP * 1.5}
    if is_fixed:
        pm.HurdleGamma("y", psi=pm.Beta("psi", 1, 1), **options)
    else:
        pm.Gamma("y", **options)


@expect_finding("invalid_log_density", "trials", "initval")
def add_latent_count_below_data(is_fixed):
    trials = pm.Poisson("trials", 2, initval=5 if is_fixed else None)
    pm.Binomial("y", trials, pm.Beta("p", 2, 2), observed=GROUP)


@expect_finding("invalid_log_density", "LKJCholeskyCov")
def add_covariance_from_free_elements(is_fixed):
    if is_fixed:
        options = {"chol": pm.LKJCholeskyCov("root", 2, 2, pm.HalfNormal.dist())[0]}
    else:
        options = {"cov": pm.Normal("covariance", shape=(2, 2))}
    pm.MvNormal("y", np.zeros(2), observed=Y.reshape(10, 2), **options)


@expect_finding("invalid_log_density", "named variable")
def add_unregistered_variable(is_fixed):
    observe_normal(pm.Normal("level") if is_fixed else pm.Normal.dist())


@expect_finding(
    "invalid_gradient", "** power", "rows 0, 4, 8", "pm.math.maximum(carry * spend, 1e-12)"
)
def add_root_at_zero(is_fixed):
    stock = pm.Beta("carry", 2, 2) * pm.Data("spend", GROUP)
    observe_normal((pm.math.maximum(stock, 1e-12) if is_fixed else stock) ** pm.Beta("power", 2, 2))


@expect_finding("invalid_log_density", "jittered start", "IndexError", "priors of position")
def add_index_that_jitter_moves_out_of_range(is_fixed):
    position = pm.Uniform("position", 0, 19) if is_fixed else pm.Normal("position", 19.8)
    index = position.astype("int64")
    observe_normal(pt.interp(position, np.arange(20.0), Y) if is_fixed else pt.as_tensor(Y)[index])


@expect_finding("disconnected_parameter", "effect[4]", "pm.Normal('effect', 0, …, shape=5)")
def add_unused_level_with_flat_prior(is_fixed):
    observe_normal((pm.Normal if is_fixed else pm.Flat)("effect", shape=5)[GROUP])


@expect_finding("invalid_log_density", "rounds to 0 or 1", "x.std()")
def add_saturated_probit(is_fixed):
    income = pm.Data("income", X if is_fixed else 50_000 + 10_000 * X)
    pm.Bernoulli("y", pm.math.invprobit(pm.Normal("slope") * income), observed=GROUP % 2)


@expect_finding("unbounded_density", "sign of fit", "pm.Potential('fit', -loss)")
def add_loss_as_potential(is_fixed):
    loss = ((Y - pm.Normal("slope") * X) ** 2).sum() / 2
    pm.Potential("fit", -loss if is_fixed else loss)


@expect_finding("invalid_gradient", "sqrt(")
def add_distance_to_itself(is_fixed):
    position = pm.Normal("position", shape=4)
    squares = (position[GROUP] - position[0]) ** 2
    observe_normal(pm.math.sqrt(pm.math.maximum(squares, 1e-12) if is_fixed else squares))


class Square(Op):
    itypes = otypes = (pt.dscalar,)

    def __init__(self, factor):
        self.factor = factor

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.asarray(inputs[0] ** 2)

    def pullback(self, inputs, outputs, cotangents):
        return [self.factor * inputs[0] * cotangents[0]]


@expect_finding("invalid_gradient", "finite differences")
def add_wrong_custom_gradient(is_fixed):
    observe_normal(Square(2 if is_fixed else -2)(pm.Normal("root", 3, 10)))


@expect_finding("discontinuous_density", "sigmoid((change - time) / width)")
def add_hard_switch(is_fixed):
    time, change = pm.Data("time", 100 * X), pm.Normal("change", 0, 100)
    weight = pm.math.sigmoid((change - time) / 5) if is_fixed else time < change
    observe_normal(pm.Normal("step", 3) * weight)


@expect_finding("discontinuous_density", "Interpolate")
def add_rounded_index(is_fixed):
    position = pm.Uniform("position", 0, 19)
    index = pt.as_tensor(Y)[position.astype("int64")]
    observe_normal(pt.interp(position, np.arange(20.0), Y) if is_fixed else index)


@expect_finding("unbounded_density", "noise[0]", "all are equal")
def add_constant_group(is_fixed):
    noise = pm.InverseGamma("noise", 3, 1, shape=4) if is_fixed else pm.HalfNormal("noise", shape=4)
    mean = pm.Normal("mean", shape=4)
    pm.Normal("y", mean[GROUP], noise[GROUP], observed=np.where(GROUP, Y, 1.5))


@expect_finding("unbounded_density", "fits them exactly")
def add_data_without_noise(is_fixed):
    observe_normal(pm.Normal("intercept") + pm.Normal("slope") * X, Y if is_fixed else 1 + 2 * X)


@expect_finding("unvectorized_variables", "pm.GaussianRandomWalk('level'")
def add_variable_per_step(is_fixed):
    if is_fixed:
        return observe_normal(pm.GaussianRandomWalk("level", init_dist=pm.Normal.dist(), shape=20))
    levels = [0]
    for step in range(20):
        levels.append(pm.Normal(f"level_{step}", levels[-1]))
    return observe_normal(pt.stack(levels[1:]))


@expect_finding("unvectorized_variables", "scan")
def add_unrolled_recurrence(is_fixed):
    rate, states = pm.Beta("rate", 2, 2), [pt.ones(())]
    if is_fixed:
        path = pytensor.scan(pt.mul, None, states, rate, n_steps=40, return_updates=False)
    else:
        for _ in range(40):
            states.append(rate * states[-1])
        path = pt.stack(states[1:])
    observe_normal(path, np.tile(Y, 2))


@expect_finding("unscaled_predictor", "spacing of 105", "white noise")
def add_kernel_on_raw_inputs(is_fixed):
    process = pm.gp.Marginal(cov_func=pm.gp.cov.ExpQuad(1, pm.Gamma("length", 2, 1)))
    process.marginal_likelihood("y", X[:, None] * (1 if is_fixed else 500), Y, pm.HalfNormal("sd"))


@expect_finding("separation", "by dose", "pm.Normal('slope', 0, 2.1)")
def add_separated_outcome(is_fixed):
    slope = pm.Normal("slope", 0, 2.1 if is_fixed else 100)
    linear = pm.Normal("intercept", 0, 100) + slope * pm.Data("dose", X)
    pm.Bernoulli("y", logit_p=linear, observed=X > 0.5)


@expect_finding("separation", "5 of the 20", "improper")
def add_group_without_events(is_fixed):
    effect = pm.Normal("effect", 0, 2.5, shape=4) if is_fixed else pm.Flat("effect", shape=4)
    pm.Binomial("y", 10, logit_p=effect[GROUP], observed=GROUP)


@expect_finding("likelihood_mismatch", "pm.Bernoulli('y'")
def add_binary_outcome_under_normal(is_fixed):
    linear = pm.Normal("slope") * X
    pm.Bernoulli("y", logit_p=linear, observed=GROUP % 2) if is_fixed else observe_normal(
        linear, GROUP % 2
    )


@expect_finding("likelihood_mismatch", "total_size")
def add_minibatch_without_total_size(is_fixed):
    batch = pm.Minibatch(Y, batch_size=8)
    with nullcontext() if is_fixed else pytest.warns(UserWarning, match="total_size"):
        observe_normal(pm.Normal("mean"), batch, total_size=20 if is_fixed else None)


@expect_finding("outliers", "rows 3, 11", "e+24 sds", "pm.StudentT('y'")
def add_extreme_values(is_fixed):
    y, mean = np.where(np.isin(np.arange(20), [3, 11]), 1e25, Y), pm.Normal("slope") * X
    pm.StudentT("y", nu=3, mu=mean, observed=y) if is_fixed else observe_normal(mean, y)


@expect_finding("no_likelihood", "observed=")
def add_outcome_without_data(is_fixed):
    observe_normal(pm.Normal("half") * X, Y if is_fixed else None)


@expect_finding("disconnected_parameter", "slope")
def add_unused_slope(is_fixed):
    pm.modelcontext(None).add_coords({"row": range(20)})
    x, y = (pmd.as_xtensor(values, dims=("row",)) for values in (X, Y))
    slope = pmd.Normal("slope")
    pmd.Normal("y", pmd.Normal("level") + (slope if is_fixed else 1) * x, 1, observed=y)


def get_report(add_variables, *arguments):
    with pm.Model() as model:
        add_variables(*arguments)
    report = diagnose_model(model, seed=0)
    assert not any("Error" in reason for reason in report.skipped.values()), report
    return report


@pytest.mark.parametrize(("add_variables", "code", "phrases"), CASES)
def test_advised_change_removes_finding(add_variables, code, phrases):
    report = get_report(add_variables, False)
    assert [finding.code for finding in report.findings] == [code], report
    assert all(phrase in report.findings[0].message for phrase in phrases), report
    fixed = get_report(add_variables, True)
    assert str(fixed).startswith("No findings. Not fully checked: anything that needs draws"), fixed


def test_continuous_switch_is_no_jump():
    def add_hinge():
        knot = pm.Normal("knot")
        observe_normal(pm.math.switch(knot < X, pm.Normal("slope") * (X - knot), 0))

    assert get_report(add_hinge).findings == []


def test_covariance_without_kernel_is_not_unscaled():
    def add_shared_error():
        covariance = np.diag(np.exp(X)) + pm.HalfNormal("shared_sd") ** 2
        pm.MvNormal("y", np.zeros(20), covariance, observed=Y)

    assert get_report(add_shared_error).findings == []


def test_column_of_one_dimensional_vectors_is_no_mismatch():
    def add_regression():
        pm.MvNormal("y", pm.Normal("slope") * X[:, None], np.eye(1), observed=Y[:, None])

    assert get_report(add_regression).findings == []


def test_extreme_predictor_accounts_for_extreme_value():
    x = np.append(X, 1e6)
    assert (
        get_report(lambda: observe_normal(pm.Normal("slope") * x, np.append(Y, 2e6))).findings == []
    )


def test_square_table_is_no_mismatch():
    def add_table():
        table = np.random.default_rng(0).normal(size=(5, 5))
        observe_normal(pm.Normal("row", shape=(5, 1)) + pm.Normal("column", shape=5) * X[:5], table)

    assert get_report(add_table).findings == []


@settings(max_examples=8)
@given(st.lists(st.booleans(), min_size=6, max_size=6).filter(lambda y: len(set(y)) == 2))
def test_separation_in_one_predictor_means_sorted_outcomes(outcomes):
    def add_regression():
        linear = pm.Flat("intercept") + pm.Flat("slope") * np.arange(6)
        pm.Bernoulli("y", logit_p=linear, observed=outcomes)

    is_sorted = outcomes in (sorted(outcomes), sorted(outcomes, reverse=True))
    assert [f.code for f in get_report(add_regression).findings] == ["separation"] * is_sorted

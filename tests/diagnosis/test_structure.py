import numpy as np
import pymc as pm
import pytest
from pymc.exceptions import ImputationWarning

from posterior_clinic import diagnose_model
from posterior_clinic.diagnosis.findings import DRAW_CODES


def get_codes(model):
    return [finding.code for finding in diagnose_model(model).findings]


def test_potential_counts_as_likelihood():
    with pm.Model() as model:
        p = pm.Beta("p", 1, 1)
        pm.Potential("likelihood", 7 * pm.math.log(p) + 3 * pm.math.log(1 - p))
    assert get_codes(model) == []


def test_constraint_does_not_count_as_likelihood():
    with pm.Model() as model:
        pm.Potential("positive", pm.math.switch(pm.Normal("a", 1) > 0, 0, -np.inf))
    assert get_codes(model) == ["no_likelihood"]


def test_missing_likelihood_is_not_fixed_by_observing_a_parameter():
    with pm.Model() as model:
        mean = pm.Deterministic("mean", pm.Uniform("slope", 0, 20) * np.arange(3))
        assert diagnose_model(model).findings[0].fix.startswith("pm.Normal('y', mu=")
        pm.Poisson("count", mean)
        assert diagnose_model(model).findings[0].fix == "pm.Poisson('count', …, observed=data)"


def test_shape_does_not_connect_variable():
    with pm.Model() as model:
        effects = pm.Normal("effects", shape=3)
        pm.Normal("y", pm.Normal("mean"), observed=np.zeros(3), shape=effects.shape)
    (finding,) = diagnose_model(model).findings
    assert finding.variables == ("effects",)


def test_forecasts_are_not_disconnected():
    with pm.Model() as model:
        mean, scale = pm.Normal("mean"), pm.HalfNormal("scale")
        pm.Normal("y", mean + scale * pm.Normal("offset", shape=3), observed=np.zeros(3))
        pm.Poisson("new_count", pm.math.exp(pm.Normal("new_effect", mean, scale)))
        pm.Deterministic("other_effect", mean + scale * pm.Normal("new_offset"))
    report = diagnose_model(model)
    assert report.findings == []
    assert "new_effect, new_count and new_offset" in report.skipped["disconnected_parameter"]


def test_unused_effects_are_not_forecasts():
    with pm.Model() as model:
        mean = pm.Normal("mean")
        pm.Normal("y", mean, pm.HalfNormal("noise"), observed=np.arange(3))
        pm.Normal("effect", mean, 2, shape=3)
        pm.Deterministic("product", mean * pm.Normal("interaction"))
        pm.Normal("second_y", mean, pm.HalfNormal("second_noise"))
    (finding,) = diagnose_model(model).findings
    assert finding.variables == ("effect", "interaction", "second_noise", "second_y")


def test_invalid_parameter_names_only_its_rows():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mean"), [1, 1, 0, 1, -1], observed=np.zeros(5))
    (finding,) = diagnose_model(model).findings
    assert (finding.code, finding.rows) == ("invalid_log_density", (2, 4))
    assert "sigma > 0" in finding.message


def test_nan_predictor_names_its_row():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("slope") * np.array([1, np.nan, 3]), observed=np.zeros(3))
    (finding,) = diagnose_model(model).findings
    assert (finding.code, finding.rows) == ("invalid_log_density", (1,))


def test_rows_count_imputed_values():
    with pm.Model() as model, pytest.warns(ImputationWarning):
        pm.Exponential("y", pm.HalfNormal("rate"), observed=np.array([1, np.nan, 2, -3]))
    (finding,) = diagnose_model(model).findings
    assert (finding.code, finding.variables, finding.rows) == ("invalid_log_density", ("y",), (3,))


def test_checks_that_need_draws_are_skipped_without_idata():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mean"), observed=np.zeros(3))
    skipped = diagnose_model(model).skipped
    assert set(skipped) == set(DRAW_CODES)
    assert set(skipped.values()) == {"no idata was given"}

"""Faults of normal linear models, whose posteriors are known exactly, and the report itself."""

import io
import pickle
import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from posterior_clinic import diagnose_model


def simulate_line(row_count=100):
    rng = np.random.default_rng(3)
    design = np.column_stack([np.ones(row_count), rng.normal(size=row_count)])
    return design, design @ [1, 2] + rng.normal(size=row_count)


def get_codes(model, idata):
    return [finding.code for finding in diagnose_model(model, idata, seed=0).findings]


@pytest.mark.parametrize("chain_count", [1, 4])
def test_sound_model_has_no_findings_or_skips(fit_linear_model, chain_count):
    report = diagnose_model(*fit_linear_model(*simulate_line(), chain_count=chain_count), seed=0)
    assert (report.findings, report.skipped) == ([], {})
    assert str(report).startswith("No findings.")


@settings(max_examples=5)
@given(exponent=st.integers(-12, 12), row=st.integers(0, 99))
def test_outlier_is_found_in_any_units(fit_linear_model, exponent, row):
    design, y = simulate_line()
    y[row] += 12
    unit = 10.0**exponent
    fit = fit_linear_model(design, unit * y, sigma=unit, prior_sd=10 * unit)
    finding = diagnose_model(*fit, seed=0).findings[0]
    assert (finding.code, finding.rows) == ("outliers", (row,))


def test_uncentred_predictor_is_identifiable_but_duplicate_is_not(fit_linear_model):
    design, y = simulate_line()
    assert get_codes(*fit_linear_model(design + np.array([0, 200]), y, prior_sd=1000)) == []
    (finding,) = diagnose_model(*fit_linear_model(design[:, [0, 1, 1]], y), seed=0).findings
    assert finding.code == "non_identifiable"
    assert "beta[0]" not in finding.message


@pytest.mark.parametrize(("sd_ratio", "is_unchanged"), [(0.83, False), (0.99, True)])
def test_weak_data_change_prior(fit_linear_model, sd_ratio, is_unchanged):
    y = np.random.default_rng(0).normal(size=50)
    design = np.full((50, 1), np.sqrt((sd_ratio**-2 - 1) / 50))
    codes = get_codes(*fit_linear_model(design, y - y.mean(), prior_sd=1))
    assert ("prior_unchanged" in codes) == is_unchanged


def test_prior_conflict_explains_residual_pattern(fit_linear_model):
    codes = get_codes(*fit_linear_model(*simulate_line(), prior_sd=0.1))
    assert codes[0] == "prior_data_conflict"
    assert "residual_pattern" not in codes


def test_curvature_precedes_its_symptoms(fit_linear_model):
    design, y = simulate_line()
    codes = get_codes(*fit_linear_model(design, y + 2 * design[:, 1] ** 2))
    assert codes[:2] == ["residual_pattern", "dispersion_mismatch"]


def test_arguments_are_unchanged_and_seed_is_reproducible(fit_linear_model):
    model, idata = fit_linear_model(*simulate_line(), prior_sd=0.1)
    generator = model["beta"].owner.inputs[0]
    state, copy = generator.get_value().bit_generator.state, idata.copy(deep=True)
    names = list(model.named_vars)
    with model:
        first, second = (diagnose_model(model, idata, seed=4) for _ in range(2))
    assert first == second == pickle.loads(pickle.dumps(first))
    assert generator.get_value().bit_generator.state == state
    assert idata.identical(copy)
    assert list(model.named_vars) == names


def test_variable_name_stays_text(fit_linear_model):
    name = r"<b>$\unknown$"
    report = diagnose_model(*fit_linear_model(*simulate_line(), prior_sd=0.1, name=name), seed=0)
    assert "<b>" not in report._repr_html_()
    figure = report.plot()
    figure.savefig(io.BytesIO())
    plt.close(figure)
    assert len(figure.axes) == len(report.findings)
    assert name in figure.axes[0].get_xlabel()


def test_memory_is_bounded_at_100_000_observations(fit_linear_model):
    model, idata = fit_linear_model(*simulate_line(100_000))
    tracemalloc.start()
    try:
        report = diagnose_model(model, idata, seed=0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (report.findings, report.skipped) == ([], {})
    assert peak < 1e9


def test_wrong_arguments_are_refused(fit_linear_model):
    model, idata = fit_linear_model(*simulate_line())
    with pytest.raises(TypeError, match="model must be"):
        diagnose_model(idata, model)
    with pytest.raises(TypeError, match="idata must be"):
        diagnose_model(model, {})
    for name, message in ("other", "no draws of"), ("beta", r"shape \(2,\) in idata"):
        with pm.Model() as other_model:
            pm.Normal(name, shape=3)
        with pytest.raises(ValueError, match=message):
            diagnose_model(other_model, idata)


def test_collinear_slopes_are_not_advised_to_sum_to_zero(fit_linear_model):
    rng = np.random.default_rng(0)
    x = rng.normal(size=50)
    model, idata = fit_linear_model(np.column_stack([x, 2 * x]), rng.normal(3 * x))
    (finding,) = diagnose_model(model, idata, seed=0).findings
    assert finding.code == "non_identifiable"
    assert "ZeroSumNormal" not in finding.message

"""The decay rate, and the loss terms that cannot be negative."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from posterior_clinic import motion
from posterior_clinic.motion.decay import find_oscillation
from posterior_clinic.motion.truncated_normal import draw_truncated_scores, invert_truncated_cdf

LOSSES = ["damping", "drag", "deceleration"]


@pytest.mark.parametrize("damping", [0.05, 0.9, 8, 22])
def test_decay_rate_of_each_linear_draw_is_half_its_damping(damping, simulate):
    time, position, _ = simulate("oscillator", damping=damping, noise=2e-4)
    fit = motion.fit_motion(time, position, "oscillator", seed=0)
    rates, expected = fit.get_draws("decay_rate"), fit.get_draws("damping") / 2
    np.testing.assert_allclose(rates, expected, rtol=1e-3, atol=0.1 * expected.std())
    np.testing.assert_allclose(fit.get_draws("quality_factor"), fit.get_draws("omega") / rates / 2)


def test_decay_rate_of_dry_friction_ends_where_amplitude_halves(simulate):
    """Dry friction takes 4·deceleration / omega² from the amplitude in each period."""
    changes = {"damping": 0, "drag": 0, "initial_position": 1.2, "initial_velocity": 0}
    time, position, _ = simulate("spring", 600, 10, deceleration=2, **changes)
    rates = motion.fit_motion(time, position, "spring", seed=0).get_draws("decay_rate")
    assert rates.mean() == pytest.approx(np.log(2) / (0.5 * 14 * np.pi / (2 * 2)), rel=0.01)


def test_decay_rate_is_continuous_at_release_from_rest():
    """The sign of a minute initial velocity decides whether the path turns at its start."""
    time = np.linspace(0, 6, 180)
    truth = {"initial_position": 0.8, "initial_velocity": 0, "omega": 5, "rest": 0}
    truth |= {"damping": 0, "drag": 0.2, "deceleration": 0}
    position = motion.simulate_motion("spring", time, truth | {"noise": 0.002}, seed=0)
    start = np.array([*truth.values()], dtype=float)
    oscillation = find_oscillation(motion.describe_motion(time, position, "spring"), start)
    below, above = (oscillation.measure_rate(start + step * np.eye(7)[1]) for step in (-1e-3, 1e-3))
    assert below == pytest.approx(above, rel=1e-4)
    # Quadratic drag raises 1 / amplitude by 4·drag·omega / (3π) per unit of time.
    assert above == pytest.approx(np.log(2) * 0.8 * 4 * 0.2 * 5 / (3 * np.pi), rel=0.1)


def test_overdamped_motion_has_no_decay_rate(simulate):
    time, position, _ = simulate("oscillator", duration=1, damping=40, noise=1e-4)
    fit = motion.fit_motion(time, position, "oscillator", seed=0)
    assert fit.answer_names == ["omega", "rest", "damping"]


def test_undamped_law_has_constant_decay_rate_and_no_quality_factor(simulate):
    time, position, _ = simulate("oscillator", damping=0)
    fit = motion.fit_motion(time, position, "oscillator", fixed={"damping": 0}, seed=0)
    assert not fit.get_draws("decay_rate").any()
    assert "quality_factor" not in fit.answer_names


def test_inseparable_losses_are_nonnegative_and_noted(simulate, assert_recovers):
    changes = {"damping": 0.1, "drag": 0, "deceleration": 0}
    time, position, _ = simulate("spring", 300, 4, **changes)
    fit = motion.fit_motion(time, position, "spring", seed=0)
    assert min(fit.get_draws(name).min() for name in LOSSES) >= 0
    assert_recovers(fit, {"decay_rate": 0.05})
    assert "cannot be told apart" in fit.notes[0]


def test_normal_prior_lets_a_loss_term_be_negative(simulate, assert_recovers):
    time, position, _ = simulate("spring", 300, 4, damping=-0.2, drag=0, deceleration=0)
    options = {"priors": {"damping": {"mean": 0, "sd": 1}}, "fixed": {"drag": 0, "deceleration": 0}}
    fit = motion.fit_motion(time, position, "spring", seed=0, **options)
    assert_recovers(fit, {"damping": -0.2, "decay_rate": -0.1})


@given(st.floats(0.001, 0.999), st.floats(-40, 40), st.floats(0.01, 50))
def test_invert_truncated_cdf_matches_scipy(probability, low, width):
    actual = invert_truncated_cdf(np.array(probability), np.array(low), low + width)
    assert actual == pytest.approx(stats.truncnorm.ppf(probability, low, low + width), abs=1e-7)


def test_truncated_scores_fill_a_small_triangle_evenly():
    """Three values with a known sum of 1, and otherwise unknown, are Dirichlet(1, 1, 1)."""
    factor = np.linalg.cholesky(1e4 * (np.eye(3) - 1 / 3) + 1e-6)
    origins = np.tile([0.9, 0.1, 0], (4000, 1))
    scores = draw_truncated_scores(origins, factor, np.zeros(3), np.random.default_rng(0))
    for values in (origins + scores @ factor.T).T:
        assert stats.kstest(values, stats.beta(1, 2).cdf).pvalue > 1e-4

"""What `fit_motion` answers on recordings that follow its model."""

from functools import partial
from itertools import product

import arviz as az
import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from numba.core.event import install_recorder
from scipy import optimize, special, stats

from posterior_clinic import ConvergenceError, check_convergence, motion
from posterior_clinic.columns import select_columns
from posterior_clinic.fitting import sample_estimate
from posterior_clinic.motion.estimate import MotionEstimate
from posterior_clinic.motion.integrator import solve_path
from posterior_clinic.motion.model import load_model
from posterior_clinic.results import summarise
from posterior_clinic.sampling.chains import sample_independently
from posterior_clinic.sampling.retries import Attempt

TIME = np.linspace(0, 2, 100)
# A correct fit is further than this many sds from the truth once in 16,000 fits.
SDS = 4
RESISTANCE = ["damping", "drag", "deceleration"]
PARAMETERS = {
    "friction": ["deceleration"],
    "viscous": ["damping"],
    "constant_acceleration": ["acceleration"],
    "drag": ["gravity", "drag"],
    "linear_drag": ["gravity", "damping"],
    "oscillator": ["omega", "rest", "damping"],
    "spring": ["omega", "rest", *RESISTANCE],
    "pendulum": ["omega", "rest", *RESISTANCE],
}

fit_recording = partial(motion.fit_motion, seed=1)


def sample_with_nuts(fit, draws):
    rng = np.random.default_rng(1)
    estimate = MotionEstimate(fit.best, rng, is_proposal_allowed=False)
    return sample_estimate(estimate, fit.checks, rng, draws=draws).unwidened_idata


@pytest.mark.parametrize("velocity", [2.4, -2.4])
@pytest.mark.parametrize("law", PARAMETERS)
def test_fit_motion_recovers_truth(law, velocity, simulate, assert_recovers):
    options = {"count": 300, "duration": 5} if "drag" in PARAMETERS[law][2:] else {}
    time, position, truth = simulate(law, initial_velocity=velocity, **options)
    fit = fit_recording(time, position, law)
    assert_recovers(fit, truth)
    decay = ["decay_rate", "quality_factor"] if "omega" in truth else []
    assert fit.answer_names == PARAMETERS[law] + decay
    common = ["initial_position", "initial_velocity", "noise", "correlation"]
    assert list(fit.idata["posterior"].data_vars) == PARAMETERS[law] + common + decay


@motion.law(gravity=motion.ACCELERATION)
def free_fall(gravity):
    return -gravity


@pytest.mark.parametrize("sampler", ["linear", "mixture", "NUTS"])
def test_unwidened_posterior_matches_quadrature(sampler):
    """The path is linear in its unknowns, so only the noise and the correlation need a grid.

    Twelve readings make a funnel, in which an error in the sampler's coordinates would show.
    """
    ticks = np.array([0, 1, 2, 3, 4, 7, 8, 9, 10, 12, 13, 14])
    time, truth = ticks / 10, motion.EXAMPLES["drag"] | {"noise": 0.05}
    position = motion.simulate_motion(free_fall, time, truth, seed=0)
    fit = motion.fit_motion(time, position, free_fall, seed=1, draws=4000)
    idata = fit.unwidened_idata
    if sampler == "NUTS":
        idata = sample_with_nuts(fit, 4000)
    elif sampler == "mixture":
        estimate = MotionEstimate(fit.best, rng := np.random.default_rng(1))
        chains = sample_independently(estimate.improve_proposal(rng), (4, 4000), rng)
        idata = {"posterior": estimate.build_posterior(chains.points), "sample_stats": chains.stats}
    assert (idata["sample_stats"].attrs["sampler"] == "NUTS") == (sampler == "NUTS")

    mean, sd = fit.problem.prior_mean, fit.problem.prior_sd
    design = np.column_stack([np.ones(12), time, -(time**2) / 2])
    grid = np.array(list(product(np.linspace(-6, 2, 90), np.linspace(-3, 6, 90))))
    noise, correlation = np.exp(grid[:, :1, None]), np.tanh(grid[:, 1:, None])
    errors = noise**2 * correlation ** abs(ticks[:, None] - ticks)
    total, deviation = errors + design * sd[:3] ** 2 @ design.T, position - design @ mean[:3]
    solved = np.linalg.solve(total, deviation)
    log_weights = stats.norm.logpdf(grid, mean[3:], sd[3:]).sum(axis=1)
    weights = special.softmax(log_weights - (solved @ deviation + np.linalg.slogdet(total)[1]) / 2)
    gravity = mean[2] + sd[2] ** 2 * solved @ design[:, 2]
    precision = design.T @ np.linalg.solve(errors, design) + np.diag(sd[:3] ** -2)
    spread = np.sqrt(np.linalg.inv(precision)[:, 2, 2])

    draws = {name: values.to_numpy() for name, values in idata["posterior"].items()}
    centre, width = weights @ gravity, weights @ spread
    within = np.diff(stats.norm.cdf([[centre - width], [centre + width]], gravity, spread), axis=0)
    for sampled, exact in [
        (draws["gravity"], gravity),
        (1.0 * (abs(draws["gravity"] - centre) < width), within[0]),
        (np.log(draws["noise"]), grid[:, 0]),
        (draws["correlation"], correlation.ravel()),
        (draws["correlation"] ** 2, correlation.ravel() ** 2),
    ]:
        assert abs(sampled.mean() - weights @ exact) < SDS * az.mcse(sampled)


@motion.law(stiffness=motion.Unit(time=-2), hardening=motion.Unit(length=-2, time=-2))
def stiffening_spring(x, stiffness, hardening):
    return -stiffness * x - hardening * x**3


@pytest.mark.parametrize(
    ("law", "count", "changes"),
    [
        (stiffening_spring, 60, {"stiffness": 30, "hardening": 40, "initial_position": 1}),
        ("oscillator", 40, {"noise": 0.012}),
        ("viscous", 14, {"damping": 3, "noise": 0.015}),
        ("spring", 100, {"drag": 0, "deceleration": 0.1, "noise": 0.003}),
    ],
    ids=["curved ridge", "noisy oscillation", "few readings", "bounded losses"],
)
def test_independence_sampler_matches_nuts_on_nonlinear_path(law, count, changes):
    time = np.linspace(0, 2, count)
    truth = motion.EXAMPLES["oscillator"] | {"noise": 0.03, "correlation": 0} | changes
    fit = fit_recording(time, motion.simulate_motion(law, time, truth, seed=0), law, draws=3000)
    assert fit.idata["sample_stats"].attrs["sampler"] == "independence"
    # One attempt, because NUTS keeps a few divergences at the steep edges that bounds make.
    attempt = Attempt(0.97, 200, 500) if fit.best.bounded_indices.size else Attempt(0.9, 250, 3000)
    estimate = MotionEstimate(fit.best, np.random.default_rng(1))
    reference = estimate.build_posterior(estimate.run_nuts(attempt, estimate.rng).points)
    for name in fit.problem.names:
        pair = [each[name].to_numpy() for each in (fit.unwidened_idata["posterior"], reference)]
        for level in (0.05, 0.5, 0.95):
            gap = np.subtract(*(np.quantile(each, level) for each in pair))
            error = np.hypot(*(az.mcse(each, method="quantile", prob=level) for each in pair))
            assert abs(gap) < SDS * error, (name, level)


def test_fall_near_terminal_velocity_matches_quadrature():
    """Gravity and drag form a long ridge. With the state and noise known, a grid covers it."""
    time, terminal, noise = np.linspace(0, 1, 30), 7.0, 0.08

    def compute_fall(gravity, drag):
        phases, ratio = np.sqrt(gravity * drag) * time, 6 * np.sqrt(drag / gravity)
        return -(phases + np.log1p((ratio - 1) * -np.expm1(-2 * phases) / 2)) / drag

    position = np.random.default_rng(0).normal(compute_fall(9.8, 9.8 / terminal**2), noise)
    fixed = {"initial_position": 0, "initial_velocity": -6, "noise": noise}
    priors = {"gravity": {"mean": 0, "sd": 100}, "drag": {"median": 0.3, "sd": 1}}
    fit = fit_recording(time, position, "drag", fixed=fixed, priors=priors, correlated=False)
    assert fit.idata["sample_stats"].attrs["sampler"] == "independence"

    log_drags, terminals = np.meshgrid(np.linspace(-7, 3, 300), np.geomspace(5, 70, 1000))
    gravities = np.exp(log_drags) * terminals**2
    paths = compute_fall(gravities[..., None], np.exp(log_drags)[..., None])
    log_weights = stats.norm.logpdf(position, paths, noise).sum(axis=-1) + np.log(gravities)
    log_weights += stats.norm.logpdf(gravities, 0, 100) + stats.norm.logpdf(log_drags, np.log(0.3))
    weights, draws = special.softmax(log_weights), fit.unwidened_idata["posterior"]
    for name, exact in {"drag": log_drags, "gravity": np.log(gravities)}.items():
        for power in (1, 2):
            sampled = np.log(draws[name].to_numpy()) ** power
            assert abs(sampled.mean() - np.sum(weights * exact**power)) < SDS * az.mcse(sampled)


def test_very_noisy_oscillation_is_answered(simulate, assert_recovers):
    time, position, truth = simulate("oscillator", 40, noise=0.06, correlation=0)
    fit = fit_recording(time, position, "oscillator")
    assert_recovers(fit, truth)


@pytest.mark.parametrize(
    "periods",
    [
        np.linspace(0, 20, 300),
        np.linspace(0, 20, 55),
        np.sort(np.random.default_rng(0).uniform(0, 20, 50)),
        np.append(np.linspace(0, 3, 40), np.linspace(17, 20, 40)),
    ],
    ids=["dense", "under three readings a period", "random times", "a long gap"],
)
def test_search_finds_frequency_over_twenty_periods(periods, assert_recovers):
    time = (periods - periods[0]) * 2 * np.pi / 14
    truth = motion.EXAMPLES["oscillator"] | {"damping": 0.1, "noise": 0.02, "correlation": 0}
    position = motion.simulate_motion("oscillator", time, truth, seed=0)
    # The nearest false mode is a twentieth of omega away.
    assert_recovers(fit_recording(time, position, "oscillator"), truth, precision=0.002)


def test_ambiguous_frequency_raises_and_lists_modes():
    time = np.append(np.linspace(0, 1, 15), np.linspace(30, 31, 15))
    position = np.random.default_rng(0).normal(np.cos(6 * time), 0.15)
    with pytest.raises(ConvergenceError, match=r"more than one explanation(.*\n.*omega = ){2}"):
        motion.fit_motion(time, position, "oscillator", seed=0, draws=200)


def test_pure_noise_raises_convergence_error():
    # A body that never moves says nothing about its deceleration.
    jitter = np.random.default_rng(0).normal(size=40)
    with pytest.raises(ConvergenceError, match="not determine"):
        motion.fit_motion(np.arange(40), jitter, "friction", seed=0, draws=100)


def test_tolerance_is_independent_of_sparse_readings(assert_recovers):
    time, noise = np.linspace(0, 18, 10), 1e-3
    exact = 500 - np.log(np.cosh(np.sqrt(9.81 * 0.02) * time)) / 0.02
    fit = fit_recording(time, np.random.default_rng(0).normal(exact, noise), "drag")
    assert_recovers(fit, {"gravity": 9.81, "drag": 0.02}, precision=0.001)
    path = solve_path(fit.problem.make_solver(fit.tolerance), [500, 0, 9.81, 0.02], time[-1])
    assert abs(path(time) - exact).max() < noise / 20


def test_custom_law_reuses_compiled_model(simulate, assert_recovers):
    sample_with_nuts(fit_recording(*simulate("friction")[:2], "friction"), 500)
    cell = """
@motion.law(omega=motion.Unit(time=-1, positive=True))
def pendulum(x, omega):
    return -(omega**2) * pt.sin(x)
"""
    namespace = {"motion": motion, "pt": pt, "__name__": "__main__"}
    exec(cell, namespace)
    time = np.linspace(0, 10, 150)
    exact = 2 * np.arcsin(0.7**0.5 * special.ellipj(special.ellipk(0.7) - 3 * time, 0.7)[0])
    assert namespace["pendulum"].trace_dynamics().compile_function()
    with install_recorder("numba:compile") as compilations:
        fit = fit_recording(
            time, np.random.default_rng(0).normal(exact, 0.01), namespace["pendulum"]
        )
        nuts_idata = sample_with_nuts(fit, 500)
    assert not compilations.buffer
    assert_recovers(fit, {"omega": 3, "initial_velocity": 0, "noise": 0.01})
    assert nuts_idata["sample_stats"]["n_steps"].mean() < 10


def test_fit_is_independent_of_row_order(assert_recovers):
    rng = np.random.default_rng(0)
    time = np.sort(np.concatenate([[0, 0], rng.uniform(0, 0.7, 40), rng.uniform(1.5, 4, 40)]))
    truth = motion.EXAMPLES["friction"] | {"correlation": 0}
    position = motion.simulate_motion("friction", time, truth, seed=rng)
    order = np.append([0, 1], 2 + rng.permutation(80))
    fit, shuffled = (fit_recording(time[i], position[i], "friction") for i in (slice(None), order))
    assert_recovers(fit, truth)
    pd.testing.assert_frame_equal(summarise(shuffled.idata), summarise(fit.idata))
    np.testing.assert_array_equal(shuffled.residuals, fit.residuals[order])


def test_timestamps_are_fitted_in_seconds(assert_recovers):
    table = motion.example_recording("viscous", seed=0)
    stamps = pd.Timestamp("2024-02-29 23:59:59") + pd.to_timedelta(table["time"], "s")
    table["time"] = stamps.dt.strftime("%Y-%m-%d %H:%M:%S.%f")
    selection = select_columns(table[::-1], {"time": "time", "position": "position"})
    assert_recovers(fit_recording(**selection.values, law="viscous"), motion.EXAMPLES["viscous"])


POWERS_OF_LENGTH_AND_TIME = {
    "deceleration": (1, -2),
    "gravity": (1, -2),
    "drag": (-1, 0),
    "damping": (0, -1),
    "omega": (0, -1),
    "rest": (1, 0),
    "decay_rate": (0, -1),
    "quality_factor": (0, 0),
    "initial_position": (1, 0),
    "initial_velocity": (1, -1),
    "noise": (1, 0),
    "correlation": (0, 0),
}


@pytest.mark.parametrize("law", ["friction", "drag", "oscillator"])
def test_posterior_is_equivariant_to_units_and_offsets(law):
    time, position = motion.example_recording(law, seed=0).to_numpy().T
    plain = fit_recording(time, position, law).idata["posterior"]
    changes = [(1e-6, 1e6, 0), (1e6, 1e-6, 0), (1, 1, 2_450_000)]
    for length, duration, offset in changes:
        fit = fit_recording(time * duration + offset, position * length + offset, law)
        for name, draws in fit.idata["posterior"].items():
            powers = POWERS_OF_LENGTH_AND_TIME[name]
            origin = offset if name in ("rest", "initial_position") else 0
            restored = (draws - origin) / length ** powers[0] / duration ** powers[1]
            pair = restored.to_numpy(), plain[name].to_numpy()
            for level in (0.05, 0.5, 0.95):
                gap = np.subtract(*(np.quantile(each, level) for each in pair))
                error = np.hypot(*(az.mcse(each, method="quantile", prob=level) for each in pair))
                # One more standard error than elsewhere, for some 150 comparisons.
                assert abs(gap) < (SDS + 1) * error, (name, length, duration, offset)


def test_narrow_prior_dominates_posterior():
    position = motion.simulate_motion("friction", TIME, motion.EXAMPLES["friction"], seed=0)
    priors = {"deceleration": {"mean": 0.91, "sd": 1e-4}}
    draws = fit_recording(TIME, position, "friction", priors=priors).idata["posterior"]
    assert draws["deceleration"].mean() == pytest.approx(0.91, abs=2e-5)
    assert draws["deceleration"].std() == pytest.approx(1e-4, rel=0.1)


def test_noiseless_readings_raise():
    with pytest.raises(ValueError, match="no noise to estimate"):
        motion.fit_motion(TIME, 3 * TIME - TIME**2 / 2, "friction", seed=0)


@pytest.mark.parametrize("priors", [None, {"noise": {"median": 0.003, "sd": 0.05}}])
def test_model_gradient_matches_finite_differences(priors, simulate):
    fit = fit_recording(*simulate("oscillator", count=30)[:2], "oscillator", priors=priors)
    sampler = load_model(fit.best, fit.problem.make_solver(1e-11))
    point = np.random.default_rng(0).normal(size=9)
    expected = [
        (sampler.log_density(point + step)[0] - sampler.log_density(point - step)[0]) / 2e-4
        for step in 1e-4 * np.eye(9)
    ]
    np.testing.assert_allclose(sampler.log_density(point)[1], expected, atol=1e-3)


def test_fixed_parameters_give_closed_form_posterior(simulate):
    """With the noise and drag known, the fall is a linear regression with a normal posterior."""
    time, position, _ = simulate("drag", count=20, drag=0, correlation=0)
    fixed = {"drag": 0, "noise": 0.003, "initial_position": 12}
    fit = fit_recording(time, position, "drag", fixed=fixed, correlated=False)
    check_convergence(fit.idata)
    for name, value in fixed.items():
        assert (fit.idata["posterior"][name] == value).all()
    assert set(fit.widening) == {"gravity", "initial_velocity"}

    design = np.column_stack([-(time**2) / 2, time])
    mean = np.linalg.lstsq(design, position - 12)[0][0]
    sd = 0.003 * np.sqrt(np.linalg.inv(design.T @ design)[0, 0])
    draws = fit.unwidened_idata["posterior"]["gravity"].to_numpy()
    assert abs(draws.mean() - mean) < SDS * az.mcse(draws)
    assert abs(draws.std() - sd) < SDS * az.mcse(draws, method="sd")


def test_long_oscillation_matches_least_squares_on_closed_form():
    """Two hundred cycles, which are sampled through the linearised path."""

    def compute_wave(t, omega, damping, rest, cosine, sine):
        phase = np.sqrt(omega**2 - damping**2 / 4) * t
        return rest + np.exp(-damping * t / 2) * (cosine * np.cos(phase) + sine * np.sin(phase))

    time, truth = np.linspace(0, 200, 3000), [2 * np.pi, 0.01, 0.2, 1, 0]
    position = np.random.default_rng(0).normal(compute_wave(time, *truth), 0.01)
    best, covariance = optimize.curve_fit(compute_wave, time, position, truth)
    fit = fit_recording(time, position, "oscillator", correlated=False)
    for index, name in enumerate(["omega", "damping", "rest"]):
        draws, sd = (
            fit.unwidened_idata["posterior"][name].to_numpy(),
            covariance[index, index] ** 0.5,
        )
        assert abs(draws.mean() - best[index]) < SDS * az.mcse(draws) + 0.05 * sd
        assert abs(draws.std() - sd) < SDS * az.mcse(draws, method="sd")


@pytest.mark.parametrize(
    ("true_law", "law", "extra"),
    [
        ("oscillator", "spring", {"drag": 0, "deceleration": 0}),
        ("viscous", "linear_drag", {"gravity": 0}),
    ],
)
def test_more_general_law_recovers_special_case(true_law, law, extra, simulate, assert_recovers):
    time, position, truth = simulate(true_law, count=300, duration=4, noise=0.001)
    assert_recovers(fit_recording(time, position, law), truth | extra, precision=np.inf)


@pytest.mark.parametrize(
    ("law", "velocity", "stop"),
    [
        ("friction", 2.4, {"time": 2.4 / 0.9, "position": 0.1 + 2.4**2 / 1.8}),
        ("friction", -2.4, {"time": 2.4 / 0.9, "position": 0.1 - 2.4**2 / 1.8}),
        ("viscous", 2.4, {"time": np.log(100) / 0.8, "position": 0.1 + 2.4 / 0.8}),
    ],
)
def test_predict_stop_matches_closed_form(law, velocity, stop, simulate):
    fit = fit_recording(*simulate(law, initial_velocity=velocity)[:2], law)
    stops = motion.predict_stop(fit, draws=50)
    for name, value in stop.items():
        assert abs(stops[name].mean() - value) < SDS * stops[name].std() < 0.1 * abs(value)


def test_falling_body_reaches_terminal_velocity_and_never_stops(simulate):
    fit = fit_recording(*simulate("drag")[:2], "drag")
    assert motion.describe_stop(motion.predict_stop(fit, draws=10)).startswith("In 0% of draws")
    velocity = motion.predict_path(fit, 20)["velocity"]
    assert abs(velocity.mean() + np.sqrt(9.81 / 0.1)) < SDS * velocity.std()

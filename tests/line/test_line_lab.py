"""The kinds of table that a laboratory makes, simulated, and real ones where they are present."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from posterior_clinic import ModelCheckError
from posterior_clinic.fitting.fit import compute_half_width
from posterior_clinic.line import fit_line, predict_x

INPUTS = Path(__file__).parent / "inputs"
LAB = Path(__file__).parents[3] / "shared" / "data" / "lab" / "lines"
NOISE = np.random.default_rng(0).normal(size=272)
VOLTS = np.arange(1.0, 21)
STANDARDS = np.repeat(5.0 ** np.arange(1, 7), 4)
LEVELS = np.tile([0.3, 120, 340, 560, 780, 890, 450, 230, 10], 4)
DURATIONS = np.where(np.arange(272) % 3, 4.3, 2) + 0.35 * np.roll(NOISE, 5)

SIMULATED = {
    "a precise, slightly curved resistor": (VOLTS, np.round(2.14 * VOLTS - 5e-4 * VOLTS**2, 3)),
    "a calibration that shifts between sessions": (
        LEVELS,
        LEVELS + 1.5 * (np.arange(36) // 18) + 0.4 * NOISE[:36],
    ),
    "two clouds, each with a lower slope": (
        DURATIONS,
        35 + 6 * DURATIONS + 12 * (DURATIONS > 3) + 6 * NOISE,
    ),
    "five points in tiny units": (
        np.linspace(4.7e14, 6.4e14, 5),
        np.arange(5) / 6 + NOISE[:5] / 20,
    ),
    "five uneven points": ([29, 14, 2.4, 0.24, 0.06], [6.463, 6.491, 6.512, 6.517, 6.518]),
    "four points": (VOLTS[:4], 2 * VOLTS[:4] + NOISE[:4] / 5),
}


def assert_good_slope(fit):
    """The 90% interval holds least squares' slope, and is at most 2.5 times as wide as Student's.

    Student's interval is for the larger of the usual sd and that of a jackknife over quarters.
    """
    order = np.argsort(fit.data.x, kind="stable")
    x, y = fit.data.x[order], fit.data.y[order]
    exact = stats.linregress(x, y)
    slopes = [
        stats.linregress(np.delete(x, rows), np.delete(y, rows)).slope
        for rows in np.array_split(np.arange(x.size), 4)
    ]
    sd = max(exact.stderr, np.sqrt(3) * np.std(slopes))
    low, high = fit.draws["slope"].quantile([0.05, 0.95])
    assert low < exact.slope < high
    assert (high - low) / 2 < 2.5 * stats.t.ppf(0.95, x.size - 2) * sd
    assert fit.flagged.sum() <= 1


@pytest.mark.parametrize("name", SIMULATED)
def test_simulated_table_gets_a_good_slope(name):
    assert_good_slope(fit_line(*SIMULATED[name], seed=0))


@pytest.mark.parametrize("path", sorted(LAB.glob("*.csv")), ids=lambda path: path.stem)
def test_real_table_gets_a_good_slope_unless_it_is_a_curve(path):
    if path.stem == "bulb":
        with pytest.raises(ModelCheckError, match="pattern along x"):
            fit_line(**pd.read_csv(path), seed=0)
    else:
        assert_good_slope(fit_line(**pd.read_csv(path), seed=0))


def test_filament_curve_is_refused():
    with pytest.raises(ModelCheckError, match="pattern along x"):
        fit_line(VOLTS, np.round(3 * VOLTS**0.6, 2), seed=0)


def test_replicated_standards_match_weighted_least_squares_and_are_predicted():
    x, y = STANDARDS, 1.5 * STANDARDS * (1 + NOISE[:24] / 10)
    fit, ((slope, _), covariance) = fit_line(x, y, seed=0), np.polyfit(x, y, 1, w=1 / x, cov=True)
    assert fit.draws["slope"].median() == pytest.approx(slope, abs=covariance[0, 0] ** 0.5 / 2)
    assert not fit.flagged.any()
    table = predict_x(fit, y)
    is_covered = (table["measurement_lower_90"] < x) & (x < table["measurement_upper_90"])
    assert is_covered.sum() >= stats.binom.ppf(0.01, x.size, 0.9)


def test_half_width_of_five_points_is_stable_across_seeds():
    x, y = SIMULATED["five points in tiny units"]
    widths = [compute_half_width(fit_line(x, y, seed=seed).draws["slope"]) for seed in range(4)]
    assert max(widths) < 1.15 * min(widths)


def test_twofold_standards_with_proportional_noise_have_no_outliers():
    fit = fit_line(**pd.read_csv(INPUTS / "line_proportional_noise.csv"), seed=0)
    assert not fit.flagged.any()
    assert fit.draws["slope"].median() == pytest.approx(2, abs=0.03)
    assert compute_half_width(fit.draws["slope"]) == pytest.approx(0.03, rel=0.4)


def test_level_line_has_no_outliers():
    table = pd.read_csv(INPUTS / "line_flat.csv")
    fit = fit_line(**table, seed=0)
    assert not fit.flagged.any()
    assert fit.draws["scatter"].median() == pytest.approx(1, abs=0.15)
    expected = stats.linregress(table["x"], table["y"]).stderr
    assert compute_half_width(fit.draws["slope"]) == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize("seed", range(5))
def test_replicates_that_round_alike_are_not_flagged(seed):
    """The noise grows with y, so only the lowest standard's replicates print as one value."""
    x = np.repeat([0.2, 2, 5, 10, 20, 40], 6)
    y = np.random.default_rng(seed).normal(0.05 * x, 0.0025 * x).round(3)
    fit = fit_line(x, y, seed=0)
    assert fit.flagged.sum() <= 1
    assert abs(fit.draws["slope"].mean() - 0.05) < 4 * fit.draws["slope"].std() < 0.005

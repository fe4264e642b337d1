"""The pipeline on a model of its own: a mean, whose posterior is normal."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from posterior_clinic import ConvergenceError, ModelCheckError
from posterior_clinic.checks.model_checks import Check
from posterior_clinic.fitting import Chains, Estimate, Fit, Linearization, fit_problem
from posterior_clinic.fitting.linearization import widen_draws
from posterior_clinic.sampling.chains import build_dataset

NOISE = np.random.default_rng(0).normal(size=100)


class MeanFit(Fit):
    answer_names, nuisance_names, p_outlier = ("mean",), (), np.zeros(NOISE.size)

    def describe_scatter(self):
        return ""


@dataclass(frozen=True)
class MeanProblem(Estimate):
    """y ~ Normal(mean, 1) and mean ~ Normal(0, 1). It is its own estimate and proposal."""

    y: np.ndarray
    passes: bool = True
    min_efficiency: float = 0.1

    def find_estimate(self, rng):
        return self

    def run_checks(self, rng):
        return [Check("shape", self.passes, "It is curved.", np.array([3, 4]))]

    def widen_points(self, points):
        linearization = Linearization(self.y - self.y.mean(), np.ones((self.y.size, 1)))
        return widen_draws(points, linearization.estimate_discrepancy())

    def draw_approximately(self, point_count, rng):
        return rng.normal(self.y.mean(), 0.15, (point_count, 1))

    def make_proposal(self, rng):
        return self

    def draw_points(self, point_count, rng):
        points = self.draw_approximately(point_count, rng)
        log_posterior = -(np.sum((self.y - points) ** 2, axis=1) + points[:, 0] ** 2) / 2
        return points, log_posterior + ((points[:, 0] - self.y.mean()) / 0.15) ** 2 / 2

    def run_nuts(self, attempt, rng):
        """Chains that never meet."""
        points = rng.normal(np.c_[:4][..., None], 0.01, (4, 100, 1))
        return Chains(points, build_dataset({"maxdepth_reached": np.zeros((4, 100))}))

    def build_posterior(self, points):
        return build_dataset({"mean": points[..., 0]})

    def build_fit(self, points, **fields):
        return MeanFit(**fields)


def test_fit_matches_the_exact_posterior():
    fit = fit_problem(MeanProblem(1 + NOISE), np.random.default_rng(0))
    draws = fit.idata["posterior/mean"]
    assert draws.mean() == pytest.approx(np.sum(1 + NOISE) / 101, abs=0.01)
    assert draws.std() == pytest.approx(101**-0.5, rel=0.06)
    assert fit.widening == {"mean": 1}


def test_failed_check_raises_with_a_fit_that_cannot_be_saved():
    with pytest.raises(ModelCheckError, match=r"curved\. See indices 3–4") as raised:
        fit_problem(MeanProblem(NOISE, passes=False), np.random.default_rng(0))
    with pytest.raises(ModelCheckError):
        raised.value.fit.raise_if_refused()


def test_accepted_misfit_is_widened_and_keeps_its_failed_check():
    problem = MeanProblem(NOISE + 2 * np.sin(np.arange(100) / 8), passes=False)
    fit = fit_problem(problem, np.random.default_rng(0), accept_misfit=True)
    fit.raise_if_refused()
    assert fit.widening["mean"] > 2
    assert not fit.checks[0].passed


def test_unconverged_fallback_raises_with_a_fit_to_draw():
    with pytest.raises(ConvergenceError, match="R-hat") as raised:
        fit_problem(replace(MeanProblem(NOISE), min_efficiency=2), np.random.default_rng(0))
    assert raised.value.fit.is_refused

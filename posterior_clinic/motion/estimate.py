"""What a motion supplies to the shared pipeline, which checks, samples and widens."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from posterior_clinic.arrays import Floats
from posterior_clinic.checks.convergence import FIXED_ATTRS, ConvergenceError
from posterior_clinic.checks.model_checks import Check
from posterior_clinic.fitting import Chains, Estimate, Proposal
from posterior_clinic.fitting.linearization import widen_draws
from posterior_clinic.motion import checks
from posterior_clinic.motion.best_fit import BestFit
from posterior_clinic.motion.decay import DECAY_NAMES, Oscillation, find_oscillation
from posterior_clinic.motion.discrepancy import Component, measure_components
from posterior_clinic.motion.model import load_model
from posterior_clinic.motion.outliers import exclude_outliers
from posterior_clinic.motion.problem import Unknowns
from posterior_clinic.motion.proposal import LinearProposal
from posterior_clinic.motion.result import MotionFit
from posterior_clinic.motion.ridge import trace_ridge
from posterior_clinic.motion.truncated_normal import draw_truncated_scores, triangularize
from posterior_clinic.sampling.chains import build_dataset
from posterior_clinic.sampling.mixture import MAX_ROUND_COUNT, Mixture, adapt_proposal
from posterior_clinic.sampling.retries import CHAIN_COUNT, Attempt

# In posterior sds: the most that the integrator's error may move any unknown.
MAX_INTEGRATOR_ERROR = 0.05
# An unvisited mode with more than this fraction of the best one's weight makes the fit ambiguous.
MAX_UNVISITED_WEIGHT = 0.01
# For adapting a mixture. Bounds take it more rounds than usual.
PILOT_DRAW_COUNT, BOUNDED_ROUND_COUNT = 8000, 12


@dataclass(frozen=True, eq=False)
class MotionEstimate(Estimate[MotionFit]):
    """One run's best fit. `rng` is for the stages that the pipeline gives no generator."""

    best: BestFit
    rng: np.random.Generator
    is_proposal_allowed: bool = True

    @classmethod
    def from_search(cls, best: BestFit, rng: np.random.Generator) -> Self:
        """The estimate without the frames that this law finds bad."""
        return cls(exclude_outliers(best, rng).polish_mode(), rng)

    @property
    def advice(self) -> str:
        return (
            f"The recording may not determine every parameter of {self.best.problem.law.name}: use "
            "a simpler law, or constrain one with `fixed` or `priors`."
        )

    @cached_property
    def components(self) -> dict[str, Component]:
        return measure_components(self.best.series, self.best.values.noise)

    @cached_property
    def oscillation(self) -> Oscillation | None:
        return find_oscillation(self.best.problem, self.best.values.start)

    @cached_property
    def proposal(self) -> LinearProposal:
        return LinearProposal(self.best, self._accuracy[0], self.rng)

    @cached_property
    def checks(self) -> list[Check]:
        best = self.best
        # Overlapping runs would fail the other checks too, and those would mislead.
        if restart := checks.check_restarts(best):
            return [restart]
        results = [checks.check_misfit(best, self.components), checks.check_outliers(best)]
        if all(check.passed for check in results):
            results.append(checks.check_identifiability(best, self.proposal.pilot_errors))
        return results + checks.describe_clock(best, self.oscillation)

    def run_checks(self, rng: np.random.Generator) -> list[Check]:
        return self.checks

    def draw_approximately(self, point_count: int, rng: np.random.Generator) -> Floats:
        return self.best.mode.draw_points(point_count, rng)

    def make_proposal(self, rng: np.random.Generator) -> LinearProposal | None:
        return self.proposal if self.is_proposal_allowed and self.proposal.is_complete else None

    def improve_proposal(self, rng: np.random.Generator) -> Proposal | None:
        """A mixture that adapts to the posterior, and that also follows its ridge to the end."""
        is_bounded = self.best.bounded_indices.size > 0
        ridge = None if is_bounded else trace_ridge(self.best)
        if not (is_bounded or ridge):
            return None
        points = self.proposal.draw_unweighted_points(PILOT_DRAW_COUNT, rng)
        # A fixed parameter's score is free, though the linear proposal holds it.
        is_fixed = self.best.problem.prior_sd == 0
        points[:, is_fixed] = rng.normal(size=(len(points), is_fixed.sum()))
        density, initial = self.proposal.compute_log_densities, Mixture.from_points(points)
        round_count = BOUNDED_ROUND_COUNT if is_bounded else MAX_ROUND_COUNT
        proposal, _ = adapt_proposal(density, initial, PILOT_DRAW_COUNT, rng, round_count)
        return replace(proposal, mixture=proposal.mixture.blend(ridge)) if ridge else proposal

    def run_nuts(self, attempt: Attempt, rng: np.random.Generator) -> Chains:
        sampler = load_model(self.best, self.best.problem.make_solver(self._accuracy[0]))

        def draw_position() -> Floats:
            """About as far from the mode as a posterior draw, or nearer if the path fails."""
            position = rng.normal(size=sampler.model["whitened"].type.shape)
            for scaled in np.outer(0.5 ** np.arange(30), position):
                if np.isfinite(sampler.log_density(scaled)[0]):
                    return scaled
            raise ConvergenceError("The law or its derivatives are not finite near the mode.")

        idata = sampler.sample(
            [draw_position() for _ in range(CHAIN_COUNT)],
            seed=rng,
            draws=attempt.draws,
            tune=attempt.tune,
            target_accept=attempt.target_accept,
        )
        points = np.delete(idata["posterior"]["point"].data, np.s_[len(self.best.scores) : -2], -1)
        self._raise_if_ambiguous(points)
        return Chains(points, idata["sample_stats"].to_dataset().assign_attrs(sampler="NUTS"))

    def verify_points(self, points: Floats, rng: np.random.Generator) -> Self | None:
        """Use NUTS if the draws miss another mode, which may lie along a ridge that it follows."""
        return replace(self, is_proposal_allowed=False) if self._list_unvisited(points) else None

    def widen_points(self, points: Floats) -> Floats:
        factors = [each.factor for each in self.components.values() if each.factor.any()]
        if not factors:
            return points
        factor, bounded = np.hstack(factors), self.best.bounded_indices
        if not bounded.size:
            return widen_draws(points, factor @ factor.T)
        # A stretch would cross the bounds, so each draw takes a random step that stays within them.
        size, rows = len(factor), points.reshape(-1, points.shape[-1]).copy()
        # A small multiple of the model's own covariance gives the factor full rank.
        factor = triangularize(np.hstack([factor, 1e-3 * self.best.axes]), bounded)
        steps, count = self.rng.normal(size=(len(rows), size)), len(bounded)
        steps[:, :count] = draw_truncated_scores(
            rows[:, bounded].clip(0), factor[bounded, :count], np.zeros(count), self.rng
        )
        rows[:, :size] += steps @ factor.T
        return rows.reshape(points.shape)

    def build_posterior(self, points: Floats) -> xr.Dataset:
        problem = self.best.problem
        values = problem.constrain(points)
        variables, fixed = problem.name_values(values), list(problem.fixed)
        starts = values.start.reshape(-1, len(problem.start_names))
        # A law of the reader's may have a parameter of either name.
        oscillation = None if variables.keys() & DECAY_NAMES else self.oscillation
        if oscillation and (rates := oscillation.compute_decay_rates(starts)) is not None:
            variables["decay_rate"] = rates = rates.reshape(values.noise.shape)
            if rates.all():
                omega = variables.get("omega", oscillation.omega)
                variables["quality_factor"] = abs(omega) / (2 * rates)
            if not np.ptp(rates):
                fixed += DECAY_NAMES
        return build_dataset(variables, dict.fromkeys(fixed, FIXED_ATTRS))

    def build_fit(self, points: Floats, **fields: Any) -> MotionFit:
        tolerance, error = self.best.values.noise / 100, np.nan
        if not fields.get("is_refused"):
            tolerance, error = self._accuracy
        return MotionFit(
            best=self.best,
            components=self.components,
            tolerance=tolerance,
            integrator_error=error,
            **fields,
        )

    def build_approximate_fit(self, draws: int) -> MotionFit:
        """A fit from the proposal's draws without their weights, for quoting beside another."""
        points = self.proposal.draw_unweighted_points(CHAIN_COUNT * draws, self.rng)
        points = points.reshape(CHAIN_COUNT, draws, -1)
        problem = self.best.problem
        unwidened, widened = (
            xr.DataTree.from_dict(
                {"posterior": build_dataset(problem.name_values(problem.constrain(each)))}
            )
            for each in (points, self.widen_points(points))
        )
        return self.build_fit(points, idata=widened, unwidened_idata=unwidened, checks=self.checks)

    @cached_property
    def _accuracy(self) -> tuple[float, float]:
        """A tolerance that keeps the integrator's error within its limit, and that error."""
        best, problem = self.best, self.best.problem
        tolerance = float(best.values.noise / np.sqrt(len(best.series.times)) / 100)
        while tolerance > np.finfo(float).eps * problem.scales.length:
            error = best.measure_integrator_error(tolerance)
            if error <= MAX_INTEGRATOR_ERROR:
                return tolerance, error
            tolerance *= 0.5 * MAX_INTEGRATOR_ERROR / error
        raise ConvergenceError(
            f"The law {problem.law.name} cannot be integrated as precisely as these readings need. "
            "It may be too stiff, or the recording too long: fit a part of it."
        )

    def _list_unvisited(self, points: Floats) -> list[Floats]:
        """The other modes that have appreciable weight, and that the chains never reached."""
        min_log_weight = self.best.mode.log_weight + np.log(MAX_UNVISITED_WEIGHT)
        starts = Unknowns.unpack(points).start[..., self.best.problem.start_prior.sd > 0]
        low, high = starts.min(axis=(0, 1)), starts.max(axis=(0, 1))
        unvisited = []
        for mode in self.best.modes[1:]:
            start = Unknowns.unpack(mode.point).start[self.best.problem.start_prior.sd > 0]
            margin = (high - low) / 100
            if mode.log_weight > min_log_weight and (
                (start < low - margin).any() or (start > high + margin).any()
            ):
                unvisited.append(mode.point)
        return unvisited

    def _raise_if_ambiguous(self, points: Floats) -> None:
        problem = self.best.problem
        if unvisited := self._list_unvisited(points):
            lines = [
                ", ".join(
                    f"{name} = {value:.4g}"
                    for name, value in problem.name_values(problem.constrain(point)).items()
                )
                for point in [self.best.mode.point, *unvisited]
            ]
            raise ConvergenceError(
                f"The recording has more than one explanation under the law {problem.law.name}, "
                "and cannot choose between them:\n  " + "\n  ".join(lines) + "\n"
                "Give a prior that rules out all but one, or record more."
            )

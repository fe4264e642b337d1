"""The independence sampler's proposal: the posterior of a path that is linear in its unknowns.

Given the noise and the correlation, that posterior is normal. Those two are drawn from a grid, with
the start integrated out. The readings enter only through a few sums, so a draw's cost does not
depend on their number. Parameters that cannot be negative are drawn apart, from Laplace's
approximation within their bounds.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from posterior_clinic.arrays import Floats, Indices
from posterior_clinic.checks.series import LagProducts
from posterior_clinic.motion.best_fit import BestFit
from posterior_clinic.motion.curvature import Curvature, measure_curvature
from posterior_clinic.motion.emulation import fit_emulator
from posterior_clinic.motion.integrator import sum_squared_innovations
from posterior_clinic.motion.problem import Unknowns
from posterior_clinic.motion.search import ARCTANH_BOUNDS, tabulate_residuals
from posterior_clinic.motion.truncated_normal import draw_truncated_scores

# The grid's cells along each axis, and its half-width in sds of Laplace's approximation.
CELL_COUNT = 60
HALF_WIDTH = 7
# An axis is extended if a cell at its end has this much of the probability.
MAX_EDGE_PROBABILITY = 2e-5
# Beyond this, a correlation is 1 to within rounding.
MAX_ARCTANH = 1.5 * max(ARCTANH_BOUNDS)
PILOT_DRAW_COUNT = 20
# Uneven weights mean that the end of a ridge is missed, unless bounds are what makes them uneven.
MIN_EFFICIENCY, MIN_BOUNDED_EFFICIENCY = 0.7, 0.1
# With fewer readings the posterior has long tails, in which the pilot could miss large weights.
MIN_UNWEIGHTED_READINGS = 100
# An error of this sd in the log weights moves no posterior mean by more, in posterior sds.
MAX_IGNORED_SD = 0.05
# What a fitted quadratic leaves of that error barely moves a mean or a variance. So its limit rises
# to the second value over this range of turning points, as a path for every draw becomes costly.
EMULATION_ERROR_RANGE, TURN_COUNT_RANGE = (MAX_IGNORED_SD, 0.3), (10, 100)


class _Draws(NamedTuple):
    """Draws of the linearised model, a row each.

    Attributes
    ----------
    coordinates
        The start, along `BestFit.axes`.
    error_scores
        The scores of the noise and the correlation.
    rows, variances
        The grid's row and the errors' variance, on which the start was conditioned.
    """

    coordinates: Floats
    error_scores: Floats
    rows: Indices
    variances: Floats


class LinearProposal:
    """The posterior with the path linearised about the best mode, and bent where that helps.

    Attributes
    ----------
    is_complete
        Whether the grid holds the whole posterior.
    pilot_errors
        At PILOT_DRAW_COUNT draws, the true log density less the linearised one.
    """

    def __init__(self, best: BestFit, tolerance: float, rng: np.random.Generator) -> None:
        self._problem = problem = best.problem
        self._mode, self._axes = Unknowns.unpack(best.mode.point), best.axes
        self._bounded, self._solver = best.bounded_indices, problem.make_solver(tolerance)
        self.min_efficiency = MIN_BOUNDED_EFFICIENCY if self._bounded.size else MIN_EFFICIENCY
        self._bounded_means = (best.gradient @ best.axes)[: len(self._bounded)]
        table = tabulate_residuals(problem, problem.readings, self._mode.start, tolerance)
        table[:, 1:] = table[:, 1:] @ self._axes
        self._lag_products = LagProducts(table, problem.readings.gaps)

        widths = Unknowns.unpack(np.diag(best.mode.root))
        self._noise_width = widths.noise
        # For the noise and the correlation: the distance to each end of the grid, in scores.
        limits = HALF_WIDTH * np.outer([widths.noise, widths.correlation], [-1, 1])
        for _ in range(5):
            probabilities = self._fill_grid(limits)
            edges = np.array([probabilities.sum(axis)[[0, -1]] for axis in (0, 1)])
            is_cut = (edges > MAX_EDGE_PROBABILITY) & (problem.prior_sd[-2:, None] > 0)
            if not is_cut.any():
                break
            limits[is_cut] *= 1.7
        self.is_complete = bool(not is_cut.any() and np.isfinite(probabilities).all())
        self._cumulative = np.cumsum(np.nan_to_num(probabilities, nan=1.0))

        self._curvature: Curvature | None = None
        self._emulate_errors: Callable[[Floats], Floats] | None = None
        turn_count = best.series.turn_count
        self._max_emulation_error = np.interp(turn_count, TURN_COUNT_RANGE, EMULATION_ERROR_RANGE)
        pilot = self._draw_linearized(PILOT_DRAW_COUNT, rng)
        self.pilot_errors = self._compute_errors(pilot)
        if not (is_linear := self.pilot_errors.std() <= MAX_IGNORED_SD):
            self._curvature = measure_curvature(best)
            self.pilot_errors = self._compute_errors(pilot)
        # After a bend, the errors that remain are in the tails, where the pilot can miss them.
        self._is_emulator_fitted = bool(is_linear and len(table) >= MIN_UNWEIGHTED_READINGS)
        if self._is_emulator_fitted:
            self._emulate_errors = lambda coordinates: np.zeros(len(coordinates))

    def draw_points(self, point_count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Points in rows, and their log importance weights."""
        draws, count = self._draw_linearized(point_count, rng), len(self._bounded)
        if not self._is_emulator_fitted:
            self._is_emulator_fitted = True
            self._emulate_errors = fit_emulator(
                lambda rows: self._compute_errors(_Draws._make(field[rows] for field in draws)),
                draws.coordinates,
                lambda _: self._max_emulation_error,
            )
        emulate = self._emulate_errors
        log_weights = emulate(draws.coordinates) if emulate else self._compute_errors(draws)
        if count:
            # The other unknowns were drawn with the bounded ones at the mode.
            at_mode = draws.coordinates * (np.arange(len(self._axes)) >= count)
            log_weights += self._compute_linear_terms(draws.coordinates, draws)
            log_weights -= self._compute_linear_terms(at_mode, draws)
            log_weights += np.sum((draws.coordinates[:, :count] - self._bounded_means) ** 2, 1) / 2
        return np.hstack([self._compute_scores(draws), draws.error_scores]), log_weights

    def draw_unweighted_points(self, point_count: int, rng: np.random.Generator) -> Floats:
        """Points in rows, without integrating any path."""
        draws = self._draw_linearized(point_count, rng)
        return np.hstack([self._compute_scores(draws), draws.error_scores])

    def compute_log_densities(self, points: Floats) -> Floats:
        """The true log posterior of each row of `points`, less a constant."""
        problem, values = self._problem, np.full(len(points), -np.inf)
        arctanhs = Unknowns.unpack(problem.prior_mean + problem.prior_sd * points).correlation
        is_valid = (points[:, self._bounded] >= 0).all(axis=1) & (abs(arctanhs) < MAX_ARCTANH)
        start, noise, correlation = problem.constrain(points[is_valid])
        squares = sum_squared_innovations(self._solver, start, correlation, *problem.readings)
        values[is_valid] = (
            self._lag_products.whiten(correlation)[1] - np.fmin(squares, 1e100) / noise**2 / 2
        )
        values[is_valid] -= len(problem.readings.times) * np.log(noise)
        return values - np.vecdot(points, points) / 2

    def _compute_scores(self, draws: _Draws) -> Floats:
        coordinates = draws.coordinates
        if self._curvature:
            coordinates = self._curvature.bend_coordinates(coordinates)
        return self._mode.start + coordinates @ self._axes.T

    def _compute_errors(self, draws: _Draws) -> Floats:
        """The true log posterior less the linearised one. It is finite even if a path fails."""
        scores, problem = self._compute_scores(draws), self._problem
        starts, correlations = problem.start_prior.constrain(scores), self._correlations[draws.rows]
        squares = sum_squared_innovations(self._solver, starts, correlations, *problem.readings)
        squares = np.fmin(squares, 1e100 * draws.variances)
        true_terms = -(squares / draws.variances + np.vecdot(scores, scores)) / 2
        return true_terms - self._compute_linear_terms(draws.coordinates, draws)

    def _compute_linear_terms(self, coordinates: Floats, draws: _Draws) -> Floats:
        """The terms of the linearised log posterior that depend on the start."""
        weights = np.column_stack([np.ones(len(coordinates)), -coordinates])
        squares = np.vecdot(weights, np.matvec(self._products[draws.rows], weights))
        scores = self._mode.start + coordinates @ self._axes.T
        return -(squares / draws.variances + np.vecdot(scores, scores)) / 2

    def _draw_linearized(self, count: int, rng: np.random.Generator) -> _Draws:
        cells = np.searchsorted(self._cumulative, rng.random(count) * self._cumulative[-1])
        rows, columns = np.divmod(cells, len(self._offsets))
        jitter = rng.uniform(-0.5, 0.5, (2, count)) * self._cell_sizes[:, None]
        offsets = self._offsets[columns] + jitter[0]
        correlation_scores = self._nodes[rows] + jitter[1]
        noise_scores = np.interp(correlation_scores, self._nodes, self._centres) + offsets

        variances = self._compute_variances(self._centres[rows] + offsets)
        precisions, gradients = self._condition_start(rows, variances[:, None])
        diagonal = (gradients + np.sqrt(precisions) * rng.normal(size=gradients.shape)) / precisions
        origins = np.tile(self._mode.start[self._bounded], (count, 1))
        factor = self._axes[self._bounded, : len(self._bounded)]
        bounded = draw_truncated_scores(origins, factor, self._bounded_means, rng)
        coordinates = np.hstack([bounded, np.matvec(self._bases[rows], diagonal)])
        error_scores = np.column_stack([noise_scores, correlation_scores])
        return _Draws(coordinates, error_scores, rows, variances)

    def _fill_grid(self, limits: Floats) -> Floats:
        """Set up the cells, and return their probabilities by correlation and noise."""
        mean, sd = map(Unknowns.unpack, (self._problem.prior_mean, self._problem.prior_sd))
        self._cell_sizes = np.ptp(limits, axis=1) / CELL_COUNT
        offsets, nodes = np.linspace(limits[:, 0], limits[:, 1], CELL_COUNT + 1, axis=1)
        self._offsets = offsets if sd.noise else np.zeros(1)
        nodes = self._mode.correlation + (nodes if sd.correlation else np.zeros(1))
        arctanhs = mean.correlation + sd.correlation * nodes
        is_valid = abs(arctanhs) < MAX_ARCTANH
        self._nodes, self._correlations = nodes[is_valid], np.tanh(arctanhs[is_valid])
        self._products, log_jacobians = self._lag_products.whiten(self._correlations)
        squares = self._products[:, 0, 0]

        # The noise's cells follow its best value for each correlation, so far as its prior allows.
        nearest = np.argmin(abs(self._nodes - self._mode.correlation))
        shifts = np.log(squares / squares[nearest]) / 2 / (sd.noise or np.inf)
        self._centres = self._mode.noise + (1 - self._noise_width**2) * shifts

        # For each correlation, a basis in which the data's and the prior's precisions are diagonal.
        first = 1 + len(self._bounded)
        axes, variances = self._axes[:, first - 1 :], self._compute_variances(self._centres)
        data_precisions = self._products[:, first:, first:] / variances[:, None, None]
        whitening = np.linalg.inv(np.linalg.cholesky(data_precisions + axes.T @ axes))
        fractions, rotations = np.linalg.eigh(whitening @ data_precisions @ whitening.mT)
        self._bases = whitening.mT @ rotations
        self._data_precisions = fractions.clip(0) * variances[:, None]
        self._prior_precisions = np.sum((axes @ self._bases) ** 2, axis=1)
        self._data_gradients = np.vecmat(self._products[:, 0, first:], self._bases)
        self._prior_gradients = -self._mode.start @ axes @ self._bases

        scores = self._centres[:, None] + self._offsets
        variances = self._compute_variances(scores)
        rows = np.arange(len(self._nodes))[:, None]
        precisions, gradients = self._condition_start(rows, variances[..., None])
        deviances = len(self._problem.readings.times) * np.log(variances) + scores**2
        deviances += squares[rows] / variances + np.log(precisions.prod(axis=-1))
        deviances -= np.vecdot(gradients, gradients / precisions)
        log_jacobians += np.log(np.linalg.diagonal(whitening)).sum(axis=1)
        deviances += (self._nodes**2 - 2 * log_jacobians)[:, None]
        weights = np.exp((deviances.min() - deviances) / 2)
        return weights / weights.sum()

    def _compute_variances(self, noise_scores: Floats) -> Floats:
        mean, sd = map(Unknowns.unpack, (self._problem.prior_mean, self._problem.prior_sd))
        return np.exp(2 * (mean.noise + sd.noise * noise_scores))

    def _condition_start(self, rows: Indices, variances: Floats) -> tuple[Floats, Floats]:
        """The log posterior's precisions and gradient at the mode, in the bases of `rows`."""
        return (
            self._data_precisions[rows] / variances + self._prior_precisions[rows],
            self._data_gradients[rows] / variances + self._prior_gradients[rows],
        )

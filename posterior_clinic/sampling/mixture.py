"""A proposal that adapts to any posterior of a few dimensions: a mixture of Student-t densities.

It starts from Laplace's approximation at each mode, and is refitted to its own weighted draws
(population Monte Carlo). One chain can then jump between modes, and weighs them as it goes.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np
from scipy import special

from posterior_clinic.arrays import Floats
from posterior_clinic.sampling.chains import compute_efficiency
from posterior_clinic.sampling.modes import Mode
from posterior_clinic.sampling.newton import LogDensities

DEGREES_OF_FREEDOM = 8
MAX_ROUND_COUNT = 4
TARGET_EFFICIENCY = 0.5
# Each fitted component gets about this many effective draws.
DRAWS_PER_COMPONENT = 100
MAX_COMPONENT_COUNT = 8
MAX_FITTED_DRAW_COUNT = 2000
EM_ITERATION_COUNT = 5
# The weight of each of four defensive parts of the proposal, which bound the importance weights.
DEFENSIVE_WEIGHT = 0.04
DEFENSIVE_SCALE = 2
# A coordinate whose posterior sd exceeds this may have a tail that follows its prior.
MIN_WEAK_SD = 0.25


@dataclass(frozen=True, eq=False)
class Mixture:
    """Components with these weights, means and covariance factors, along the first axis."""

    weights: Floats
    means: Floats
    factors: Floats

    @classmethod
    def from_modes(cls, modes: Sequence[Mode]) -> Mixture:
        """Laplace's approximation at each mode, with its weight."""
        means, factors = (np.array([getattr(m, name) for m in modes]) for name in ("point", "root"))
        return cls(special.softmax([mode.log_weight for mode in modes]), means, factors)

    @classmethod
    def from_points(cls, points: Floats) -> Mixture:
        """One component, with the mean and the covariance of these rows."""
        mean = points.mean(axis=0)
        factor = np.linalg.qr(points - mean, mode="r").T / np.sqrt(len(points))
        return cls(np.ones(1), mean[None], factor[None])

    def draw_points(self, point_count: int, rng: np.random.Generator) -> Floats:
        labels = rng.choice(self.weights.size, point_count, p=self.weights)
        scores = rng.normal(size=(point_count, self.means.shape[1]))
        scores /= np.sqrt(rng.chisquare(DEGREES_OF_FREEDOM, (point_count, 1)) / DEGREES_OF_FREEDOM)
        return self.means[labels] + np.einsum("ijk,ik->ij", self.factors[labels], scores)

    def compute_log_terms(self, points: Floats) -> Floats:
        """Shape (components, points): each weight times its density, less a constant factor."""
        inverses, log_scales = self._whitening
        columns, squares = np.ascontiguousarray(points.T), np.empty((len(inverses), len(points)))
        for row, inverse, mean in zip(squares, inverses, self.means, strict=True):
            scores = inverse @ (columns - mean[:, None])
            np.einsum("ij,ij->j", scores, scores, out=row)
        power = (DEGREES_OF_FREEDOM + len(columns)) / 2
        return log_scales[:, None] - power * np.log(DEGREES_OF_FREEDOM + squares)

    def blend(self, other: Mixture) -> Mixture:
        """Half of this mixture, and half of `other`."""
        weights, means, factors = map(
            np.concatenate, zip(astuple(self), astuple(other), strict=True)
        )
        return Mixture(weights / 2, means, factors)

    def refit(self, points: Floats, weights: Floats, rng: np.random.Generator) -> Mixture:
        """A mixture that describes the weighted points, by expectation-maximisation."""
        size, effective_count = points.shape[1], 1 / (weights @ weights)
        count = int(np.clip(effective_count / DRAWS_PER_COMPONENT, 2, MAX_COMPONENT_COUNT))
        # One component starts at the largest weight, where the present proposal is thinnest.
        centres = points[[np.argmax(weights), *rng.choice(len(points), count - 1, p=weights)]]
        rows, repeats = np.unique(
            rng.choice(len(points), MAX_FITTED_DRAW_COUNT, p=weights), return_counts=True
        )
        points, weights = points[rows], repeats / repeats.sum()
        parents = self.factors[self.compute_log_terms(centres).argmax(axis=0)]
        mixture = Mixture(np.full(count, 1 / count), centres, parents)
        for _ in range(EM_ITERATION_COUNT):
            shares = special.softmax(mixture.compute_log_terms(points), axis=0) * weights + 1e-300
            totals = shares.sum(axis=1)
            means = shares @ points / totals[:, None]
            # A component with few draws stays near the shape of the one that it came from.
            prior_weight = size / effective_count
            deviations = (points - means[:, None]) * np.sqrt(shares)[..., None]
            stacked = np.hstack([deviations, np.sqrt(prior_weight) * parents.mT])
            factors = np.linalg.qr(stacked, mode="r").mT
            mixture = Mixture(
                totals, means, factors / np.sqrt(totals + prior_weight)[:, None, None]
            )
        return mixture

    @cached_property
    def _whitening(self) -> tuple[Floats, Floats]:
        log_weights = np.log(np.maximum(self.weights, 1e-300))
        return np.linalg.inv(self.factors), log_weights - np.linalg.slogdet(self.factors).logabsdet


@dataclass(frozen=True, eq=False)
class MixtureProposal:
    """A `Proposal` for the posterior that `compute_log_densities` evaluates."""

    compute_log_densities: LogDensities
    mixture: Mixture
    #: NUTS cannot move between modes, so even an inefficient mixture is the better sampler.
    min_efficiency: float = 0.01

    def draw_points(self, point_count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        points = self.mixture.draw_points(point_count, rng)
        terms = self.mixture.compute_log_terms(points)
        largest = terms.max(axis=0)
        log_proposals = largest + np.log(np.exp(terms - largest).sum(axis=0))
        return points, self.compute_log_densities(points) - log_proposals


def adapt_proposal(
    compute_log_densities: LogDensities,
    laplace: Mixture,
    point_count: int,
    rng: np.random.Generator,
    max_round_count: int = MAX_ROUND_COUNT,
) -> tuple[MixtureProposal, Floats]:
    """Refit `laplace` until it is efficient. Also return a rough sample of the posterior."""
    proposal = MixtureProposal(compute_log_densities, _add_defence(laplace, laplace))
    for remaining_count in reversed(range(max_round_count + 1)):
        points, log_weights = proposal.draw_points(point_count, rng)
        # Truncated as by Ionides (2008), so that one draw cannot take over a component.
        weights = np.minimum(special.softmax(log_weights), point_count**-0.5)
        weights /= weights.sum()
        if not remaining_count or compute_efficiency(log_weights) > TARGET_EFFICIENCY:
            break
        mixture = _add_defence(proposal.mixture.refit(points, weights, rng), laplace)
        proposal = MixtureProposal(compute_log_densities, mixture)
    return proposal, rng.choice(points, point_count, p=weights)


def _add_defence(fitted: Mixture, laplace: Mixture) -> Mixture:
    """Add a wider copy, two whose weakly measured coordinates have the prior's sd, and the modes.

    Of those two, the one at the fitted means covers a posterior that lies in its prior's tail.
    """
    deviations = fitted.means - fitted.weights @ fitted.means
    variances = fitted.weights @ (deviations**2 + np.sum(fitted.factors**2, axis=2))
    is_weak = variances > MIN_WEAK_SD**2
    prior = np.broadcast_to(np.diag(is_weak), fitted.factors.shape)
    relaxed = np.linalg.qr(np.hstack([fitted.factors.mT * ~is_weak, prior]), mode="r").mT
    # Laplace's weights can be out by a factor of ten or more, so the modes get more equal ones.
    mode_weights = np.sqrt(laplace.weights) / np.sqrt(laplace.weights).sum()
    parts = [
        ((1 - 4 * DEFENSIVE_WEIGHT) * fitted.weights, fitted.means, fitted.factors),
        (DEFENSIVE_WEIGHT * fitted.weights, fitted.means, DEFENSIVE_SCALE * fitted.factors),
        (DEFENSIVE_WEIGHT * fitted.weights, fitted.means * ~is_weak, relaxed),
        (DEFENSIVE_WEIGHT * fitted.weights, fitted.means, relaxed),
        (DEFENSIVE_WEIGHT * mode_weights, laplace.means, laplace.factors),
    ]
    weights, means, factors = map(np.concatenate, zip(*parts, strict=True))
    return Mixture(weights / weights.sum(), means, factors)

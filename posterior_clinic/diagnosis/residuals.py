"""Quantile residuals, which are independent standard normals if a model is right.

That holds at a single posterior draw, however many parameters were fitted (Johnson 2007), and for
discrete or censored data once each is placed at random within its step of the distribution
function (Dunn and Smyth 1996).
"""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.distributions.timeseries import AutoRegressiveRV, RandomWalkRV
from pytensor.tensor.random.basic import MultinomialRV, MvNormalRV, NormalRV
from pytensor.tensor.random.op import RandomVariable
from scipy import special

from posterior_clinic.arrays import Floats, Indices
from posterior_clinic.diagnosis.evaluation import build_simulator, check_deadline
from posterior_clinic.diagnosis.posterior import Posterior

DRAW_COUNT = 31
SIMULATION_COUNT = 400
# The smallest tail probability that a distribution function resolves.
MIN_TAIL_PROBABILITY = 1e-15
# A direction that the data determine has a singular value near 1.
MIN_FITTED_SINGULAR_VALUE = 0.2


class Residuals(NamedTuple):
    """The residuals of an observed variable. The arrays have shape (draws, rows)."""

    scores: Floats
    #: Any quantity that increases with the prediction.
    predictions: Floats
    #: The element of the flattened data that each residual belongs to.
    indices: Indices
    #: The sds of normal errors, for which a fit without some rows is a linear update.
    sds: Floats | None = None
    #: Whether the scores are ranks among simulations, which do not reach far into the tails.
    is_simulated: bool = False

    def find_fitted_directions(self) -> Floats:
        """Orthonormal columns along which the parameters can move normal errors' scores."""
        if self.sds is None:
            return np.zeros((self.indices.size, 0))
        shifts = self.predictions - self.predictions.mean(axis=0)
        shifts /= self.sds.mean(axis=0) * np.sqrt(len(shifts))
        _, singular_values, directions = np.linalg.svd(shifts, full_matrices=False)
        return directions[singular_values > MIN_FITTED_SINGULAR_VALUE].T


def compute_residuals(posterior: Posterior, name: str) -> Residuals:
    """Raise NotImplementedError, with the reason, for a distribution that has no such residuals."""
    graph = posterior.graph
    data = graph.get_data(name)
    dist = graph.get_distribution(name)
    op, indices = dist.owner.op, np.arange(data.size).reshape(data.shape)
    count = DRAW_COUNT // 4 if posterior.density.is_expensive else DRAW_COUNT
    points = posterior.split_points(posterior.draws[posterior.select_draws(count)])

    def evaluate_rows(*outputs: Any) -> list[Floats]:
        arrays = [pt.broadcast_to(output, data.shape).ravel() for output in outputs]
        return graph.build_function(arrays)(*points)

    if isinstance(op, MvNormalRV) and data.shape:
        mean, covariance = op.dist_params(dist.owner)
        root = pt.linalg.cholesky(covariance)
        (scores,) = evaluate_rows(
            pt.linalg.solve_triangular(root, data - mean, lower=True, b_ndim=1)
        )
        # Whitened series are put end to end, so that row order means the same for each.
        order = indices.ravel(order="F" if data.shape[0] > data.shape[-1] else "C")
        return Residuals(scores[:, order], np.zeros_like(scores), order)
    if isinstance(op, AutoRegressiveRV):
        rho, sigma = dist.owner.inputs[:2]
        lags = [data[..., op.ar_order - lag : -lag] for lag in range(1, op.ar_order + 1)]
        terms = enumerate([1] * op.constant_term + lags)
        dist = pm.Normal.dist(sum(rho[..., i, None] * term for i, term in terms), sigma[..., None])
        data, indices = data[..., op.ar_order :], indices[..., op.ar_order :]
    elif isinstance(op, RandomWalkRV) and op.ndim_supp == 1:
        dist, data, indices = dist.owner.inputs[1], np.diff(data), indices[..., 1:]
        if data.ndim > 1:
            data, indices = np.moveaxis(data, -1, 0), np.moveaxis(indices, -1, 0)
    elif isinstance(op, MultinomialRV):
        # Given the earlier categories, each count is binomial. The last one is then determined.
        shares = pt.broadcast_to(op.dist_params(dist.owner)[1], data.shape)
        shares = shares / shares[..., ::-1].cumsum(axis=-1)[..., ::-1]
        totals = data[..., ::-1].cumsum(axis=-1)[..., ::-1]
        dist = pm.Binomial.dist(totals[..., :-1].T, shares[..., :-1].T)
        data, indices = data[..., :-1].T, indices[..., :-1].T
    elif graph.is_multivariate(name):
        raise NotImplementedError("its distribution is multivariate")

    op = dist.owner.op
    if isinstance(op, NormalRV):
        means, sds = evaluate_rows(*op.dist_params(dist.owner))
        return Residuals((data.ravel() - means) / sds, means, indices.ravel(), sds)

    is_discrete = not dist.dtype.startswith("float")
    uniforms = posterior.rng.uniform(size=data.size)
    try:
        upper = pm.logcdf(dist, data, warn_rvs=False)
        if isinstance(op, RandomVariable) and not is_discrete:
            lower, prediction = upper, support_point(dist)
        else:
            previous = data - 1 if is_discrete else np.nextafter(data, -np.inf)
            lower = pm.logcdf(dist, previous, warn_rvs=False)
            middle = np.quantile(
                np.append(data[data < data.max()], data.min()), 0.5, method="lower"
            )
            prediction = -pm.logcdf(dist, np.full_like(data, middle), warn_rvs=False)
    # The `logcdf` of BetaBinomial and HyperGeometric raises TypeError for a vector.
    except NotImplementedError, TypeError:
        return _simulate_residuals(posterior, dist, data, uniforms)
    log_lower, log_upper, predictions = evaluate_rows(lower, upper, prediction)
    probabilities = (1 - uniforms) * np.exp(log_lower) + uniforms * np.exp(log_upper)
    scores = special.ndtri(probabilities.clip(MIN_TAIL_PROBABILITY, 1 - MIN_TAIL_PROBABILITY))
    return Residuals(scores, predictions, indices.ravel())


def _simulate_residuals(
    posterior: Posterior, dist: Any, data: np.ndarray, uniforms: Floats
) -> Residuals:
    """Rank each observation among posterior predictive draws."""
    inputs = list(posterior.graph.inputs.values())
    simulate = build_simulator(inputs, [dist], posterior.rng)
    draws = posterior.draws[posterior.select_draws(SIMULATION_COUNT)]
    below, equal, total = np.zeros((3, *data.shape))
    for point in zip(*posterior.split_points(draws), strict=True):
        check_deadline()
        try:
            (values,) = simulate(
                *(np.asarray(a, v.dtype) for a, v in zip(point, inputs, strict=True))
            )
        except NotImplementedError as error:
            raise NotImplementedError("it has no `logcdf`, and cannot be drawn from") from error
        below, equal, total = below + (values < data), equal + (values == data), total + values
    scores = special.ndtri((below.ravel() + uniforms * (equal.ravel() + 1)) / (len(draws) + 1))
    return Residuals(scores[None], total.reshape(1, -1), np.arange(data.size), is_simulated=True)

"""The pattern in a fit's residuals that its AR(1) errors do not explain, and what that may cost.

    residual = sum over components of carrier(t) * drift(t) + AR(1) error

Any motion has one component, a drifting offset. A long oscillation also has a drifting amplitude
and phase, and each has a size of its own: a drift of the phase says nothing about the rest position
or the decay. A fit absorbs the slowest part of a drift into its parameters. The drift's size is
inferred from the remainder by restricted likelihood, and gives the covariance of the absorbed part.

A line uses `checks.drift`: these steep spectra would make its intervals up to five times as wide.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from posterior_clinic.arrays import Floats, Mask
from posterior_clinic.checks.series import LagProducts, Series

# A drift is a cosine series of this many terms, which take at most a third of the readings.
MAX_TERM_COUNT = 16
# Term k has an sd proportional to (k² + cutoff²) ** (-power / 2). These (cutoff, power) are those
# of a drifting rate, a random walk and a stationary process.
SPECTRA = ((0, 2), (0, 1), (8, 1))
# The first term's variance over the noise's, times the number of readings.
VARIANCE_RATIOS = np.geomspace(10, 1e11, 31)
CORRELATION_COUNT = 7
# The added covariance grows from zero at the first log Bayes factor to its full size at the second.
LOG_BAYES_FACTOR_RANGE = (0.0, 2.0)
# The part of a drift that the fit absorbs is taken to be at most this many times what it leaves.
MAX_ABSORBED_RATIO = 2.5
# With fewer turning points, an oscillation's phase and amplitude look like its offset.
MIN_MODULATED_TURNS = 12


@dataclass(frozen=True, eq=False)
class Component:
    """One kind of pattern in the residuals.

    Attributes
    ----------
    log_bayes_factor
        For the pattern, against AR(1) errors alone.
    rms
        Of the part of the residuals that only this component describes.
    factor
        The pattern adds `factor @ factor.T` to the covariance of the start's scores.
    """

    log_bayes_factor: float
    rms: float
    factor: Floats


def measure_components(series: Series, noise: float) -> dict[str, Component]:
    """The components by name: "offset" and, for an oscillation, "shape", "amplitude" and "phase".

    `series.jacobian` is by scores that have standard normal priors, and `noise` is an error's sd.
    """
    terms, (row_count, size) = _build_terms(series), series.jacobian.shape
    columns = series.jacobian / noise
    # In these coordinates the products are well conditioned.
    root = np.linalg.inv(np.linalg.qr(np.vstack([columns, np.eye(size)]), mode="r"))
    table = np.column_stack([columns @ root, *terms.values(), series.residuals / noise])
    # A pattern inflates the fit's correlation, so lower ones are tried. The last is 0.
    correlations = np.tanh(np.linspace(np.arctanh(series.correlation), 0, CORRELATION_COUNT))
    products, log_jacobians = LagProducts(table, series.gaps).whiten(correlations)
    products[:, :size, :size] += root.T @ root
    responses = root @ np.linalg.solve(products[0, :size, :size], products[0, :size])

    components, first = {}, size
    for name, block in terms.items():
        is_own = np.zeros(table.shape[1], dtype=bool)
        is_own[first : first + block.shape[1]] = True
        first += block.shape[1]
        is_other = np.append(~is_own[:-1], False)
        remainder, log_determinants = _eliminate_columns(products, is_other)
        log_bayes_factor, sds = _infer_drift(
            remainder, log_determinants / 2 - log_jacobians, row_count - is_other.sum()
        )
        gram, projections = remainder[-1, :-1, :-1], remainder[-1, -1, :-1]
        explained = projections @ np.linalg.lstsq(gram, projections, rcond=1e-8)[0]
        weight = np.interp(log_bayes_factor, LOG_BAYES_FACTOR_RANGE, [0, 1])
        rms, factor = noise * np.sqrt(max(explained, 0) / row_count), responses[:, is_own] * sds
        absorbed_rms = np.linalg.norm(series.jacobian @ factor) / np.sqrt(row_count)
        scale = np.sqrt(weight) * min(MAX_ABSORBED_RATIO * rms / (absorbed_rms or 1), 1)
        components[name] = Component(log_bayes_factor, rms, scale * factor)
    return components


def _build_terms(series: Series) -> dict[str, Floats]:
    """Each component's columns: a carrier times cos(k π s) for k = 1, 2, ..., with an rms of 1."""
    row_count, size = series.jacobian.shape
    displacements = series.fitted - series.fitted.mean()
    carriers, term_count = {"offset": np.ones(row_count)}, MAX_TERM_COUNT
    if series.turn_count >= MIN_MODULATED_TURNS:
        carriers |= {"amplitude": displacements, "phase": series.velocities}
        # The offset's frequencies must stay below those of the other two.
        term_count = min(term_count, series.turn_count // 2)
    term_count = min(term_count, (row_count - size) // (3 * len(carriers)))
    if term_count < 1:
        return {}
    angles = np.pi * (series.times - series.times[0]) / np.ptp(series.times)
    cosines = np.polynomial.chebyshev.chebvander(np.cos(angles), term_count)[:, 1:]
    terms = {name: carrier[:, None] * cosines for name, carrier in carriers.items()}
    if series.is_oscillating:
        terms["shape"] = displacements[:, None] ** 3
    return {name: block / np.sqrt(np.mean(block**2)) for name, block in terms.items()}


def _eliminate_columns(products: Floats, is_eliminated: Mask) -> tuple[Floats, Floats]:
    """The other columns' Gram matrices after regression on these, and the log determinants."""
    rows = products[:, is_eliminated]
    # The ridge keeps terms solvable that a gap in the readings makes collinear.
    block = rows[:, :, is_eliminated] * (1 + 1e-10 * np.eye(is_eliminated.sum()))
    cross, others = rows[:, :, ~is_eliminated], products[:, ~is_eliminated][:, :, ~is_eliminated]
    return others - cross.mT @ np.linalg.solve(block, cross), np.linalg.slogdet(block).logabsdet


def _infer_drift(
    products: Floats, penalties: Floats, degrees_of_freedom: int
) -> tuple[float, Floats]:
    """The log Bayes factor for a drift, and the sd of each of its terms if it is present.

    For each correlation, `products` is the Gram matrix of the terms and the residuals, and
    `penalties` the rest of minus the log likelihood.
    """
    orders = np.arange(1, products.shape[1])
    sds = np.array([(np.hypot(1, c) / np.hypot(orders, c)) ** power for c, power in SPECTRA])
    # The axes are the variance ratio, the spectrum, the correlation and the term.
    scaled = products[:, :-1, :-1] * sds[:, None, :, None] * sds[:, None, None, :]
    eigenvalues, axes = np.linalg.eigh(scaled)
    projections = np.vecmat(products[:, -1, :-1] * sds[:, None], axes)
    ratios = np.append(0, VARIANCE_RATIOS / degrees_of_freedom)[:, None, None, None]
    inflations = 1 + ratios * eigenvalues.clip(0)
    total = products[:, -1, -1]
    squares = (total - np.sum(ratios * projections**2 / inflations, axis=-1)).clip(1e-12 * total)
    deviances = degrees_of_freedom * np.log(squares) + np.log(inflations).sum(axis=-1)
    log_likelihoods = -deviances / 2 - penalties

    # The ratio's prior is nearly log-uniform, with a slowly decaying tail.
    log_prior = special.log_softmax(-0.25 * np.log(VARIANCE_RATIOS)) - np.log(len(SPECTRA))
    log_weights = log_likelihoods[1:] + log_prior[:, None, None]
    log_evidence = np.logaddexp.reduce(log_weights.ravel())
    log_bayes_factor = log_evidence - np.logaddexp.reduce(log_likelihoods[0, 0])
    # Sds are averaged, since a mean variance would be dominated by improbable, large drifts.
    weights = np.exp(log_weights - log_evidence)
    amplitudes = np.sqrt(ratios[1:, ..., 0] * squares[1:] / degrees_of_freedom)
    return float(log_bayes_factor), np.sum(weights * amplitudes, axis=(0, 2)) @ sds

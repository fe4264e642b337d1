"""Compare each parameter's posterior with its prior."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from posterior_clinic.arrays import Floats
from posterior_clinic.checks.convergence import format_number
from posterior_clinic.diagnosis.findings import (
    Evidence,
    Finding,
    Results,
    Skip,
    create_finding,
    format_names,
)
from posterior_clinic.diagnosis.graph import MAX_PARAMETER_VECTOR_SIZE
from posterior_clinic.diagnosis.posterior import Posterior, estimate_gain
from posterior_clinic.diagnosis.predictors import find_predicted_names

# The chance of a conflict anywhere in a model whose parameters were drawn from their priors.
FALSE_POSITIVE_RATE = 0.002
# A prior that moves the posterior by fewer of its sds has a negligible effect.
MIN_PRIOR_SHIFT = 0.1
# The Kullback–Leibler divergence from the prior, in nats, below which it is unchanged. Data
# seldom constrain a hyperparameter or a shape, so the limit for those is lower.
MIN_DIVERGENCE = 0.04
MIN_HYPERPARAMETER_DIVERGENCE = 0.005
# Data that remove a quarter of the prior's variance are weak, but informative.
MIN_UNCHANGED_SD = 0.87
# A prior dominates if the posterior keeps this fraction of its sd.
MIN_DOMINANT_SD = 0.8
MAX_SCANNED_COLUMNS = 6
MAX_SCANNED_OFFSETS = 300
SCORE_GRID = np.linspace(-3, 3, 25)


class _Comparison(NamedTuple):
    """A posterior's mean and sd, on the scale that makes its prior a standard normal."""

    column: int
    mean: float
    sd: float
    #: The prior density at the posterior's median, relative to that at the prior's.
    density_ratio: float
    prior: Floats

    @property
    def divergence(self) -> float:
        return (self.mean**2 + self.sd**2 - 1) / 2 - np.log(self.sd)

    @property
    def conflict(self) -> float:
        """The distance between prior and likelihood, which is N(0, 1) if the prior is right."""
        return abs(self.mean) / np.sqrt(max(1 - self.sd**2, 0.1))


def check_priors(posterior: Posterior) -> Results:
    """Find the parameters that the data contradict, and those that they leave unchanged."""
    graph = posterior.graph
    hyperparameters = {
        scale
        for name, scales in posterior.scales.items()
        for scale in scales
        if name not in graph.forecast_names
    }
    comparisons, unchanged, unavailable = [], [], []
    # A long vector with no hyperparameters may be coefficients, so it is checked too.
    vectors = [
        n for n, scales in posterior.scales.items() if not (scales or graph.is_multivariate(n))
    ]
    is_vector = (
        posterior.select_columns(graph.connected_names & set(vectors)) & posterior.is_varying
    )
    for name in dict.fromkeys(posterior.names[posterior.is_parameter | is_vector]):
        if (prior := posterior.draw_prior(name)) is None:
            unavailable.append(name)
            continue
        elements = [
            comparison
            for column, draws in zip(posterior.columns[name], prior.T, strict=True)
            if (comparison := _compare_with_prior(int(column), posterior.draws[:, column], draws))
        ]
        comparisons += elements
        is_weak = name in hyperparameters or (prior.min() >= 0 and _is_noise_shape(posterior, name))
        limit = MIN_HYPERPARAMETER_DIVERGENCE if is_weak else MIN_DIVERGENCE
        found = [e for e in elements if e.divergence < limit and e.sd > MIN_UNCHANGED_SD]
        # Sparse data leave many elements of a long vector unchanged, and that is no fault.
        is_long = len(elements) > MAX_PARAMETER_VECTOR_SIZE
        if is_long and found and np.median([element.sd for element in elements]) > 0.5:
            continue
        if len(found) == len(elements) or not graph.is_multivariate(name):
            unchanged += found
    if unavailable:
        reason = f"the prior of {format_names(unavailable)} is improper or cannot be drawn from"
        yield Skip(("prior_data_conflict", "prior_unchanged"), reason)

    limit = -special.ndtri(FALSE_POSITIVE_RATE / 2 / max(1, len(comparisons)))
    distances = {
        c.column: c.conflict
        for c in comparisons
        if c.density_ratio < 0.7
        and (abs(c.mean) * c.sd > MIN_PRIOR_SHIFT or c.conflict > 2 * limit)
    }
    dominated = sorted(
        (c for c in comparisons if c.sd > MIN_DOMINANT_SD), key=lambda c: -abs(c.mean)
    )
    for c in dominated[:MAX_SCANNED_COLUMNS]:
        gain = max(_scan_likelihood(posterior, c.column), *_scan_scale(posterior, c.column), 0)
        distance = np.sqrt(c.mean**2 + 2 * gain)
        distances[c.column] = max(distance, distances.get(c.column, 0))
    conflicts = [c for c in comparisons if distances.get(c.column, 0) > limit]
    # A noise scale grows to absorb another parameter's conflict, so positive ones come last.
    conflicts.sort(key=lambda c: (c.prior.min() >= 0, -distances[c.column]))
    if conflicts:
        text = (
            f"The likelihood peaks {format_number(distances[conflicts[0].column], '.1f')} sds "
            f"from the prior, where the limit is {limit:.1f}. Check the prior's units and "
            "parameterisation (rate against scale, say), and widen it unless you trust it more "
            "than the data."
        )
        yield _report_comparisons(
            posterior, "prior_data_conflict", conflicts, text, _widen_prior(posterior, conflicts[0])
        )
    if unchanged:
        text = (
            "The data carry almost no information about it. Plot prior predictive draws beside "
            "the data: the assumed noise may hide its effect, a predictor may be zero or in the "
            "wrong units, or an index may never select it."
        )
        yield _report_comparisons(posterior, "prior_unchanged", unchanged, text)


def _widen_prior(posterior: Posterior, comparison: _Comparison) -> str:
    """A line of PyMC for a prior of the same support. The reader knows the scale to give it."""
    graph, name = posterior.graph, posterior.names[comparison.column]
    if graph.is_multivariate(name) or graph.is_ordered(name):
        return ""
    if graph.get_family(name) == "beta":
        return graph.format_variable(name, "Beta", "1, 1")
    if comparison.prior.min() >= 0 and graph.model.rvs_to_transforms[graph.free[name]]:
        return graph.format_variable(name, "HalfNormal", "wider_sd")
    return graph.format_variable(name, "Normal", "plausible_value, wider_sd")


def _scan_likelihood(posterior: Posterior, column: int) -> float:
    """How far the log likelihood rises if one parameter is freed from its prior.

    Where the prior dominates, the draws hardly show where the likelihood peaks.
    """
    starts = posterior.draws[posterior.select_draws(3 if posterior.density.is_expensive else 12)]
    steps = np.append(0, np.outer([-1, 1], 2.0 ** np.arange(1, 18)))
    points = np.tile(starts, (steps.size, 1, 1))
    points[..., column] += steps[:, None] * posterior.draws[:, column].std()
    values = posterior.compute_log_density(points, without=[posterior.names[column]])
    return estimate_gain(values)


def _scan_scale(posterior: Posterior, column: int) -> Iterator[float]:
    """How far the marginal log likelihood rises if the scale of standardised offsets grows.

    Under a scale near 0 the offsets keep their prior, so they are first aligned with the data.
    """
    graph, name = posterior.graph, posterior.names[column]
    for child, scales in posterior.scales.items():
        columns = posterior.columns[child]
        is_offset = name in scales and graph.is_standard(child)
        if not is_offset or columns.size > MAX_SCANNED_OFFSETS or posterior.density.is_expensive:
            continue
        start = posterior.draws.mean(axis=0)
        start[columns] = 0
        points = np.tile(start, (columns.size + 1, 1))
        points[np.arange(columns.size), columns] = 0.01
        values = posterior.compute_log_density(points, without=graph.free)
        gradient = values[:-1] - values[-1]
        points = np.tile(start, (40, 1))
        points[:, columns] = gradient / np.sqrt(np.mean(gradient**2))
        points[:, column] *= 2 ** (np.arange(40) / 2)
        gain = posterior.compute_log_density(points, without=graph.free).max() - values[-1]
        # Fitting noise gains 1/2 for each offset. This is the likelihood ratio of a variance.
        if (ratio := 2 * gain / columns.size) > 1:
            yield columns.size / 2 * (ratio - 1 - np.log(ratio))


def _is_noise_shape(posterior: Posterior, name: str) -> bool:
    """Whether a variable is the degrees of freedom of a Student-t, which few data constrain."""
    return any(
        "student" in type(rv.owner.op).__name__.lower() and name in posterior.graph.parents[rv.name]
        for rv in posterior.graph.observed.values()
    )


def _compare_with_prior(column: int, draws: Floats, prior: Floats) -> _Comparison | None:
    quantiles = np.quantile(prior, special.ndtr(SCORE_GRID), method="inverted_cdf")
    # The slope over one sd estimates the density, and extends the scale into the tails.
    slopes = quantiles[4:] - quantiles[:-4]
    if not (np.isfinite(slopes) & (slopes > 0)).all():
        return None
    scores = np.interp(draws, quantiles, SCORE_GRID)
    scores += np.minimum(draws - quantiles[0], 0) / slopes[0]
    scores += np.maximum(draws - quantiles[-1], 0) / slopes[-1]
    centre = np.median(scores)
    slope_ratio = slopes[slopes.size // 2] / np.interp(centre, SCORE_GRID[2:-2], slopes)
    density_ratio = np.exp(-(centre**2) / 2) * slope_ratio
    # A heavy tail stretches the extrapolated scores, so the sd comes from the central draws.
    low, high = np.quantile(scores, special.ndtr([-1.5, 1.5]))
    mean = scores.clip(centre - 3, centre + 3).mean()
    return _Comparison(column, mean, max((high - low) / 3, 1e-12), density_ratio, prior)


def _report_comparisons(
    posterior: Posterior, code: str, comparisons: list[_Comparison], advice: str, fix: str = ""
) -> Finding:
    first, *others = comparisons
    label, draws = posterior.get_label(first.column), posterior.draws[:, first.column]
    after, before = (np.quantile(values, [0.05, 0.95]) for values in (draws, first.prior))
    text = (
        f"The 90% interval of {label} is {after[0]:.3g} to {after[1]:.3g}, and its prior's is "
        f"{before[0]:.3g} to {before[1]:.3g}. {advice}"
    )
    if others:
        text += (
            f" The same holds for {format_names(posterior.get_label(c.column) for c in others)}."
        )
    evidence = Evidence("histogram", {"prior": (first.prior,), "posterior": (draws,)}, label, "")
    names = [posterior.names[c.column] for c in comparisons]
    biased = find_predicted_names(posterior.graph, names) if code == "prior_data_conflict" else []
    return create_finding(
        code, names, text, evidence, fix=fix, symptoms=(["residual_pattern"], biased)
    )

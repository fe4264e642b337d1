"""Find separate modes: among the draws, among their mirror images, and by optimisation."""

import itertools
from collections.abc import Iterator

import numpy as np

from posterior_clinic.arrays import Floats
from posterior_clinic.diagnosis.findings import (
    Finding,
    Results,
    Skip,
    create_finding,
)
from posterior_clinic.diagnosis.mode_search import (
    ADVICE,
    MAX_OPTIMIZED_COLUMNS,
    MIN_MODE_WEIGHT,
    find_unvisited_mode,
    format_constraint,
    search_modes,
)
from posterior_clinic.diagnosis.posterior import Posterior
from posterior_clinic.diagnosis.sampler import SamplerStatus
from posterior_clinic.diagnosis.unconstrained import UnconstrainedSpace

# The density between two modes is under this fraction of the lower one's.
MAX_VALLEY_RATIO = 0.1
# A chain that drifts or sticks also leaves gaps, but it does not mix on each side of them.
MIXING_LAG = 10
MAX_AUTOCORRELATION = 0.5
MAX_TESTED_COLUMNS = 1000
MAX_MIRRORED_VARIABLES = 8


def check_modes(posterior: Posterior, status: SamplerStatus) -> Results:
    """Report the first kind of evidence for a second mode."""
    if finding := _find_sampled_modes(posterior, status):
        yield finding
        return
    space = UnconstrainedSpace(posterior)
    draws = posterior.draws[posterior.select_draws(2 if posterior.density.is_expensive else 8)]
    if images := list(_mirror_points(posterior, draws)):
        # A mirror image has the same volume, so the densities compare the masses.
        log_ratios = posterior.compute_log_density(np.array(images))
        log_ratios = np.mean(log_ratios - posterior.compute_log_density(draws), axis=1)
        points = np.array(images)[:, 0]
        is_allowed = np.isfinite(space.unconstrain_points(points)).all(axis=1)
        candidates = points[is_allowed], log_ratios[is_allowed]
        if finding := find_unvisited_mode(posterior, posterior.draws, draws[0], *candidates):
            yield finding
            return

    # Unlike group effects, these cannot shrink a scale to 0, where the density has no maximum.
    predicted_names = {*posterior.graph.imputed_names, *posterior.graph.forecast_names}
    if set(posterior.scales) - predicted_names or not posterior.is_continuous.all():
        reason = "the model has latent or discrete variables"
    elif posterior.names.size > MAX_OPTIMIZED_COLUMNS:
        reason = f"the model has more than {MAX_OPTIMIZED_COLUMNS} parameters"
    elif posterior.density.is_expensive:
        reason = "its log density is slow to evaluate"
    else:
        yield from filter(None, [search_modes(posterior, space, status)])
        return
    yield Skip(("multimodal",), f"only the draws and their mirror images were searched: {reason}")


def _find_sampled_modes(posterior: Posterior, status: SamplerStatus) -> Finding | None:
    is_tested = posterior.is_parameter | posterior.select_columns(status.failed_names)
    splits = {}
    for column in np.flatnonzero(is_tested & posterior.is_varying)[:MAX_TESTED_COLUMNS]:
        if (threshold := _find_valley(posterior.chains[..., column])) is not None:
            splits[column] = threshold
    if not splits:
        return None
    column = max(
        splits, key=lambda c: (posterior.is_parameter[c], _score_split(posterior, c, splits[c]))
    )
    label, chains = posterior.get_label(column), posterior.chains[..., column]
    is_low = chains < splits[column]
    groups = posterior.draws[is_low.ravel()], posterior.draws[~is_low.ravel()]
    medians = np.array([np.median(group, axis=0) for group in groups])
    text = (
        f"The draws of {label} fall into separate groups: {is_low.mean():.0%} near "
        f"{np.median(chains[is_low]):.3g} and {1 - is_low.mean():.0%} near "
        f"{np.median(chains[~is_low]):.3g}. Chains seldom cross between modes, so these fractions "
        f"are not their probabilities. {ADVICE}"
    )
    # The groups may differ in other parameters, whose own histograms show no valley.
    distances = abs(medians[0] - medians[1])
    narrow, wide = np.sort([group.std(axis=0) for group in groups], axis=0)
    is_different = is_tested & ((distances > 3 * narrow) | (wide > 3 * narrow))
    names = posterior.names[[column, *splits, *np.flatnonzero(is_different)]]
    fix = format_constraint(posterior, column, *medians)
    return create_finding("multimodal", names, text, posterior.build_trace_plot(column), fix=fix)


def _score_split(posterior: Posterior, column: int, threshold: float) -> float:
    values = posterior.draws[:, column]
    return abs(np.corrcoef(values, values < threshold)[0, 1])


def _find_valley(chains: Floats) -> float | None:
    """A value that splits the draws into two groups, within each of which the chains mix."""
    counts, edges = np.histogram(chains, 30, range=tuple(np.quantile(chains, [0.005, 0.995])))
    peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    below = np.cumsum(counts) / counts.sum()
    ratios = np.where(abs(below - 0.5) < 0.5 - MIN_MODE_WEIGHT, (counts + 3) / (peaks + 1), 1)
    if ratios.min() > MAX_VALLEY_RATIO:
        return None
    threshold = edges[np.argmin(ratios) : np.argmin(ratios) + 2].mean()
    for side in chains < threshold, chains >= threshold:
        values = chains[np.argmax(side.sum(axis=1))][side[np.argmax(side.sum(axis=1))]]
        values = values - values.mean()
        if values.size < 3 * MIXING_LAG or np.unique(values).size < values.size / 3:
            return None
        if values[MIXING_LAG:] @ values[:-MIXING_LAG] > MAX_AUTOCORRELATION * (values @ values):
            return None
    return float(threshold)


def _mirror_points(posterior: Posterior, points: Floats) -> Iterator[Floats]:
    """Negate one or two variables, exchange two scalars, or exchange two labels everywhere."""
    names = list(dict.fromkeys(posterior.names[posterior.is_varying]))[:MAX_MIRRORED_VARIABLES]
    for pair in itertools.combinations_with_replacement(names, 2):
        yield np.where(posterior.select_columns(pair), -points, points)
        first, second = (posterior.columns[name] for name in pair)
        if pair[0] != pair[1] and first.size == second.size:
            image = points.copy()
            image[:, first], image[:, second] = points[:, second], points[:, first]
            yield image
    for length in {n for shape in posterior.shapes.values() for n in shape if 1 < n <= 10}:
        order = np.arange(posterior.names.size)
        for name, shape in posterior.shapes.items():
            columns = posterior.columns[name].reshape(shape)
            for axis in np.flatnonzero(np.equal(shape, length)):
                columns = np.take(columns, [1, 0, *range(2, length)], axis=axis)
            order[posterior.columns[name]] = columns.ravel()
        yield points[:, order]

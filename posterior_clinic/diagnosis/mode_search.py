"""Find modes outside the draws, by optimising the log density from many starts."""

import numpy as np
from scipy import signal

from posterior_clinic.arrays import Floats, Mask
from posterior_clinic.checks.convergence import format_number
from posterior_clinic.diagnosis.findings import (
    Evidence,
    Finding,
    create_finding,
    format_names,
)
from posterior_clinic.diagnosis.posterior import Posterior
from posterior_clinic.diagnosis.sampler import SamplerStatus
from posterior_clinic.diagnosis.unconstrained import UnconstrainedSpace
from posterior_clinic.sampling.newton import find_modes

# The smallest mode that counts, as a fraction of the draws or of the sampled mode's mass.
MIN_MODE_WEIGHT = 0.03
# An unvisited mode is this many sds outside the draws, behind a drop of this much log density.
MIN_DISTANCE = 2
MIN_BARRIER = 4
# This many modes of negligible mass explain a failure of the sampler.
MIN_MINOR_MODE_COUNT = 2
# The mass ratio from which the lighter of two modes is negligible.
MIN_DOMINANT_RATIO = 100
MAX_OPTIMIZED_COLUMNS = 16
# The numbers of starts and of scanned points fall as the data and the parameters grow.
START_COUNT_RANGE = (4, 24)
SCAN_COUNT_RANGE = (50, 1000)
START_BUDGET = 600_000
SCAN_BUDGET = 10_000_000
FALLBACK_SD_FACTOR = 30
# The optimiser's first scale, in prior sds, for a chain that never moved.
MIN_INITIAL_SD = 1e-6
# Finite differences need a finite log density outside the support.
MIN_LOG_DENSITY = -1e30
ADVICE = (
    "If the modes are the same fit relabelled or mirrored, keep one with an ordered or positive "
    "prior. Otherwise start chains in each, and compare their mass with `pm.sample_smc`."
)
START_ADVICE = "Start the chains in the heaviest mode, or narrow the priors to exclude the others."


def search_modes(
    posterior: Posterior, space: UnconstrainedSpace, status: SamplerStatus
) -> Finding | None:
    """Compare the maxima that the optimiser finds with the one that the draws surround.

    After a failure, the chains may be in different modes, so each is compared by itself.
    """
    groups = posterior.chains if status.has_failed else posterior.draws[None]
    samples = groups[:, :: 1 + groups.shape[1] // 16]
    log_densities = posterior.compute_log_density(samples)
    best_points = samples[np.arange(len(groups)), log_densities.argmax(axis=1)]
    starts = np.vstack(
        [best_points, _choose_starts(posterior, best_points[log_densities.max(1).argmax()])]
    )
    starts = space.unconstrain_points(starts)
    starts = starts[np.isfinite(space.compute_log_density(starts))]
    # Most starts are prior draws, and `find_modes` takes steps of up to one sd of the prior.
    units = starts.std(axis=0)
    unconstrained = space.unconstrain_points(samples.reshape(-1, samples.shape[-1]))
    sds = np.median(unconstrained.reshape(*samples.shape[:2], -1).std(axis=1), axis=0)
    root = np.diag(np.nan_to_num(sds / units).clip(MIN_INITIAL_SD, 1))
    modes = find_modes(
        lambda points: space.compute_log_density(units * points).clip(MIN_LOG_DENSITY),
        [(start / units, root) for start in starts],
        min_weight=0,
    )
    # The optimiser also returns the starts that ran out of steps.
    probes = [mode.point + np.vstack([mode.root.T, -mode.root.T]) for mode in modes]
    heights = space.compute_log_density(units * probes).max(axis=1)
    modes = [mode for mode, height in zip(modes, heights, strict=True) if height < mode.log_density]
    if not modes:
        return None
    points = space.constrain_points(units * [mode.point for mode in modes])[0]
    log_masses = np.array([mode.log_weight for mode in modes])
    for group, best in zip(groups, space.unconstrain_points(best_points) / units, strict=True):
        index = np.argmin([mode.compute_squared_distance(best) for mode in modes])
        log_ratios = log_masses - log_masses[index]
        if finding := find_unvisited_mode(posterior, group, points[index], points, log_ratios):
            return finding
    return _find_minor_modes(posterior, status, points) if status.has_failed else None


def find_unvisited_mode(
    posterior: Posterior, draws: Floats, reference: Floats, points: Floats, log_ratios: Floats
) -> Finding | None:
    """Report the heaviest of `points` that is outside `draws`, behind a barrier.

    `draws` are one chain's or all of them, and `reference` is a point in their mode.
    """
    is_outside = _is_outside(draws, points)
    for index in np.argsort(-np.nan_to_num(log_ratios, nan=-np.inf)):
        if not log_ratios[index] > np.log(MIN_MODE_WEIGHT) or not is_outside[index].any():
            continue
        if not (barrier := _trace_barrier(posterior, reference, points[index])):
            continue
        path, values = barrier
        # A parameter that the draws spread over can also differ, if the mode confines it.
        is_different = is_outside[index].copy()
        if reference.size <= MAX_OPTIMIZED_COLUMNS:
            steps = np.where(np.eye(reference.size, dtype=bool), reference, points[index])
            is_different |= values[-1] - posterior.compute_log_density(steps) > 2 * MIN_BARRIER
        distances = abs(points[index] - reference) / posterior.draws.std(axis=0)
        columns = [c for c in np.argsort(-distances) if is_different[c]]
        labels, ratio = [posterior.get_label(c) for c in columns], log_ratios[index]
        mass, advice = f"about {np.exp(ratio):.2g}", ADVICE
        fix = format_constraint(posterior, columns[0], reference, points[index])
        if ratio > np.log(MIN_DOMINANT_RATIO):
            mass, advice = f"e^{format_number(ratio, '.0f')}", START_ADVICE
            fix = posterior.format_start(points[index], columns)
        missed = [_is_outside(chain, points[index]).any() for chain in posterior.chains]
        visits = "no chain visited" if all(missed) else f"{sum(missed)} of the chains missed"
        text = (
            f"There is a mode that {visits}, with {mass} times the mass of theirs. In it "
            f"{labels[0]} is {points[index, columns[0]]:.3g}, where their draws have "
            f"{np.median(draws[:, columns[0]]):.3g}. It differs in {format_names(labels)}. {advice}"
        )
        series = {"from the draws to the other mode": (path[:, columns[0]], values - values[0])}
        evidence = Evidence("lines", series, labels[0], "change in log density")
        return create_finding("multimodal", posterior.names[columns], text, evidence, fix=fix)
    return None


def format_constraint(posterior: Posterior, column: int, first: Floats, second: Floats) -> str:
    """A line of PyMC that excludes one of two modes, if they are relabelled or mirrored."""
    name = posterior.names[column]
    a, b = first[posterior.columns[name]], second[posterior.columns[name]]
    if a.size > 1 and np.allclose(np.sort(a), np.sort(b), atol=0.2 * np.ptp(a)):
        values = (
            ", ".join(f"{value:.3g}" for value in np.sort(a))
            if len(posterior.shapes[name]) == 1
            else "…"
        )
        ordered = f"transform=pm.distributions.transforms.ordered, initval=[{values}]"
        return posterior.graph.format_call(name, ordered)
    return (
        posterior.graph.format_variable(name, "HalfNormal", "…")
        if np.allclose(a, -b, rtol=0.3)
        else ""
    )


def _find_minor_modes(
    posterior: Posterior, status: SamplerStatus, points: Floats
) -> Finding | None:
    """Explain a failed sampler by the maxima after `points[0]`, which trap chains in warm-up."""
    others = [point for point in points[1:] if _trace_barrier(posterior, points[0], point)]
    if len(others) < MIN_MINOR_MODE_COUNT:
        return None
    # The modes have a range of values in these columns, not merely one other value.
    spreads = np.std(others, axis=0) / posterior.draws.std(axis=0)
    columns = np.argsort(-spreads)[: max(1, np.count_nonzero(spreads > MIN_DISTANCE))]
    modes = np.vstack([points[0], *others])
    label, values = posterior.get_label(columns[0]), modes[:, columns[0]]
    text = (
        f"The log density has separate maxima, with {label} from {values.min():.3g} to "
        f"{values.max():.3g}. Most of the mass is at {values[0]:.3g}, but a chain that spends its "
        f"warm-up in another is badly tuned: {status.summary}. {START_ADVICE}"
    )
    series = {"local maxima": (values, posterior.compute_log_density(modes))}
    evidence = Evidence("points", series, label, "log density")
    fix = posterior.format_start(points[0], columns)
    return create_finding("multimodal", posterior.names[columns], text, evidence, fix=fix)


def _choose_starts(posterior: Posterior, best: Floats) -> Floats:
    """The other peaks of a scan of each parameter over its prior, and prior draws."""
    cost = posterior.density.element_count * (best.size + 2) ** 2
    count = int(np.clip(START_BUDGET // cost, *START_COUNT_RANGE))
    scan_count = int(np.clip(SCAN_BUDGET // cost, *SCAN_COUNT_RANGE))
    # A parameter whose prior cannot be drawn from starts within some of its posterior sds.
    sds = FALLBACK_SD_FACTOR * posterior.draws.std(axis=0)
    prior = posterior.rng.normal(best, sds, (scan_count, best.size))
    grid = np.sort(prior, axis=0)
    for name, columns in posterior.columns.items():
        if (draws := posterior.draw_prior(name)) is not None:
            prior[:, columns] = draws[:scan_count]
            step = len(draws) // scan_count
            grid[:, columns] = np.sort(draws[: step * scan_count], axis=0)[step // 2 :: step]
    scans = np.where(np.eye(best.size, dtype=bool)[:, None], grid, best)
    peaks = []
    for column, values in enumerate(posterior.compute_log_density(scans).clip(-1e300)):
        indices = signal.find_peaks(values)[0]
        order = np.argsort(abs(grid[indices, column] - best[column]))
        peaks += [(values[index], column, index) for index in indices[order[1:]]]
    starts = [scans[column, index] for _, column, index in sorted(peaks)[-count // 2 :]]
    # The prior draws that fit best, and some that were not selected for it.
    order = np.argsort(-posterior.compute_log_density(prior))
    candidates = np.ravel([order[:count], np.arange(count)], order="F")
    return np.vstack([*starts, *prior[candidates[: count - len(starts)]]])


def _is_outside(draws: Floats, points: Floats) -> Mask:
    margin = MIN_DISTANCE * draws.std(axis=0)
    return (points < draws.min(axis=0) - margin) | (points > draws.max(axis=0) + margin)


def _trace_barrier(
    posterior: Posterior, start: Floats, end: Floats
) -> tuple[Floats, Floats] | None:
    """The straight path between two points and its log density, if that has a deep valley."""
    path = np.linspace(start, end, 41)
    values = posterior.compute_log_density(path)
    return (path, values) if min(values[0], values[-1]) - values.min() >= MIN_BARRIER else None

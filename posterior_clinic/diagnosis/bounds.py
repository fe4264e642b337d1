"""Find a prior whose bound truncates the likelihood."""

import numpy as np

from posterior_clinic.checks.convergence import format_number
from posterior_clinic.diagnosis.findings import Evidence, Results, create_finding
from posterior_clinic.diagnosis.posterior import (
    Posterior,
    compute_regression_slopes,
    estimate_gain,
)
from posterior_clinic.diagnosis.predictors import find_predicted_names

# The rise in log likelihood past a bound that puts its maximum about 2.2 standard errors outside.
MIN_BOUND_GAIN = 3.5
# The mean distance from a bound, in sds: 1 for an exponential, more if the prior vanishes there.
MAX_BOUND_DISTANCE = 2
MAX_TESTED_BOUNDS = 10


def check_bounds(posterior: Posterior) -> Results:
    """Find draws that pile up at an edge of their prior, past which the likelihood still rises.

    A scale near 0 or a probability near 1 passes, since the likelihood is no higher beyond.
    """
    draws = posterior.draws
    mean, sd = draws.mean(axis=0), draws.std(axis=0)
    distances = np.array([mean - draws.min(axis=0), draws.max(axis=0) - mean]) / sd
    distances[:, ~posterior.is_parameter] = np.inf
    sides, columns = np.nonzero(distances < MAX_BOUND_DISTANCE)
    order = np.argsort(abs(distances[sides, columns] - 1))[:MAX_TESTED_BOUNDS]
    starts = draws[posterior.select_draws(6 if posterior.density.is_expensive else 32)]
    step_sizes = np.array([0, 5, 10, 20, 40])
    for side, column in zip(sides[order], columns[order], strict=True):
        name, sign = posterior.names[column], 2 * side - 1
        bound = sign * np.max(sign * draws[:, column])
        outside = starts[:1].copy()
        outside[0, column] = bound + sign * sd[column]
        if (
            posterior.graph.is_multivariate(name)
            or posterior.compute_log_density(outside) > -np.inf
        ):
            continue
        # The other parameters either follow their regression on this one, or stay. By Jensen's
        # inequality, the mean gain on either path is at most that of the marginal likelihood.
        slopes = compute_regression_slopes(draws, draws[:, column]) * posterior.is_continuous
        directions = sign * np.array([slopes, slopes * (np.arange(sd.size) == column)])
        points = starts + (step_sizes[:, None, None] * directions)[:, :, None]
        values = posterior.compute_log_density(points, without=[name])
        if (gain := estimate_gain(values)) > MIN_BOUND_GAIN:
            label = posterior.get_label(column)
            rounded = round(bound, 1 - int(np.floor(np.log10(sd[column])))) + 0.0
            text = (
                f"The draws of {label} pile up at its prior's {('lower', 'upper')[side]} bound, "
                f"near {rounded:.4g}, and the log likelihood rises by at least "
                f"{format_number(gain, '.1f')} beyond it. Give it a prior with tails, or if the "
                "bound is physical, look for what else in the model pushes it there."
            )
            is_positive = side == 1 and draws[:, column].min() > 0
            width = 2 * max(abs(bound), 10 * sd[column])
            prior = ("HalfNormal", f"{width:.1g}") if is_positive else ("Normal", f"0, {width:.1g}")
            fix = posterior.graph.format_variable(name, *prior)
            # The likelihood of a probability is undefined above 1.
            outside[0, column] = 1.01
            if (
                is_positive
                and bound < 1
                and posterior.compute_log_density(outside, [name]) == -np.inf
            ):
                fix = posterior.graph.format_variable(name, "Uniform", "0, 1")
            evidence = Evidence("histogram", {"posterior": (draws[:, column],)}, label, "")
            symptoms = ["residual_pattern"], find_predicted_names(posterior.graph, [name])
            yield create_finding("prior_bound", [name], text, evidence, fix=fix, symptoms=symptoms)

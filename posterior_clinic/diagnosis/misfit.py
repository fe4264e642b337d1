"""Check each observed variable's residuals for outliers, the wrong dispersion and patterns."""

import numpy as np
import pandas as pd
from pymc.distributions.mixture import MixtureRV
from scipy import stats

from posterior_clinic.arrays import Floats, Indices, Mask
from posterior_clinic.checks.convergence import format_number
from posterior_clinic.diagnosis.findings import (
    DRAW_CODES,
    MISFIT_CODES,
    Evidence,
    Finding,
    Results,
    Skip,
    create_finding,
    describe_error,
    format_names,
    format_p_value,
)
from posterior_clinic.diagnosis.graph import ModelGraph
from posterior_clinic.diagnosis.likelihoods import find_mismatch
from posterior_clinic.diagnosis.patterns import find_bias, find_patterns
from posterior_clinic.diagnosis.posterior import Posterior
from posterior_clinic.diagnosis.predictors import LOCATION_SCALE_INDICES, find_covariates
from posterior_clinic.diagnosis.residual_tests import (
    compute_dispersion_p_value,
    find_outliers,
)
from posterior_clinic.diagnosis.residuals import Residuals, compute_residuals
from posterior_clinic.diagnosis.space import ParameterSpace

# For each code, shared between the observed variables and between the tests of a pattern.
FALSE_POSITIVE_RATE = 0.005
# The trimmed start makes the outlier search exceed its nominal rate on few rows.
OUTLIER_RATE_FACTOR = 0.3
MIN_ROW_COUNT = 10
# An outlier is also at least this many of the model's own sds from the fit to the other rows.
MIN_OUTLIER_SCORE = 2
MAX_REFITTED_DIRECTIONS = 12
# The ratio of two consecutive distances from the median that marks the larger as extreme.
MIN_EXTREME_RATIO = 1e4
LIGHT_TAILED_FAMILIES = ("normal", "laplace", "logistic", "exponential", "gamma", "poisson")
OVERDISPERSED_FAMILIES = {
    "poisson": ("NegativeBinomial", "mu=…, alpha=pm.Exponential('alpha', 0.1)"),
    "binomial": ("BetaBinomial", "n=…, alpha=p * kappa, beta=(1 - p) * kappa"),
    "multinomial": ("DirichletMultinomial", "n=…, a=p * kappa"),
}


def check_misfit(posterior: Posterior, table: pd.DataFrame | None) -> Results:
    """Yield each observed variable's findings, with causes before symptoms."""
    graph = posterior.graph
    potentials = [name for name in graph.likelihood_names if name in graph.potentials]
    if potentials:
        yield Skip(MISFIT_CODES, f"a Potential ({format_names(potentials)}) has no residuals")
    for name in graph.observed:
        parents = graph.parents[name]
        # Such a potential often holds censored rows, so that the observed ones are a biased part.
        if parents and any(parents <= graph.parents[potential] for potential in potentials):
            yield Skip(MISFIT_CODES, f"{name} shares all its parameters with a Potential")
            continue
        try:
            residuals = compute_residuals(posterior, name)
        except NotImplementedError as error:
            yield Skip(MISFIT_CODES, f"{name} has no residuals: {error}")
        except Exception as error:
            yield Skip(MISFIT_CODES, f"{name} has no residuals: {describe_error(error)}")
        else:
            yield from _check_variable(posterior, name, residuals, table)


def check_extreme_values(space: ParameterSpace) -> Results:
    """Find data orders of magnitude beyond the rest, which needs no converged draws."""
    graph, trace = space.graph, space.trace_point(space.draws[-1])
    for name in graph.observed:
        data = graph.get_data(name)
        if graph.get_family(name) not in LIGHT_TAILED_FAMILIES or data.size < MIN_ROW_COUNT:
            continue
        is_outlier = _find_extreme_values(data)
        # An extreme predictor, exposure or error bar can account for its row.
        for parameter in graph.get_parameters(name):
            is_outlier &= ~_find_extreme_values(
                np.broadcast_to(trace.evaluate(parameter), data.shape)
            )
        if is_outlier.any():
            errors, indices = np.ravel(data - np.median(data)), np.arange(data.size)
            yield _report_outliers(graph, name, indices, is_outlier, errors, DRAW_CODES)


def _find_extreme_values(values: Floats) -> Mask:
    """Which flattened values lie beyond a wide gap among the furthest tenth from the median."""
    distances = abs(np.ravel(values - np.median(values)))
    tail = np.sort(distances)[-1 - distances.size // 10 :]
    is_gap = (tail[:-1] > 0) & (tail[1:] > MIN_EXTREME_RATIO * tail[:-1])
    return distances >= tail[1:][is_gap].min(initial=np.inf)


def _check_variable(
    posterior: Posterior, name: str, residuals: Residuals, table: pd.DataFrame | None
) -> Results:
    graph, scores, predictions = posterior.graph, residuals.scores, residuals.predictions
    rate, label = FALSE_POSITIVE_RATE / len(graph.observed), graph.get_public_name(name)
    if not np.isfinite(scores).all():
        yield Skip(MISFIT_CODES, f"the residuals of {label} are not finite")
        return
    dispersion = _find_dispersion(posterior, name, scores, rate)
    if scores.shape[1] < MIN_ROW_COUNT:
        yield Skip(("residual_pattern", "outliers"), f"{label} has under {MIN_ROW_COUNT} rows")
        yield from filter(None, [dispersion])
        return
    if dispersion and np.mean(scores**2) < 1:
        # The posterior is then so wide that the draws' own errors dominate the residuals.
        yield Skip(("residual_pattern", "outliers"), f"the noise of {label} is overstated")
        yield find_mismatch(posterior, name, residuals, has_trend=False) or dispersion
        return

    if bias := find_bias(label, residuals, rate):
        yield bias
        return

    # Data that were sorted by value, or listed by component, say nothing about their order.
    steps = np.diff(graph.get_data(name).ravel().astype(float))
    is_mixture = isinstance(graph.observed[name].owner.op, MixtureRV)
    prediction_steps = np.diff(predictions[0])
    is_constant = not prediction_steps.any()
    is_sorted = _is_monotonic(steps) and (is_constant or not _is_monotonic(prediction_steps))
    has_row_order = not (is_sorted or (is_mixture and is_constant))
    if not has_row_order:
        yield Skip(
            ("residual_pattern",), f"the rows of {label} may be sorted by value or component"
        )
    if residuals.is_simulated:
        yield Skip(("outliers",), f"{label} has no `logcdf`, so its far tails are unknown")

    covariates = [
        covariate._replace(values=covariate.values[residuals.indices])
        for covariate in find_covariates(posterior, name, table)
    ]
    trend, spread, is_trend_causal = find_patterns(
        label, scores, predictions, covariates, has_row_order, rate
    )
    # A wrong likelihood leaves weak patterns, but a strong one may be the cause of its shape.
    if mismatch := find_mismatch(posterior, name, residuals, has_trend=is_trend_causal):
        yield from filter(None, [mismatch, trend if is_trend_causal else None])
        return
    is_outlier, errors = _find_outliers(posterior, residuals, rate)
    if not is_outlier.any():
        yield from filter(None, [trend, dispersion, None if trend else spread])
        return

    # What remains without the outliers is a cause of them, and what vanishes is a symptom.
    rest = errors[None, ~is_outlier]
    rest_covariates = [c._replace(values=c.values[~is_outlier]) for c in covariates]
    rest_predictions = predictions.mean(axis=0)[None, ~is_outlier]
    rest_trend, rest_spread, _ = find_patterns(
        label, rest, rest_predictions, rest_covariates, has_row_order, rate
    )
    is_overdispersed = np.mean(rest**2) > 1 and compute_dispersion_p_value(rest) < rate
    outliers = _report_outliers(graph, name, residuals.indices, is_outlier, errors)
    ordered = [
        rest_trend and trend,
        dispersion if is_overdispersed else None,
        rest_spread and spread,
        outliers,
        trend or spread,
        dispersion,
    ]
    findings: dict[str, Finding] = {}
    for finding in filter(None, ordered):
        findings.setdefault(finding.code, finding)
    yield from findings.values()


def _is_monotonic(steps: Floats) -> bool:
    return bool((steps >= 0).all() or (steps <= 0).all())


def _find_dispersion(
    posterior: Posterior, name: str, scores: Floats, rate: float
) -> Finding | None:
    if (p_value := compute_dispersion_p_value(scores)) >= rate:
        return None
    graph, ratio = posterior.graph, np.sqrt(np.median(np.mean(scores**2, axis=1)))
    label, family = graph.get_public_name(name), graph.get_family(name)
    text = (
        f"The {scores.shape[1]:,} values of {label} scatter {ratio:.2g} times as widely as the "
        f"model predicts ({format_p_value(p_value)}), so its intervals are too "
        f"{'narrow' if ratio > 1 else 'wide'}."
    )
    fix, topic, others = "", "", []
    if scores.shape[1] == 1:
        text = f"{label} lies {ratio:.2g} sds from its prediction ({format_p_value(p_value)})."
        others = [n for n in graph.observed if n != name and graph.parents[n] & graph.parents[name]]
        advice = "Check the value, and the priors."
        if others:
            shared = format_names(sorted(graph.parents[name] & graph.parents[others[0]]))
            advice = f"It shares {shared} with {format_names(others)}: give each its own."
            topic = "groups"
    elif graph.observed[name].dtype.startswith("float"):
        advice, topic = "Check that no variance or precision is passed as an sd.", "fixed_noise"
        indices = LOCATION_SCALE_INDICES.get(family)
        scale = indices and graph.get_parameters(name)[indices[1]]
        if indices and not graph.find_inputs(scale):
            advice = f"Its noise is fixed: infer it. {advice}"
            fix = "sigma = pm.HalfNormal('sigma', …)"
        else:
            advice += " Then widen the prior of its noise, or use a family with a free scale."
    elif ratio < 1:
        advice = "Check the counts' units and exposure, and whether rows are repeated."
        advice += " If they have a maximum, use a binomial." * (family != "binomial")
    elif family in OVERDISPERSED_FAMILIES:
        distribution, arguments = OVERDISPERSED_FAMILIES[family]
        advice = "Let the rate vary between observations, or add the groups that they fall into."
        fix = f"pm.{distribution}({label!r}, {arguments}, observed=…)"
    else:
        advice = "Add the groups that they fall into, or widen the prior of the dispersion."
    expected = stats.norm.ppf(np.linspace(0.0005, 0.9995, 1000))
    series = {"model": (expected,), "data": (scores[0],)}
    evidence = Evidence("histogram", series, f"residual of {label} (sds)", "")
    # Variables that disagree with each other are one fault, which the first of them reports.
    later = [n for n in others if list(graph.observed).index(n) > list(graph.observed).index(name)]
    return create_finding(
        "dispersion_mismatch",
        [label],
        f"{text} {advice}",
        evidence,
        fix=fix,
        topic=topic,
        symptoms=(["dispersion_mismatch"], later),
    )


def _find_outliers(posterior: Posterior, residuals: Residuals, rate: float) -> tuple[Mask, Floats]:
    """Search the mean residuals, refitting in the directions that the parameters can move them."""
    scores, count = residuals.scores, residuals.scores.shape[1]
    basis, extra_variance = residuals.find_fitted_directions(), 0.0
    if not 0 < basis.shape[1] <= min(MAX_REFITTED_DIRECTIONS, count / 5):
        basis, extra_variance = np.full((count, 1), count**-0.5), float(scores.var(axis=0).mean())
    is_outlier, errors = find_outliers(
        scores.mean(axis=0), basis, OUTLIER_RATE_FACTOR * rate, posterior.rng, extra_variance
    )
    return is_outlier & (abs(errors) > MIN_OUTLIER_SCORE), errors


def _report_outliers(
    graph: ModelGraph,
    name: str,
    indices: Indices,
    is_outlier: Mask,
    errors: Floats,
    symptom_codes: tuple[str, ...] = (),
) -> Finding:
    label = graph.get_public_name(name)
    rows, phrase = graph.describe_rows(name, np.sort(indices[is_outlier]))
    scaled = errors / errors[~is_outlier].std()
    text = (
        f"The model cannot produce {rows.size:,} of the {errors.size:,} values of {label}: "
        f"{phrase}. They lie at least {format_number(abs(scaled[is_outlier]).min(), '.1f')} sds "
        "from a fit to the others. Check them at their source, or use "
    )
    family, fix = graph.get_family(name), ""
    if family == "normal":
        text += "a Student-t likelihood or an outlier mixture."
        fix = f"pm.StudentT({label!r}, nu=pm.Gamma('nu', 2, 0.1), mu=…, sigma=…, observed=…)"
    else:
        text += "a mixture with a wide component for them."
    series = {
        "others": (indices[~is_outlier], scaled[~is_outlier]),
        "outliers": (indices[is_outlier], scaled[is_outlier]),
    }
    evidence = Evidence("points", series, "row", f"residual of {label} (sds)")
    symptoms = symptom_codes, [label, *graph.find_ancestors([name])]
    return create_finding("outliers", [label], text, evidence, rows, fix=fix, symptoms=symptoms)

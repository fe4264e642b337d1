"""Find an outcome whose type or shape its likelihood cannot produce, and name one that can."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import optimize, special, stats

from posterior_clinic.arrays import Floats
from posterior_clinic.diagnosis.findings import (
    MISFIT_CODES,
    Evidence,
    Finding,
    Results,
    create_finding,
)
from posterior_clinic.diagnosis.graph import ModelGraph
from posterior_clinic.diagnosis.posterior import Posterior
from posterior_clinic.diagnosis.predictors import evaluate_rows
from posterior_clinic.diagnosis.residuals import Residuals

logger = logging.getLogger(__name__)

SYMMETRIC_FAMILIES = ("normal", "studentt", "laplace", "cauchy", "logistic")
COUNT_FAMILIES = ("poisson", "negative_binomial", "binomial")
MIN_ROW_COUNT = 15
MAX_FITTED_ROWS = 2000
# The rise in log likelihood, for the whole data and for each row, that an alternative needs.
MIN_GAIN = 6
MIN_GAIN_PER_ROW = 0.02
MIN_SKEWNESS = 0.8
MIN_TIED_COUNT = 4
# Data are truncated if the model expects this many values beyond their minimum or maximum.
MIN_MISSING_COUNT = 8
MAX_P_VALUE = 0.001
# A negative binomial whose log alpha exceeds this is practically a Poisson.
MIN_POISSON_LOG_ALPHA = 2.5


def check_outcome_types(graph: ModelGraph) -> Results:
    """Find binary data under a continuous likelihood, and fractions that PyMC rounds down."""
    for name, rv in graph.observed.items():
        data, value = graph.get_data(name), graph.model.rvs_to_values[rv]
        is_continuous = graph.get_family(name) in SYMMETRIC_FAMILIES
        if is_continuous and data.size >= MIN_ROW_COUNT and np.array_equal(np.unique(data), [0, 1]):
            text = (
                "holds only 0 and 1, but its likelihood is continuous. Use a logistic regression."
            )
            yield _report_mismatch(graph, name, text, "Bernoulli", "logit_p=mu", "binary_outcome")
        elif not rv.dtype.startswith("float") and value.owner and len(value.owner.inputs) == 1:
            original = value.owner.inputs[0].eval(mode="FAST_COMPILE")
            if np.any(original % 1 > 0):
                text = (
                    "has fractional data, which its discrete likelihood rounds down. Pass the "
                    "counts themselves, or use a gamma for amounts and a beta for proportions."
                )
                yield _report_mismatch(graph, name, text, "Gamma", "mu=…, sigma=…")


def find_mismatch(
    posterior: Posterior, name: str, residuals: Residuals, has_trend: bool
) -> Finding | None:
    """If the residuals have a strong trend, an edge or clusters in the data prove nothing."""
    graph = posterior.graph
    family, y = graph.get_family(name), graph.get_data(name).ravel().astype(float)
    is_plain = not graph.is_multivariate(name) and not residuals.is_simulated
    if (
        not is_plain
        or y.size < MIN_ROW_COUNT
        or not np.ptp(y)
        or family.startswith(("censor", "hurdle"))
        or "mixture" in family
    ):
        return None
    if family in COUNT_FAMILIES:
        return _check_counts(posterior, name, y)
    if not graph.observed[name].dtype.startswith("float"):
        return None
    values, counts = np.unique(y, return_counts=True)
    is_count = y.min() >= 0 and not np.any(y % 1) and np.median(np.diff(values)) == 1
    if is_count and family in SYMMETRIC_FAMILIES:
        fraction = _compute_cdf(posterior, name, -0.5).mean()
        if fraction > 0.02 and fraction * y.size > 3:
            text = (
                f"holds counts, but its likelihood is continuous and puts {fraction:.0%} of its "
                "predictions below 0. Use a negative binomial with a log link, or a binomial or "
                "an ordered logistic if the values have a maximum."
            )
            arguments = "mu=pm.math.exp(mu), alpha=pm.Exponential('alpha', 0.1)"
            return _report_mismatch(graph, name, text, "NegativeBinomial", arguments, "counts")
    # Rounding ties other values too, so an edge is compared with the most tied of those.
    limit = max(MIN_TIED_COUNT, 3 * counts[1:-1].max(initial=0), 0.02 * y.size)
    edges = {side: values[i] for side, i in (("lower", 0), ("upper", -1)) if counts[i] >= limit}
    if edges and values.size > 5:
        tied_count = np.isin(y, list(edges.values())).sum()
        text = (
            f"has {tied_count:,} of its {y.size:,} values at exactly "
            f"{' or '.join(f'{edge:.6g}' for edge in edges.values())}, the edge of its range. If "
            "values beyond that were recorded as the limit, they are censored."
        )
        if edges.get("lower") == 0:
            text += " If they are true, excess zeros, use `pm.HurdleGamma` or `pm.HurdleLogNormal`."
        bounds = ", ".join(
            f"{side}={float(edges[side]) if side in edges else None}" for side in ("lower", "upper")
        )
        return _report_mismatch(
            graph, name, text, "Censored", f"{graph.get_class_name(name)}.dist(…), {bounds}"
        )
    if family in SYMMETRIC_FAMILIES:
        return _compare_shapes(posterior, name, y, residuals, has_trend)
    return None if has_trend or family.startswith("trunc") else _check_edges(posterior, name, y)


def _compute_cdf(posterior: Posterior, name: str, value: float) -> Floats:
    """Each observation's posterior predictive probability of `value` or less."""
    graph, shape = posterior.graph, posterior.graph.get_data(name).shape
    dist = graph.get_distribution(name)
    output = pt.exp(pm.logcdf(dist, np.full(shape, value, dist.dtype), warn_rvs=False))
    function = graph.build_function([output])
    return evaluate_rows(
        posterior, function, posterior.draws[posterior.select_draws(9)], shape
    ).mean(axis=0)


def _check_edges(posterior: Posterior, name: str, y: Floats) -> Finding | None:
    """Find an edge of the data that the model expects many values beyond, and too few inside."""
    for side, edge, inner in zip(
        ("lower", "upper"), (y.min(), y.max()), np.quantile(y, [0.1, 0.9]), strict=True
    ):
        below, within = (_compute_cdf(posterior, name, value).sum() for value in (edge, inner))
        missing = below if side == "lower" else y.size - below
        if missing > MIN_MISSING_COUNT and abs(within - below) < 0.08 * y.size:
            return _report_truncation(posterior.graph, name, {side: edge})
    return None


def _check_counts(posterior: Posterior, name: str, y: Floats) -> Finding | None:
    graph, low, high = posterior.graph, y.min(), y.max()
    below, through = (_compute_cdf(posterior, name, value) for value in (low - 1, low))
    expected, count = (through - below).sum(), np.sum(y == low)
    # Overdispersion and underdispersion leave the counts at the edge no more frequent than others.
    is_excess = stats.poisson.sf(count - 1, expected) < MAX_P_VALUE
    if below.sum() > MIN_MISSING_COUNT and (is_excess or (low == 1 and count > expected)):
        return _report_truncation(graph, name, {"lower": low})
    if graph.get_family(name) != "binomial" and np.sum(y == high) > max(
        MIN_TIED_COUNT, 2 * np.sum(y == high - 1)
    ):
        tail = y.size - _compute_cdf(posterior, name, high - 1).sum()
        if high > 2 and np.sum(y == high) > max(tail, np.sum(y == high - 2), 0.05 * y.size):
            text = (
                f"has {np.sum(y == high):,} values at its maximum, {high:.0f}, as if censored "
                "there."
            )
            bounds = f"{graph.get_class_name(name)}.dist(…), lower=None, upper={high:.0f}"
            return _report_mismatch(graph, name, text, "Censored", bounds)
    if low > 0 or not is_excess:
        return None

    # Overdispersion gives excess zeros too, so zero inflation must improve on a negative binomial.
    rows = posterior.rng.permutation(y.size)[:MAX_FITTED_ROWS]
    rates = -np.log(through[rows].clip(1e-300, 1 - 1e-12))

    def compute_log_likelihood(theta: Floats, is_inflated: bool) -> Floats:
        means, alpha = np.exp(theta[0]) * rates ** theta[1], np.exp(min(theta[2], 12))
        plain = stats.nbinom.logpmf(y[rows], alpha, alpha / (alpha + means))
        if not is_inflated:
            return plain
        zeros = np.where(y[rows] == 0, special.log_expit(-theta[3]), -np.inf)
        return np.logaddexp(special.log_expit(theta[3]) + plain, zeros)

    start = [np.log(y.mean() / rates.mean()), 1, 0]
    plain = _maximize_likelihood(lambda theta: compute_log_likelihood(theta, False), start)[0]
    inflated, theta = _maximize_likelihood(
        lambda theta: compute_log_likelihood(theta, True), [*start, 1]
    )
    if inflated - plain < MIN_GAIN / 2:
        return None
    text = (
        f"has excess zeros: {count:,}, where the model expects {expected:.0f}, and overdispersion "
        "does not explain them. Give the zeros their own probability."
    )
    family = "Poisson" if theta[2] > MIN_POISSON_LOG_ALPHA else "NegativeBinomial"
    if graph.get_family(name) == "binomial":
        family = "Binomial"
    return _report_mismatch(
        graph, name, text, f"ZeroInflated{family}", "psi=pm.Beta('psi', 1, 1), …", "counts"
    )


def _compare_shapes(
    posterior: Posterior, name: str, y: Floats, residuals: Residuals, has_trend: bool
) -> Finding | None:
    """Regress the data on the model's prediction under each of several distributions."""
    graph, rows = posterior.graph, posterior.rng.permutation(y.size)[:MAX_FITTED_ROWS]
    low, high = y.min(), y.max()
    y, predictions = y[rows], residuals.predictions[0, rows]
    degree = min(2, np.unique(predictions).size - 1)
    centred = (predictions - predictions.mean()) / (np.ptp(predictions) or 1)
    basis = np.linalg.qr(np.vander(centred, degree + 1)).Q * y.size**0.5
    weights = (
        np.ones(y.size)
        if residuals.sds is None
        else residuals.sds[0, rows] / residuals.sds[0].mean()
    )

    def fit_regression(
        values: Floats, log_density: Callable[[Floats, Any, Any], Any], *extra: float
    ) -> tuple[float, Floats]:
        """`log_density` takes standardised errors, their scales and the extra parameters."""
        errors = values - basis @ (values @ basis) / y.size
        unit = errors.std()

        def compute_log_likelihood(theta: Floats) -> Floats:
            scales = unit * weights * np.exp(theta[degree + 1])
            z = (errors - unit * basis @ theta[: degree + 1]) / scales
            return log_density(z, scales, theta[degree + 2 :]) - np.log(scales)

        return _maximize_likelihood(compute_log_likelihood, [0] * (degree + 2) + list(extra))

    def compute_normal(z: Floats, *_: Any) -> Floats:
        return -(z**2 + np.log(2 * np.pi)) / 2

    def compute_clusters(z: Floats, _: Any, theta: Floats) -> Floats:
        first, second = compute_normal(z - theta[0]), compute_normal(z + theta[0])
        weight = 0.2 + 0.6 * special.expit(theta[1])
        return np.logaddexp(np.log(weight) + first, np.log1p(-weight) + second)

    def fit_truncated(lower: float, upper: float) -> float:
        def compute_truncated(z: Floats, scales: Floats, _: Any) -> Floats:
            mass = special.ndtr(z + (upper - y) / scales) - special.ndtr(z + (lower - y) / scales)
            return compute_normal(z) - np.log(mass.clip(1e-8))

        return fit_regression(y, compute_truncated)[0]

    baseline = max(
        fit_regression(y, compute_normal)[0],
        fit_regression(y, lambda z, _, theta: stats.t.logpdf(z, 1 + np.exp(min(theta[0], 6))), 1)[
            0
        ],
    )
    # An edge that is set to the most extreme value gains about 1 by chance, so each costs 2.
    gains = {"lower": -np.inf}
    if not has_trend:
        gains = {
            "lower": fit_truncated(low, np.inf) - 2,
            "upper": fit_truncated(-np.inf, high) - 2,
            "lower upper": fit_truncated(low, high) - 4,
            "clusters": fit_regression(y, compute_clusters, 1, 0)[0] - 2,
        }
    if low >= 0 and stats.skew(y) > MIN_SKEWNESS:
        positive = np.maximum(y, y[y > 0].min() / 2)
        logs = np.log(positive)
        gains["LogNormal"] = fit_regression(logs, compute_normal)[0] - logs.sum()
        gains["Gamma"] = fit_regression(logs, _compute_log_gamma)[0] - logs.sum()
        # The fits are approximate, so the simpler lognormal is preferred unless it is far worse.
        if gains["Gamma"] < gains["LogNormal"] + MIN_GAIN:
            gains["LogNormal"] = max(gains["LogNormal"], gains.pop("Gamma"))
    if low > 0 and high < 1:
        gains["Beta"] = (
            fit_regression(special.logit(y), compute_normal)[0] - np.log(y * (1 - y)).sum()
        )
    best = max(gains, key=gains.__getitem__)
    # A normal that is truncated in its tail imitates a skewed distribution, which is more common.
    skewed = max(("LogNormal", "Gamma"), key=lambda family: gains.get(family, -np.inf))
    is_ambiguous = skewed in gains and abs(gains["lower"] - gains[skewed]) < MIN_GAIN
    gain = gains[best] - baseline
    best = skewed if best == "lower" and is_ambiguous else best
    logger.debug("The alternative likelihoods of %s reach %s, against %s.", name, gains, baseline)
    if gain < max(MIN_GAIN, MIN_GAIN_PER_ROW * y.size):
        return None
    better = f"raises the log likelihood by {gain:.0f} over a normal or a Student-t."
    if best in ("LogNormal", "Gamma"):
        text = (
            f"is positive and skewed. Use a {best} likelihood, with its predictor and priors on "
            "the log scale."
        )
        if is_ambiguous:
            text += " If small values could not be recorded, use `pm.Truncated` instead."
        arguments = (
            "mu=mu, sigma=…" if best == "LogNormal" else "alpha=shape, beta=shape / pm.math.exp(mu)"
        )
        return _report_mismatch(graph, name, text, best, arguments)
    if best == "Beta":
        text = f"is a proportion. A likelihood on the log odds {better}"
        return _report_mismatch(graph, name, text, best, "mu=pm.math.sigmoid(mu), nu=…")
    if best == "clusters":
        text = f"falls into two clusters: add the group that explains them. A mixture {better}"
        return _report_mismatch(graph, name, text, "NormalMixture", "w=…, mu=…, sigma=…")
    return _report_truncation(
        graph, name, {side: low if side == "lower" else high for side in best.split()}
    )


def _compute_log_gamma(z: Floats, scales: Floats, _: Any) -> Floats:
    """The log density of a gamma variable's standardised logarithm, a location family."""
    shapes, logs = scales**-2, z * scales - 2 * np.log(scales)
    return shapes * logs - np.exp(logs) - special.gammaln(shapes) + np.log(scales)


def _maximize_likelihood(
    compute_terms: Callable[[Floats], Floats], start: list[float]
) -> tuple[float, Floats]:
    def compute_loss(theta: Floats) -> float:
        return float(np.nan_to_num(-compute_terms(theta).mean(), nan=1e10, posinf=1e10))

    theta = optimize.minimize(compute_loss, start, method="L-BFGS-B", options={"maxiter": 40}).x
    return float(np.nan_to_num(compute_terms(theta).sum(), nan=-np.inf)), theta


def _report_truncation(graph: ModelGraph, name: str, edges: dict[str, float]) -> Finding:
    words = {"lower": "below", "upper": "above"}
    text = (
        f"has no value {' or '.join(f'{words[side]} {edge:.4g}' for side, edge in edges.items())}, "
        "though many lie just inside that edge and the model expects more beyond it. If such "
        "values could not be recorded, the data are truncated: give the true limit."
    )
    bounds = ", ".join(f"{side}={edge:.12g}" for side, edge in edges.items())
    return _report_mismatch(
        graph, name, text, "Truncated", f"{graph.get_class_name(name)}.dist(…), {bounds}"
    )


def _report_mismatch(
    graph: ModelGraph, name: str, text: str, distribution: str, arguments: str, topic: str = ""
) -> Finding:
    label = graph.get_public_name(name)
    evidence = Evidence("histogram", {"data": (graph.get_data(name).ravel() + 0.0,)}, label, "")
    return create_finding(
        "likelihood_mismatch",
        [label],
        f"{label} {text}",
        evidence,
        fix=f"pm.{distribution}({label!r}, {arguments}, observed=…)",
        topic=topic,
        symptoms=(MISFIT_CODES if distribution == "Bernoulli" else (), [label]),
    )

"""Test residuals against each predictor and grouping, the prediction and the row order."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import stats

from posterior_clinic.arrays import Floats
from posterior_clinic.checks.patterns import measure_terms, measure_trend
from posterior_clinic.diagnosis.evaluation import check_deadline
from posterior_clinic.diagnosis.findings import (
    Advice,
    Evidence,
    Finding,
    create_finding,
    format_p_value,
)
from posterior_clinic.diagnosis.predictors import Covariate
from posterior_clinic.diagnosis.residual_tests import (
    Test,
    classify_trend,
    compute_normal_scores,
    compute_spread_scores,
    measure_group_differences,
    measure_sequence,
    summarize_patterns,
)
from posterior_clinic.diagnosis.residuals import Residuals

CODE = "residual_pattern"
# A covariate with this many values or fewer is tested as a grouping.
MAX_LEVEL_COUNT = 6
# A pattern that explains less of the variance is too small to matter, however significant.
MIN_EXPLAINED_FRACTION = 0.01
MIN_SPREAD_EXPLAINED_FRACTION = 0.025
# A pattern that explains this fraction of the variance can cause the residuals' other faults.
MIN_CAUSAL_FRACTION = 0.2
# The row order and the prediction are named only if no covariate has this share of their evidence.
UNNAMED_WEIGHT = 0.7
MAX_INTERACTION_COVARIATES = 8
DRAW_COUNT_RANGE = (3, 11)
MAX_TESTED_ELEMENTS = 50_000
ROW_LABEL, PREDICTION_LABEL = "the row order", "the prediction"
GROUP_EFFECT = "pm.ZeroSumNormal('effect', pm.HalfNormal('effect_sd', …), shape=group_count)"


class Patterns(NamedTuple):
    """The most significant pattern in the residuals' level, and that in their spread."""

    trend: Finding | None = None
    spread: Finding | None = None
    is_trend_causal: bool = False


class _Candidate(NamedTuple):
    kind: str
    test: Test
    covariate: Covariate
    #: The grouping between whose levels the covariate's slope differs.
    grouping_label: str = ""

    @property
    def evidence(self) -> float:
        weight = 1 if self.covariate.code else UNNAMED_WEIGHT
        return -weight * np.log(max(self.test.p_value, 1e-300))


def find_bias(label: str, residuals: Residuals, rate: float) -> Finding | None:
    """Find predictions that are all off by a constant or a factor, which no parameter absorbs.

    Only under normal errors does a fitted intercept or factor leave no such term, whatever the
    shape of the data.
    """
    if residuals.sds is None:
        return None
    # A mean over the draws would show the shrinkage of latent variables as a factor.
    scores, predictions, sds = (
        _thin_draws(values) for values in (residuals.scores, residuals.predictions, residuals.sds)
    )
    terms = {"offset": 1 / sds}
    if np.ptp(predictions[0]) > 0:
        terms["factor"] = predictions / sds
    unit_scores = scores / np.linalg.norm(scores, axis=1, keepdims=True)
    no_terms = np.zeros((scores.shape[1], 1))
    tests = {
        kind: summarize_patterns(
            measure_terms(y, no_terms, x[:, None]) for x, y in zip(term, unit_scores, strict=True)
        )
        for kind, term in terms.items()
    }
    kinds = [
        kind
        for kind, test in tests.items()
        if len(tests) * test.p_value < rate and test.explained_fraction > MIN_CAUSAL_FRACTION
    ]
    if not kinds:
        return None
    # The parameters absorb a part of either term, so the two are compared after a refit.
    directions, errors = residuals.find_fitted_directions(), scores.mean(axis=0)
    kind = max(
        kinds,
        key=lambda kind: measure_terms(errors, directions, terms[kind].mean(axis=0)[:, None]).size,
    )
    p_value, fraction = tests[kind]
    coefficient = np.vdot(scores, terms[kind]) / np.vdot(terms[kind], terms[kind])
    if kind == "factor":
        shape, term = f"about {1 + coefficient:.3g} times", "a scale factor"
        fix = "mu *= pm.LogNormal('scale_factor', 0, …)"
    else:
        shape = f"on average {abs(coefficient):.3g} {'above' if coefficient > 0 else 'below'}"
        term, fix = "an intercept", "mu += pm.Normal('intercept', 0, …)"
    text = (
        f"The values of {label} are {shape} their predictions ({fraction:.0%} of the residuals' "
        f"sum of squares, {format_p_value(p_value)}). Give the model {term}. If it has one, check "
        "its prior and the data's units."
    )
    series = {"residuals": (predictions[0], scores[0])}
    evidence = Evidence("points", series, PREDICTION_LABEL, f"residual of {label} (sds)")
    return create_finding(CODE, [label], text, evidence, fix=fix)


def find_patterns(
    label: str,
    scores: Floats,
    predictions: Floats,
    covariates: list[Covariate],
    has_row_order: bool,
    rate: float,
) -> Patterns:
    """`scores` and `predictions` have shape (draws, rows). `rate` is shared between the tests."""
    scores, tested = _thin_draws(scores), list(covariates)
    # A mean over the draws would depend on each row's own noise, where it has a latent variable.
    if np.ptp(predictions[0]) > 0:
        tested.append(Covariate(PREDICTION_LABEL, "", _thin_draws(predictions)))
    if has_row_order:
        tested.append(Covariate(ROW_LABEL, "", np.arange(scores.shape[1], dtype=float)))
    candidates = sorted(_test_covariates(scores, tested), key=lambda c: -c.evidence)
    is_time_series = any(not c.is_grouping and (np.diff(c.values) > 0).all() for c in covariates)
    found = Patterns()
    for candidate in candidates:
        is_spread, fraction = candidate.kind == "spread", candidate.test.explained_fraction
        limit = MIN_SPREAD_EXPLAINED_FRACTION if is_spread else MIN_EXPLAINED_FRACTION
        p_value = candidate.test.p_value * len(candidates)
        if p_value < rate and fraction > limit and not (found.spread if is_spread else found.trend):
            finding = _report_pattern(label, scores[0], candidate, p_value, is_time_series)
            if is_spread:
                found = found._replace(spread=finding)
            else:
                found = Patterns(finding, found.spread, fraction > MIN_CAUSAL_FRACTION)
    return found


def _thin_draws(values: Floats) -> Floats:
    draw_count = np.clip(MAX_TESTED_ELEMENTS // values.shape[1], *DRAW_COUNT_RANGE)
    return values[:: math.ceil(len(values) / draw_count)]


def _has_levels(covariate: Covariate) -> bool:
    values = np.atleast_2d(covariate.values)[0]
    return covariate.is_grouping or np.unique(values).size <= MAX_LEVEL_COUNT


def _test_covariates(scores: Floats, covariates: list[Covariate]) -> Iterator[_Candidate]:
    levels, spreads = compute_normal_scores(scores), compute_spread_scores(scores)
    intercept = np.ones((scores.shape[1], 1))
    for covariate in covariates:
        check_deadline()
        if _has_levels(covariate):
            groups = np.atleast_2d(covariate.values)[0]
            yield _Candidate("groups", measure_group_differences(levels, groups), covariate)
            yield _Candidate("spread", measure_group_differences(spreads, groups), covariate)
            continue
        ranks = np.broadcast_to(stats.rankdata(covariate.values, axis=-1), scores.shape)
        for kind, series in ("trend", levels), ("spread", spreads):
            trends = (measure_trend(y, intercept, x) for x, y in zip(ranks, series, strict=True))
            yield _Candidate(kind, summarize_patterns(trends), covariate)
        if covariate.label == ROW_LABEL:
            yield from (_Candidate(*item, covariate) for item in measure_sequence(levels).items())
    used = [c for c in covariates if c.code and not c.is_omitted][:MAX_INTERACTION_COVARIATES]
    for grouping in filter(_has_levels, used):
        for covariate in (c for c in used if not c.is_grouping and c is not grouping):
            test = measure_group_differences(levels, grouping.values, covariate.values)
            yield _Candidate("slopes", test, covariate, grouping.label)


def _report_pattern(
    label: str, y: Floats, candidate: _Candidate, p_value: float, is_time_series: bool
) -> Finding:
    covariate, kind = candidate.covariate, candidate.kind
    x, where = np.atleast_2d(covariate.values)[0], covariate.label
    # A numeric predictor with a few values is tested as a grouping, but may simply need a curve.
    is_numeric = kind == "groups" and not covariate.is_grouping and np.unique(x).size > 3
    match "trend" if is_numeric and classify_trend(x, y)[0] == "curve" else kind:
        case "spread":
            shape, advice = _describe_spread(covariate, x, y)
        case "groups":
            shape = f"differ between the {np.unique(x).size:,} levels of {where}"
            text = "Give each level an effect."
            if not covariate.is_omitted:
                text += " If it has one, check its index and its prior, or add an intercept."
            advice = Advice(text, f"mu += {GROUP_EFFECT}[group_index]", "groups")
        case "slopes":
            shape = f"have slopes against {where} that differ by {candidate.grouping_label}"
            fix = f"mu += {GROUP_EFFECT}[group_index] * {covariate.code}"
            advice = Advice("Give each level its own slope.", fix, "groups")
        case "autocorrelation":
            shape, advice = _describe_autocorrelation(y, is_time_series)
        case "cycle":
            period = y.size / (1 + np.argmax(abs(np.fft.rfft(y))[1:]))
            shape = f"repeat every {period:.3g} rows"
            waves = f"[f(2 * np.pi * np.arange({y.size}) / {period:.3g}) for f in (np.sin, np.cos)]"
            fix = f"mu += pm.Normal('season', 0, …, shape=2) @ {waves}"
            advice = Advice("Add a seasonal term with that period.", fix)
        case _:
            trend, position = classify_trend(x, y)
            shape = f"follow a {trend} against {where}" + f", at {position:.4g}" * (trend == "step")
            advice = _advise_on_trend(trend, covariate, position)
    text, fix, topic = advice
    if covariate.is_omitted:
        text = f"The model omits that column. {text} Leave it out if the outcome causes it."
    text = (
        f"The residuals of {label} {shape} ({candidate.test.explained_fraction:.0%} of "
        f"{'their sizes’' if kind == 'spread' else 'their'} variance, "
        f"{format_p_value(p_value)}). {text}"
    )
    x_label = "row" if where == ROW_LABEL else where
    evidence = Evidence("points", {"residuals": (x, y)}, x_label, f"residual of {label} (sds)")
    return create_finding(CODE, [label], text, evidence, fix=fix, topic=topic)


def _describe_spread(covariate: Covariate, x: Floats, y: Floats) -> tuple[str, Advice]:
    where = covariate.label
    if _has_levels(covariate):
        sds = [y[x == level].std() for level in np.unique(x) if np.sum(x == level) > 1]
        shape = f"differ in spread by {where}, with sds from {min(sds):.2g} to {max(sds):.2g}"
        fix = "sigma = pm.HalfNormal('sigma', …, shape=group_count)[group_index]"
        return shape, Advice("Give each group its own noise.", fix)
    thirds = ", ".join(f"{part.std():.2g}" for part in np.array_split(y[np.argsort(x)], 3))
    text = "Let the noise depend on it, or model the logarithm of a positive outcome."
    log_sigma = f"pm.Normal('log_sigma', …) + pm.Normal('growth', …) * {covariate.code or 'x'}"
    shape = f"change in spread along {where}, with sds of {thirds} in its thirds"
    return shape, Advice(text, f"sigma = pm.math.exp({log_sigma})")


def _describe_autocorrelation(y: Floats, is_time_series: bool) -> tuple[str, Advice]:
    first, second = (np.corrcoef(y[lag:], y[:-lag])[0, 1] for lag in (1, 2))
    shape = (
        f"are correlated with the previous row's ({first:.2f}) and the one before ({second:.2f})"
    )
    remedy = "model the errors with `pm.AR`, or add a lagged term"
    if is_time_series:
        fix = "mu[1:] + pm.Uniform('rho', -1, 1) * (y - mu)[:-1]"
        return shape, Advice(f"The rows are in time order, so {remedy}.", fix, "autocorrelation")
    text = (
        "If the rows are sorted by a group that the model omits, give it an effect: `data=` will "
        f"name it. If they are in time order, {remedy}."
    )
    return shape, Advice(text, topic="groups")


def _advise_on_trend(shape: str, covariate: Covariate, position: float) -> Advice:
    x = covariate.code
    if covariate.label == ROW_LABEL:
        text = (
            "The model omits what the rows are sorted by, such as time or a group. Add it as a "
            "predictor: `data=` will name it."
        )
        return Advice(text, topic="omitted_predictor")
    if not x:
        return Advice("Try another link function, an interaction, or the outcome's logarithm.")
    if shape == "step":
        fix = f"mu += pm.Normal('step', 0, …) * ({x} >= {position:.12g})"
        return Advice("Add a change of level there.", fix)
    if shape == "line" and covariate.is_omitted:
        fix = f"mu += pm.Normal('effect', 0, …) * {x}.to_numpy()"
        return Advice("Add it as a predictor.", fix, "omitted_predictor")
    if shape == "line":
        return Advice("The model cannot follow that slope: check its link, intercept and priors.")
    if shape == "curve":
        fix = f"mu += pm.Normal('curvature', 0, …) * ({x} - {x}.mean()) ** 2"
        return Advice("Its effect is not linear: add its square, or transform it.", fix)
    return Advice("Give it a flexible effect: a spline, a seasonal term or `pm.gp.HSGP`.")

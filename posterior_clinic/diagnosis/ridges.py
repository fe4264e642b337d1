"""Find sets of parameters of which the data determine only a combination.

Strong correlation alone proves nothing: an intercept and the slope of an uncentred predictor have
it too. So each narrow ridge among the draws is tested for what ends it, the data or the priors.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from pytensor.graph.traversal import toposort
from pytensor.tensor.math import Dot
from scipy.sparse.csgraph import connected_components

from posterior_clinic.arrays import Floats, Indices, Mask
from posterior_clinic.checks.convergence import format_number
from posterior_clinic.diagnosis.findings import (
    Evidence,
    Finding,
    Results,
    Skip,
    create_finding,
    format_names,
)
from posterior_clinic.diagnosis.posterior import Posterior, compute_regression_slopes
from posterior_clinic.diagnosis.sampler import SamplerStatus
from posterior_clinic.diagnosis.trace import get_core_op, strip_views

# A parameter is on a ridge if its sd is this many times its sd with the others fixed.
# A wider ridge counts if the sampler failed, or if it is a symmetry of whole variables.
MIN_INFLATION = 3
MIN_WIDE_INFLATION = 2
MIN_CORRELATION = 0.3
# The fraction of the precision along a ridge that is not due to its members' priors. It is 1 where
# the data determine the parameters, and 0 where they do not.
MAX_DATA_FRACTION = 0.3
MAX_SYMMETRY_DATA_FRACTION = 0.05
# On a ridge this narrow, the parameters are collinear if the data do not determine their signs.
MIN_COLLINEAR_INFLATION = 12
MIN_DRAWS_PER_PARAMETER = 8
# In posterior sds along the ridge.
DIFFERENCE_STEP = 0.02
SUM_LABEL, RATIO_LABEL = "a sum or difference", "a product or ratio"


class _Scale(NamedTuple):
    """Coordinates in which a ridge may be straight: each column to a power, with 0 for its log."""

    combination: str
    power: int
    is_transformed: Mask

    def transform_points(self, points: Floats) -> Floats:
        magnitudes = np.maximum(abs(points), 1e-300)
        values = magnitudes**self.power if self.power else np.log(magnitudes)
        return np.where(self.is_transformed, values, points)

    def shift_points(self, points: Floats, shift: Floats) -> Floats:
        values = self.transform_points(points) + shift
        magnitudes = values ** (1 / self.power) if self.power else np.exp(values)
        return np.where(self.is_transformed, np.sign(points) * magnitudes, values)


class _Ridge(NamedTuple):
    scale: _Scale
    columns: Indices
    inflation: float
    data_fraction: float
    #: The direction in which each column of the draws moves along the ridge.
    signs: Floats


def check_ridges(posterior: Posterior, status: SamplerStatus) -> Results:
    """Report each ridge once, whether single elements or whole variables show it."""
    constrained = filter(posterior.graph.is_constrained, posterior.graph.free)
    is_tested = posterior.is_parameter & ~posterior.select_columns(constrained)
    findings = []
    if is_tested.sum() * MIN_DRAWS_PER_PARAMETER > len(posterior.draws):
        reason = f"{len(posterior.draws):,} draws are too few for {is_tested.sum():,} parameters"
        yield Skip(("non_identifiable",), reason)
    else:
        findings = list(_test_elements(posterior, status, is_tested))
    for symmetry in _find_symmetries(posterior):
        names = set(symmetry.variables)
        if not any(names <= set(finding.variables) for finding in findings):
            findings = [symmetry, *(f for f in findings if not set(f.variables) < names)]
    yield from findings
    if status.has_failed:
        yield from _find_rotations(posterior)


def _test_elements(
    posterior: Posterior, status: SamplerStatus, is_tested: Mask
) -> Iterator[Finding]:
    """Test the ridges that are straight in the parameters, their logs or their squares."""
    draws = posterior.draws
    has_one_sign = is_tested & (np.ptp(np.sign(draws), axis=0) == 0)
    simple_scales = [
        _Scale(SUM_LABEL, 1, np.zeros_like(is_tested)),
        _Scale(RATIO_LABEL, 0, is_tested.copy()),
    ]
    other_scales = [
        _Scale("a combination", 0, has_one_sign),
        _Scale("a sum of squares", 2, has_one_sign),
    ]
    limit = MIN_WIDE_INFLATION if status.has_failed else MIN_INFLATION
    for scales in simple_scales, other_scales:
        ridges = [
            _measure_ridge(posterior, scale, *candidate)
            for scale in scales
            for candidate in _find_ridges(scale.transform_points(draws), is_tested, limit)
        ]
        # A constant ratio is nearly straight on both simple scales, so the flatter one names it.
        for ridge in sorted(ridges, key=lambda ridge: ridge.data_fraction):
            if is_tested[ridge.columns].all() and (finding := _report_ridge(posterior, ridge)):
                is_tested[ridge.columns] = False
                yield finding


def _measure_ridge(
    posterior: Posterior, scale: _Scale, columns: Indices, inflation: float, coordinate: Floats
) -> _Ridge:
    features = scale.transform_points(posterior.draws) * posterior.is_continuous
    shifts = _estimate_directions(features, coordinate)
    fraction = _measure_data_fraction(posterior, scale, shifts, set(posterior.names[columns]))
    return _Ridge(scale, columns, inflation, fraction, np.sign(shifts[0]))


def _measure_data_fraction(
    posterior: Posterior, scale: _Scale, shifts: Floats, without: Collection[str]
) -> float:
    """The smallest curvature along any of `shifts`, less the priors of `without`."""
    starts = posterior.draws[posterior.select_draws(9 if posterior.density.is_expensive else 41)]
    steps = DIFFERENCE_STEP * np.multiply.outer([-1, 0, 1], shifts)[:, :, None]
    values = posterior.compute_log_density(scale.shift_points(starts, steps), without)
    curvatures = abs(np.diff(values, 2, axis=0)[0]) / DIFFERENCE_STEP**2
    return np.median(np.where(np.isnan(curvatures), np.inf, curvatures), axis=1).min()


def _report_ridge(posterior: Posterior, ridge: _Ridge) -> Finding | None:
    """None if the data, and not the priors, end the ridge."""
    scale, columns, inflation, fraction, signs = ridge
    members = posterior.draws[:, columns]
    if fraction < MAX_DATA_FRACTION:
        reason = f"the data supply {fraction:.0%} of the precision along the ridge"
    elif (
        scale.power == 1
        and inflation > MIN_COLLINEAR_INFLATION
        and fraction < 2
        and (abs(members.mean(axis=0)) < 3 * members.std(axis=0)).all()
    ):
        reason = "as it is, the data do not give the sign of any of them"
    else:
        return None
    names = list(dict.fromkeys(posterior.names[columns]))
    labels = [posterior.get_label(column) for column in columns]
    text = (
        f"The data determine only {scale.combination} of {format_names(labels)}. With the rest "
        f"fixed, {labels[0]} would be known {format_number(inflation, ',.0f')} times better, and "
        f"{reason}. Remove or fix one of them, or sample the combination itself."
    )
    fix = "" if posterior.shapes[names[-1]] else f"{names[-1]} = {np.median(members[:, -1]):.3g}"
    # Summing to zero removes only a ridge along which all the elements move one way.
    vectors = [
        name
        for name in names
        if set(own := posterior.columns[name]) <= set(columns)
        and abs(signs[own].sum()) == own.size > 1
    ]
    if vectors and scale.power == 1:
        text += " If they are the effects of groups, make them sum to zero."
        fix = posterior.graph.format_variable(vectors[0], "ZeroSumNormal", "…")
    evidence = Evidence("points", {"draws": (members[:, 0], members[:, 1])}, *labels[:2])
    return create_finding("non_identifiable", names, text, evidence, fix=fix)


def _find_symmetries(posterior: Posterior) -> Iterator[Finding]:
    """Test the ridges of whole variables, latent ones included, that shift or scale together.

    Such a ridge can run through hundreds of elements, as in an item-response model. Each element is
    then too noisy to show it, but the variables' means or root mean squares do.
    """
    graph, draws = posterior.graph, posterior.draws
    names = [
        name
        for name in dict.fromkeys(posterior.names[posterior.is_varying])
        if name in graph.connected_names and not graph.is_constrained(name)
    ]
    if all(posterior.columns[name].size == 1 for name in names):
        return
    membership = np.array([posterior.select_columns([name]) for name in names])
    weights = membership.T / membership.sum(axis=1)
    # Hierarchical and standardised priors are part of the model, so only the others are left out.
    latent = {name for name in posterior.scales if graph.parents[name] or graph.is_standard(name)}
    for statistic, features, scale in (
        ("mean", draws @ weights, _Scale(SUM_LABEL, 1, np.zeros_like(membership[0]))),
        ("log rms", np.log(draws**2 @ weights) / 2, _Scale(RATIO_LABEL, 0, membership.any(axis=0))),
    ):
        ridges = _find_ridges(features, np.ones(len(names), dtype=bool), MIN_WIDE_INFLATION)
        for members, inflation, coordinate in ridges:
            shifts = _estimate_directions(features, coordinate) @ membership
            fraction = _measure_data_fraction(posterior, scale, shifts, set(graph.free) - latent)
            if fraction > MAX_SYMMETRY_DATA_FRACTION:
                continue
            labels = [names[index] for index in members]
            action, fix = "Scaling", ""
            advice = "Fix one scale: give latent values an sd of 1, for example."
            if scale.power:
                action, advice = "Shifting", "Fix one mean at 0, or make one vector sum to zero."
                if vectors := [name for name in labels if posterior.columns[name].size > 1]:
                    fix = graph.format_variable(vectors[0], "ZeroSumNormal", "…")
            text = (
                f"{action} all of {format_names(labels)} together leaves the likelihood unchanged, "
                f"so the data determine only {scale.combination} of them. With the rest fixed, the "
                f"{statistic} of {labels[0]} would be known {format_number(inflation, ',.0f')} "
                f"times better. {advice}"
            )
            series = {"draws": tuple(features[:, members[:2]].T)}
            evidence = Evidence("points", series, *(f"{statistic} of {n}" for n in labels[:2]))
            yield create_finding("non_identifiable", labels, text, evidence, fix=fix)


def _find_rotations(posterior: Posterior) -> Iterator[Finding]:
    """Find a product of two matrices of free elements, as in factor analysis."""
    graph = posterior.graph
    for node in toposort([graph.model[name] for name in graph.likelihood_names]):
        if isinstance(get_core_op(node), Dot):
            names = [str(strip_views(operand).name).removesuffix(".T") for operand in node.inputs]
            is_free = all(name in graph.free and not graph.is_constrained(name) for name in names)
            if is_free and all(np.sum(np.greater(posterior.shapes[n], 1)) > 1 for n in names):
                text = (
                    f"The data determine only the matrix product of {format_names(names)}, which "
                    "a rotation of the factors leaves unchanged. Make the loadings lower "
                    "triangular with a positive diagonal, or interpret only the product."
                )
                yield create_finding("non_identifiable", names, text)
                return


def _estimate_directions(features: Floats, coordinate: Floats) -> Floats:
    """Estimates of a step of one sd along a ridge, shape (estimates, columns).

    The regression's noise points across the ridge, which matters with many parameters. So weak
    slopes are also set to 0, and nearly equal ones to their median.
    """
    slopes = compute_regression_slopes(features, coordinate)
    is_strong = abs(slopes) > MIN_CORRELATION * features.std(axis=0)
    typical = np.median(abs(slopes[is_strong]))
    is_typical = abs(abs(slopes) / typical - 1) < 0.25
    rounded = np.where(is_typical, np.sign(slopes) * typical, slopes)
    return np.array([slopes, slopes * is_strong, rounded * is_strong])


def _find_ridges(
    features: Floats, is_tested: Mask, min_inflation: float
) -> Iterator[tuple[Indices, float, Floats]]:
    """Each ridge's columns, its largest inflation, and the draws' positions along it."""
    columns = np.flatnonzero(is_tested)
    if columns.size < 2:
        return
    values = features[:, columns] - features[:, columns].mean(axis=0)
    values = np.nan_to_num(values / values.std(axis=0), posinf=0, neginf=0)
    correlations = values.T @ values / len(values)
    inflations = np.sqrt(abs(np.diag(np.linalg.inv(correlations + 1e-13 * np.eye(columns.size)))))
    inflated = np.argsort(-inflations)[: np.sum(inflations > min_inflation)]
    is_linked = abs(correlations[np.ix_(inflated, inflated)]) > MIN_CORRELATION
    count, labels = connected_components(is_linked) if inflated.size else (0, inflated)
    for members in (inflated[labels == label] for label in range(count)):
        if members.size > 1:
            axis = np.linalg.eigh(correlations[np.ix_(members, members)]).eigenvectors[:, -1]
            yield columns[members], inflations[members[0]], values[:, members] @ axis

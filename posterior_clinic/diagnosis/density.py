"""Find where the log density is not finite, and the data, operation or prior that makes it so."""

import inspect
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_fn
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.basic import MakeVector, ScalarFromTensor
from pytensor.tensor.math import All

from posterior_clinic.arrays import Floats, Mask
from posterior_clinic.diagnosis.findings import (
    Advice,
    Evidence,
    Finding,
    Results,
    create_finding,
    describe_error,
    format_names,
)
from posterior_clinic.diagnosis.graph import ModelGraph
from posterior_clinic.diagnosis.posterior import Posterior
from posterior_clinic.diagnosis.predictors import INVERSE_LINK_OPS
from posterior_clinic.diagnosis.space import ParameterSpace
from posterior_clinic.diagnosis.trace import (
    COMPARISON_OPS,
    OperationError,
    Trace,
    describe_expression,
    describe_values,
    get_core_op,
    strip_views,
)
from posterior_clinic.diagnosis.unconstrained import UnconstrainedSpace

CODE = "invalid_log_density"
# PyMC tries 11 starts for each chain, so it seldom fails unless this fraction of them is invalid.
MIN_INVALID_FRACTION = 0.6
# Draws are moved this fraction further from their median, to find a boundary beside them.
EXPANSION = 0.25
# The smallest operand at which an inverse link, the probit's, rounds to its limit.
MIN_SATURATED_OPERAND = 5.9
STANDARDIZE_FIX = "x = (x - x.mean()) / x.std()"
HURDLE_FAMILIES = {"lognormal": "HurdleLogNormal", "gamma": "HurdleGamma"}
POSITIVE_FAMILIES = (*HURDLE_FAMILIES, "weibull", "invgamma", "wald", "exponential", "halfnormal")
BOUND_ADVICE = (
    "If the support depends on {}, bound the prior so that every value is possible, or give an "
    "`initval` at which it is."
)


def check_starts(starts: ParameterSpace, has_sampled: bool) -> Results:
    """Find the terms of the log density that are not finite where the sampler starts.

    After a sampler has run well from starts of its own, only an invalid parameter counts.
    """
    graph = starts.graph
    if not has_sampled and (findings := list(_check_initial_values(graph))):
        yield from findings
        return
    points = starts.draws[: 5 if graph.density.is_expensive else None]
    try:
        terms = starts.compute_terms(points)
    except Exception:
        if has_sampled or not (finding := _find_exception(starts, points)):
            raise
        yield finding
        return
    reported: set[str] = set()
    for name, values in terms.items():
        is_invalid = ~np.isfinite(values)
        # An invalid parent makes its children invalid too.
        if not is_invalid.any() or graph.parents[name] & reported:
            continue
        point = points[is_invalid.argmax()]
        if not np.isfinite(point).all() and has_sampled:
            continue
        has_condition = bool(_find_broken_condition(starts.trace_point(point), graph, name))
        fraction = is_invalid[1:].mean()
        if has_sampled:
            is_reported = is_invalid[0] and has_condition
        else:
            limit = MIN_INVALID_FRACTION / (3 if has_condition else 1)
            is_reported = is_invalid[0] or fraction >= limit
        if is_reported:
            where = f"at {fraction:.0%} of the sampler's jittered starts"
            reported.add(name)
            yield _report_term(
                starts, name, point, "at the initial point" if is_invalid[0] else where
            )


def _find_exception(space: ParameterSpace, points: Floats) -> Finding | None:
    """Find an operation that raises an exception at a jittered start."""
    graph = space.graph
    for point, (name, term) in itertools.product(points, graph.log_density_terms.items()):
        try:
            space.trace_point(point).evaluate(term)
        except OperationError as error:
            result = error.node.outputs[0]
            parents, operation = graph.find_inputs(result), describe_expression(result)
            text = (
                f"At a jittered start, evaluating {name} fails in `{operation}`, with "
                f"{describe_error(error.cause)}. Bound the priors of {format_names(parents)}, so "
                "that every value is valid in that operation."
            )
            return create_finding(CODE, [name, *parents], text)
    return None


def _check_initial_values(graph: ModelGraph) -> Results:
    """Find the first initial value that is outside the domain of its variable's transform."""
    transformed = make_initial_point_fn(model=graph.model, return_transformed=True)(0)
    for name, value in zip(graph.free, transformed.values(), strict=True):
        if np.isfinite(value).all():
            continue
        rv = graph.free[name]
        has_initval = graph.model.rvs_to_initial_values[rv] is not None
        if graph.is_ordered(name):
            text = (
                f"{name} is ordered, but its "
                f"{'`initval`' if has_initval else 'default initial value'} "
                "is not strictly increasing. Give it an increasing `initval` within its support."
            )
            first = np.ravel(graph.initial_point[name])[0]
            low, high = first - 0.5 * (abs(first) or 2), first + 0.5 * (abs(first) or 2)
            values = f"np.linspace({low:.3g}, {high:.3g}, {np.shape(value)[-1]})"
            fix = graph.format_call(name, f"initval={values}")
            yield create_finding(CODE, [name], text, fix=fix)
        elif has_initval:
            text = (
                f"The `initval` of {name} is on or outside the edge of its support. Give it one "
                "strictly inside, or remove it."
            )
            yield create_finding(CODE, [name], text)
        return


def check_density_near_draws(posterior: Posterior) -> Results:
    """Find a region of zero density that holds the draws, or makes the sampler diverge."""
    graph, where = posterior.graph, "at the draws"
    points = posterior.draws[posterior.select_draws(3)]
    if np.isfinite(posterior.compute_log_density(points)).any():
        if posterior.divergence_count <= 1:
            return
        draws = posterior.draws[posterior.select_draws(50 if graph.density.is_expensive else 500)]
        # On the sampler's scale, no variable leaves its own support.
        space = UnconstrainedSpace(posterior)
        unconstrained = space.unconstrain_points(draws)
        steps = EXPANSION * (unconstrained - np.median(unconstrained, axis=0))
        points = space.constrain_points(unconstrained + np.nan_to_num(steps))[0]
        points = np.where(posterior.is_continuous, points, draws)
        where = f"beside the draws, which explains the {posterior.divergence_count:,} divergences"
    for name, values in posterior.compute_terms(points).items():
        is_transformed = name in graph.free and graph.model.rvs_to_transforms[graph.free[name]]
        if not is_transformed and (is_invalid := ~np.isfinite(values)).mean() > 0.01:
            yield _report_term(posterior, name, points[is_invalid.argmax()], where)


def _report_term(space: ParameterSpace, name: str, point: Floats, where: str) -> Finding:
    graph, trace = space.graph, space.trace_point(point)
    is_invalid = np.ravel(~np.isfinite(trace.evaluate(graph.log_density_terms[name])))
    values = None
    if name not in graph.potentials:
        values = graph.get_data(name) if name in graph.observed else point[space.columns[name]]
        values = np.ravel(values) if values.size == is_invalid.size else None
    parents: list[str] = []
    cause = _find_missing_data(trace, graph, name) or _find_operation(trace, graph, name)
    if broken := _find_broken_condition(trace, graph, name):
        message, condition = broken
        is_met = np.ravel(trace.evaluate(condition))
        # A failed condition makes the whole term -inf, so the rows come from the condition.
        if is_met.size == is_invalid.size:
            is_invalid = ~is_met
        parents = graph.find_inputs(condition)
        cause = cause or _explain_condition(trace, graph, name, message, condition, parents)
    explanation, fix, topic = cause or _explain_support(trace, graph, name, values, is_invalid)

    indices, public_name = np.flatnonzero(is_invalid), graph.get_public_name(name)
    rows, phrase = graph.describe_rows(name, indices)
    text, evidence = f"The log density of {public_name} is not finite {where}", None
    if is_invalid.size > 1 and indices.size:
        text += f", in {indices.size:,} of {is_invalid.size:,} elements: {phrase}"
        heights = is_invalid.astype(float) if values is None else np.nan_to_num(values, posinf=0)
        y_label = "is invalid" if values is None else public_name
        evidence = Evidence.from_rows(heights, is_invalid, "not finite", y_label)
    text += f". {explanation}"
    return create_finding(CODE, [public_name, *parents], text, evidence, rows, fix=fix, topic=topic)


def _find_missing_data(trace: Trace, graph: ModelGraph, name: str) -> Advice | None:
    data = graph.get_data(name) if name in graph.observed else np.zeros(0)
    if not np.isfinite(data).all():
        kind = "NaN" if np.isnan(data).any() else "infinite values, such as the log of 0"
        text = (
            f"Its data hold {kind}. Drop those rows. PyMC imputes NaN only in an array that is "
            "passed straight to `observed=`."
        )
        fix = graph.format_call(name, "observed=np.ma.masked_invalid(data)")
        return Advice(text, fix, "missing_values")
    for variable in ancestors([graph.log_density_terms[name]]):
        if variable.owner or variable in graph.inputs.values() or trace.is_finite(variable):
            continue
        values = trace.evaluate(variable)
        # An infinite scalar, or an infinite bound for some rows, is deliberate.
        is_bounded = graph.get_family(name).startswith(("censored", "truncated"))
        if np.size(values) > 1 and (np.isnan(values).any() or not is_bounded):
            text = (
                f"{variable.name or 'An array'} of shape {values.shape} that it uses has "
                f"{np.sum(~np.isfinite(values)):,} NaN or infinite values, the first at index "
                f"{np.argwhere(~np.isfinite(values))[0].tolist()}. Drop those rows, or impute a "
                "predictor by making it an observed variable too."
            )
            fix = "x = pm.Normal('x', …, observed=np.ma.masked_invalid(x))"
            return Advice(text, fix, "missing_values")
    return None


def _find_operation(trace: Trace, graph: ModelGraph, name: str) -> Advice | None:
    """Follow a parameter that is not finite back to an operation whose operands are."""
    variable, pending = None, graph.get_parameters(name)
    while invalid := [v for v in pending if v.owner and not trace.is_finite(v)]:
        variable = invalid[0]
        pending = variable.owner.inputs
    if variable is None or isinstance(op := get_core_op(variable.owner), ps.Switch):
        return None
    if not all(map(trace.is_finite, pending)):
        return None
    operand = pending[-1] if isinstance(op, ps.TrueDiv) else pending[0]
    label, values = describe_expression(operand), trace.evaluate(operand)
    text = (
        f"`{describe_expression(variable)}` is not finite, where `{label}` is "
        f"{describe_values(values)}. "
    )
    if type(op).__name__ == "Cholesky":
        text += "That matrix is not positive definite: add a small constant to its diagonal."
        return Advice(text, "pm.gp.util.stabilize(covariance, jitter=1e-6)")
    if np.isinf(trace.evaluate(variable)).any() and np.all(np.isfinite(values) & (values != 0)):
        text += "It overflows. Standardise the predictors, or work with logarithms."
        return Advice(text, STANDARDIZE_FIX, "unscaled_predictor")
    text += (
        "Keep that operand in the operation's domain: give its parameters positive priors or, "
        "for a linear predictor, use `pm.math.exp` as the inverse link. Remove zeros from its "
        "data, and replace a product of probabilities by a sum of logarithms."
    )
    return Advice(text)


def _find_broken_condition(trace: Trace, graph: ModelGraph, name: str) -> tuple[str, Any] | None:
    for node in toposort([graph.log_density_terms[name]]):
        if isinstance(node.op, CheckParameterValue):
            for condition in _split_conjunction(node.inputs[1]):
                if not np.all(trace.evaluate(condition)):
                    return node.op.msg, condition
    return None


def _split_conjunction(condition: Any) -> Iterator[Any]:
    if condition.owner and isinstance(condition.owner.op, All | MakeVector | ScalarFromTensor):
        for operand in condition.owner.inputs:
            yield from _split_conjunction(operand)
    else:
        yield condition


def _explain_condition(
    trace: Trace, graph: ModelGraph, name: str, message: str, condition: Any, parents: list[str]
) -> Advice:
    text = f"Its parameters break the condition `{message}`"
    if "posdef" in message or "definite" in message:
        text += (
            ". Build a covariance from `pm.LKJCholeskyCov` and pass it as `chol=`. For a kernel, "
            "remove repeated inputs, or add a small constant to the diagonal."
        )
        return Advice(text)
    if not condition.owner or not isinstance(get_core_op(condition.owner), COMPARISON_OPS):
        return Advice(f"{text}. Make shares sum to 1 with `pm.Dirichlet` or `pm.math.softmax`.")
    # PyMC puts the parameter on either side of its comparison with a constant.
    operand = max(
        map(strip_views, condition.owner.inputs), key=lambda v: (bool(v.owner or v.name), v.ndim)
    )
    label, values = describe_expression(operand), trace.evaluate(operand)
    if not parents and not operand.name:
        label = _find_parameter_name(trace, graph, name, values, message) or label
    text += f", since `{label}` is {describe_values(values)}. "
    is_probability = "<= 1" in message
    if not parents:
        text += "Correct that constant or those rows of its data, and check the arguments' order."
        return Advice(text)
    if label in graph.free:
        arguments = ("Beta", "2, 2") if is_probability else ("HalfNormal", "…")
        fix = graph.format_variable(label, *arguments)
        return Advice(text + "Give it a prior with that support.", fix)
    text += (
        f"Keep it in range with a link function, or bound the priors of {format_names(parents)}."
    )
    return Advice(text, f"pm.math.{'sigmoid' if is_probability else 'exp'}({label})")


def _find_parameter_name(
    trace: Trace, graph: ModelGraph, name: str, values: Floats, message: str
) -> str:
    """PyMC's name for the parameter in `message` that has these `values`, or "" if none has."""
    distribution = getattr(pm, graph.get_class_name(name).removeprefix("pm."), None)
    if logp := getattr(distribution, "logp", None):
        keywords = reversed(inspect.signature(logp).parameters)
        for keyword, parameter in zip(keywords, graph.get_parameters(name)[::-1], strict=False):
            is_equal = np.array_equal(np.ravel(trace.evaluate(parameter)), np.ravel(values))
            if is_equal and keyword in message.split():
                return keyword
    return ""


def _explain_bounds(trace: Trace, graph: ModelGraph, name: str, row: int) -> Advice | None:
    """Explain an observation beyond a bound that is a parameter of its distribution."""
    family, data = graph.get_family(name), graph.get_data(name)
    parameters = graph.get_parameters(name)
    if family in ("binomial", "beta_binomial"):
        bounds = [pt.constant(0), parameters[-2 if family == "binomial" else -3]]
    elif family.startswith(("censored", "truncated", "uniform", "discrete_uniform")):
        bounds = parameters[-2:]
    else:
        return None
    lower, upper = (np.broadcast_to(trace.evaluate(v), data.shape).flat[row] for v in bounds)
    if lower <= data.flat[row] <= upper:
        return None
    text = f"The distribution allows only {lower:.6g} to {upper:.6g} in the first of those rows. "
    bound = bounds[int(data.flat[row] > upper)]
    if parents := graph.find_inputs(bound):
        limit, fix = "lower=data.max()" if data.flat[row] > upper else "upper=data.min()", ""
        if (label := describe_expression(bound)) in graph.free:
            fix = f"pm.Truncated({label!r}, {graph.get_class_name(label)}.dist(…), {limit})"
        return Advice(text + BOUND_ADVICE.format(format_names(parents)), fix)
    if family.startswith("censored"):
        text += "Record a censored value as the bound itself."
        # `describe_expression` rounds a constant, which could leave the data beyond the bound.
        limits = ", ".join(
            str(np.ravel(value)[0]).replace("inf", "np.inf")
            if np.size(value := trace.evaluate(v)) == 1
            else describe_expression(v)
            for v in bounds
        )
        return Advice(text, f"data = np.clip(data, {limits})")
    return Advice(text + "Correct the data, or the argument that sets that bound.")


def _explain_support(
    trace: Trace, graph: ModelGraph, name: str, values: Floats | None, is_invalid: Mask
) -> Advice:
    """Explain values that are impossible although the parameters are valid."""
    family, parents = graph.get_family(name), sorted(graph.parents[name])
    bound_advice = BOUND_ADVICE.format(format_names(parents) or "a parameter")
    if "multinomial" in family:
        fix = graph.format_call(name, "n=data.sum(axis=-1)")
        return Advice("Each row of counts must sum to `n`.", fix)
    if family == "dirichlet":
        text = "Each row of shares must sum to 1, and none may be exactly 0."
        return Advice(text, "data = (data + 1e-6) / (data + 1e-6).sum(axis=-1, keepdims=True)")
    if values is None or not is_invalid.any():
        return Advice(f"A value is outside its support, or a constraint is broken. {bound_advice}")
    invalid, row = values[is_invalid], int(is_invalid.argmax())
    text = f"The values there are {describe_values(invalid)}. "
    if name in graph.free:
        return Advice(text + "They are outside its support: correct its `initval` or parameters.")
    if invalid.min() < -1e18:
        text += "That is NaN cast to an integer. Drop those rows, or mask them to impute them."
        return Advice(text, "", "missing_values")
    if family in ("categorical", "bernoulli"):
        probabilities = trace.evaluate(graph.get_parameters(name)[0])
        count = 2 if family == "bernoulli" else probabilities.shape[-1]
        if invalid.min() < 0 or invalid.max() >= count:
            text += f"The model has {count} categories, which must be coded from 0 to {count - 1}."
            if (distinct_count := np.unique(values).size) > count:
                return Advice(f"{text} The data have {distinct_count:,} distinct values.")
            is_one_based = values.min() >= 1 and values.max() <= count
            codes = "data - 1" if is_one_based else "pd.factorize(data, sort=True)[0]"
            return Advice(text, graph.format_call(name, f"observed={codes}"))
    if cause := _explain_bounds(trace, graph, name, row):
        return cause._replace(text=text + cause.text)
    if family == "beta":
        text += "A beta lies strictly between 0 and 1: rescale the data, or move them off the ends."
        return Advice(text, "data = (data * (len(data) - 1) + 0.5) / len(data)")
    if family in POSITIVE_FAMILIES and not invalid.any():
        text += "The distribution has no zeros. If they are real, give them their own probability."
        hurdle = HURDLE_FAMILIES.get(family, "HurdleGamma")
        return Advice(text, f"pm.{hurdle}({name!r}, psi=pm.Beta('psi', 1, 1), …)")
    if invalid.max() < 0:
        text += "The distribution has no negative values. Correct them, or use one that has."
        return Advice(text)
    for node in toposort(graph.get_parameters(name)):
        is_link = isinstance(get_core_op(node), INVERSE_LINK_OPS)
        if (
            is_link
            and np.max(abs(operand := trace.evaluate(node.inputs[0]))) > MIN_SATURATED_OPERAND
        ):
            text += (
                f"The inverse link's operand is {describe_values(operand)}, so its result rounds "
                "to 0 or 1. Standardise the predictors."
            )
            return Advice(text, STANDARDIZE_FIX, "unscaled_predictor")
    shape = graph.get_data(name).shape
    settings = [
        f"`{describe_expression(v)}` is {np.broadcast_to(value, shape).flat[row]:.4g}"
        for v in graph.get_parameters(name)
        if np.shape(value := trace.evaluate(v)) in (shape, (1,) * len(shape))
    ]
    text += f"They are outside the support, where {format_names(settings)}. " if settings else ""
    text += (
        "Correct the data, or choose a distribution that allows them. If a mean or probability is "
        f"exactly 0 or 1 there, use a link function. {bound_advice}"
    )
    return Advice(text)

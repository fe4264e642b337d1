"""Find where the log density is finite but NUTS fails: an invalid gradient, or a discontinuity."""

from collections import defaultdict
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.mode import Mode
from pytensor.gradient import NullTypeGradError
from pytensor.graph import clone_replace
from pytensor.graph.traversal import toposort
from pytensor.tensor.extra_ops import SearchsortedOp
from pytensor.tensor.math import Argmax

from posterior_clinic.arrays import Floats
from posterior_clinic.diagnosis.evaluation import is_user_op
from posterior_clinic.diagnosis.findings import (
    POSTERIOR_CODES,
    Evidence,
    Finding,
    Results,
    Skip,
    create_finding,
    format_names,
)
from posterior_clinic.diagnosis.posterior import Posterior
from posterior_clinic.diagnosis.space import ParameterSpace
from posterior_clinic.diagnosis.trace import (
    COMPARISON_OPS,
    Trace,
    describe_expression,
    describe_values,
    find_sources,
    get_core_op,
)

ROUNDING_OPS = (ps.Floor, ps.Ceil, ps.Trunc, ps.RoundHalfToEven, ps.RoundHalfAwayFromZero)
STEP_OPS = (*COMPARISON_OPS, *ROUNDING_OPS, ps.IntDiv, ps.Cast, Argmax, SearchsortedOp)
SINGULAR_OPS = (ps.Pow, ps.Sqrt, ps.Log, ps.TrueDiv, ps.Exp)
TESTED_START_COUNT = 4
BISECTION_COUNT = 30
MAX_BISECTED_NODES = 6
# The smallest jump in the log density that counts.
MIN_JUMP = 0.01
DIFFERENCE_STEP = 1e-5


def check_gradient(starts: ParameterSpace) -> Results:
    """Find a gradient that is not finite at the jittered starts, or that a custom op gets wrong."""
    graph = starts.graph
    inputs = [graph.inputs[name] for name in graph.continuous_names]
    points = starts.draws[1 : 1 + (2 if graph.density.is_expensive else TESTED_START_COUNT)]
    points = points[np.isfinite(starts.compute_log_density(points))]
    if not inputs or not len(points):
        return
    total = pt.add(0.0, *(term.sum() for term in graph.log_density_terms.values()))
    try:
        gradients: Any = pytensor.grad(total, inputs, disconnected_inputs="ignore")
    except NullTypeGradError, NotImplementedError:
        yield Skip(("invalid_gradient",), "an operation has no gradient, so NUTS cannot be used")
        return
    traces = [starts.trace_point(point) for point in points]
    if all(trace.is_finite(gradient) for trace in traces for gradient in gradients):
        values = np.array([np.hstack([np.ravel(t.evaluate(g)) for g in gradients]) for t in traces])
        yield from _find_zero_gradients(starts, values)
        if any(is_user_op(get_core_op(node)) for node in toposort([total])):
            yield from _compare_with_differences(starts, points[0], values[0])
        return

    # The samplers' rewrites remove some NaNs, so only those that survive them count.
    rewritten = rewrite_pregrad(clone_replace(total))
    function = pytensor.function(
        list(graph.inputs.values()),
        pytensor.grad(rewritten, inputs, disconnected_inputs="ignore"),
        mode=Mode("py", "fast_run").excluding("fusion", "inplace", "BlasOpt"),
        on_unused_input="ignore",
    )
    failures = []
    for trace in traces:
        arrays = function(*map(trace.evaluate, graph.inputs.values()))
        if invalid := [v for v, a in zip(inputs, arrays, strict=True) if not np.isfinite(a).all()]:
            failures.append((trace, invalid))
    if failures and len(failures) >= len(traces) / 2:
        yield _report_gradient(starts, total, *failures[0])


def _report_gradient(
    starts: ParameterSpace, total: Any, trace: Trace, inputs: list[Any]
) -> Finding:
    """Follow the invalid gradient from a parameter to the operation where it arises."""
    variables = [
        v for v in find_sources([total], inputs) if getattr(v, "dtype", "").startswith("f")
    ]
    gradients: Any = pytensor.grad(
        total, variables, disconnected_inputs="ignore", null_gradients="return"
    )
    is_invalid = {v: not trace.is_finite(g) for v, g in zip(variables, gradients, strict=True)}
    clients: dict[Any, list[Any]] = defaultdict(list)
    for node in toposort([total]):
        for variable in node.inputs:
            clients[variable] += node.outputs
    operand = inputs[0]
    while later := [v for v in clients[operand] if is_invalid.get(v)]:
        operand = later[0]
    result = max(clients[operand], key=lambda v: isinstance(get_core_op(v.owner), SINGULAR_OPS))

    names, label = [variable.name for variable in inputs], describe_expression(operand)
    is_bad = ~np.isfinite(trace.evaluate(gradients[variables.index(operand)]))
    rows, values = np.flatnonzero(is_bad), np.asarray(trace.evaluate(operand))
    text = (
        f"The log density is finite, but its gradient for {format_names(names)} is not, so NUTS "
        f"cannot start or move. It arises in `{describe_expression(result, depth=4)}`"
    )
    evidence, fix = None, ""
    if rows.size:
        text += f", where `{label}` is {describe_values(values[is_bad])}"
    if is_bad.size > 1 and rows.size:
        text += f" ({starts.graph.describe_rows('', rows)[1]})"
        evidence = Evidence.from_rows(values.ravel(), is_bad.ravel(), "not finite", label)
    text += (
        ". Keep that operand away from such values before the operation. A `switch` after it does "
        "not help, since both branches are differentiated."
    )
    if rows.size and np.all(values[is_bad] <= 0):
        fix = f"pm.math.maximum({label}, 1e-12)"
    return create_finding("invalid_gradient", names, text, evidence, rows, fix=fix)


def _find_zero_gradients(starts: ParameterSpace, gradients: Floats) -> Results:
    """Find elements that neither a prior nor the data constrain. nutpie rejects such a start."""
    zero_columns = np.flatnonzero(starts.is_continuous)[~gradients.any(axis=0)]
    if columns := [c for c in zero_columns if starts.names[c] in starts.graph.connected_names]:
        text = (
            f"The gradient for {format_names(map(starts.get_label, columns))} is exactly 0: the "
            "prior is flat, and no observation changes with it. Remove any level that the index "
            "never selects and any predictor that is always 0, or use a proper prior."
        )
        fix = starts.graph.format_variable(starts.names[columns[0]], "Normal", "0, …")
        yield create_finding("disconnected_parameter", starts.names[columns], text, fix=fix)


def _compare_with_differences(starts: ParameterSpace, point: Floats, gradient: Floats) -> Results:
    columns = np.flatnonzero(starts.is_continuous)[:20]
    steps = np.array([np.arange(point.size) == c for c in columns]) * DIFFERENCE_STEP * abs(point)
    below, above = starts.compute_log_density(np.array([point - steps, point + steps]))
    expected, actual = (above - below) / (2 * steps.sum(axis=1)), gradient[: columns.size]
    # The tolerance allows for the error of an ODE solver.
    is_wrong = abs(actual - expected) > 0.2 * abs(expected) + 1e-3 * abs(expected).max()
    if is_wrong.any():
        index = is_wrong.argmax()
        text = (
            f"The gradient for {starts.get_label(columns[index])} is {actual[index]:.4g}, but "
            f"finite differences give {expected[index]:.4g}. Correct the gradient of the model's "
            "custom `Op`: it must multiply its Jacobian by the gradient of its output."
        )
        fix = "pytensor.gradient.verify_grad(op, [values], rng=np.random.default_rng())"
        yield create_finding("invalid_gradient", starts.names[columns[is_wrong]], text, fix=fix)


def check_continuity(space: ParameterSpace, posterior: Posterior | None) -> Results:
    """Bisect between starts or draws that a step function separates, and measure the jump there."""
    graph = space.graph
    inputs = [graph.inputs[name] for name in graph.continuous_names]
    sources = find_sources(graph.log_density_terms.values(), inputs)
    steps = [
        variable
        for variable in sources
        if variable.owner
        and isinstance(op := get_core_op(variable.owner), STEP_OPS)
        and not (isinstance(op, ps.Cast) and variable.dtype.startswith("float"))
    ]
    if not steps:
        return
    # The starts lie close together, so the quartiles of the priors are tried too.
    points = np.vstack([space.draws[1:3], space.draws[1:3]])
    for name in sorted({name for step in steps for name in sources[step]}) if not posterior else ():
        if (draws := space.draw_prior(name)) is not None:
            points[2:, space.columns[name]] = np.quantile(draws, [0.25, 0.75], axis=0)
    if posterior:
        points = np.vstack([posterior.draws[posterior.select_draws(3)], points[:2]])
    points = points[np.isfinite(space.compute_log_density(points))]
    traces = [space.trace_point(point) for point in points]
    bisected_count = 0
    for step in steps:
        values = [trace.evaluate(step) for trace in traces]
        others = [i for i, value in enumerate(values) if not np.array_equal(value, values[0])]
        if not others or (bisected_count := bisected_count + 1) > MAX_BISECTED_NODES:
            continue
        is_moved = space.select_columns(sources[step])
        start, end = points[0], np.where(is_moved, points[others[0]], points[0])
        low, high = start, end
        for _ in range(BISECTION_COUNT):
            middle = (low + high) / 2
            is_same = np.array_equal(space.trace_point(middle).evaluate(step), values[0])
            low, high = (middle, high) if is_same else (low, middle)
        before, below, above = space.compute_log_density(np.array([2 * low - high, low, high]))
        if MIN_JUMP + 100 * abs(below - before) < abs(above - below) < np.inf:
            yield _report_jump(space, step, sorted(sources[step]), start, end, abs(above - below))
            return


def _report_jump(
    space: ParameterSpace, step: Any, names: list[str], start: Floats, end: Floats, jump: float
) -> Finding:
    text = (
        f"The log density jumps by {jump:.3g} as {format_names(names)} "
        f"{'vary' if names[1:] else 'varies'}, because of `{describe_expression(step)}`. The "
        "gradient does not show the jump, so NUTS takes tiny steps or stops moving. "
    )
    op, fix = get_core_op(step.owner), ""
    if isinstance(op, COMPARISON_OPS):
        parts = [describe_expression(v, is_operand=True) for v in step.owner.inputs]
        difference = " - ".join(parts[::-1] if isinstance(op, ps.LT | ps.LE) else parts)
        text += "Blend the two branches with a smooth weight, or sum over a discrete variable."
        fix = f"weight = pm.math.sigmoid(({difference.replace('…', 'x', 1)}) / width)"
    else:
        text += "Interpolate between the neighbouring values, or use a discrete variable."
    path = np.linspace(start, end, 20 if space.density.is_expensive else 200)
    column = int(np.argmax(abs(end - start)))
    series = {"": (path[:, column], space.compute_log_density(path))}
    evidence = Evidence("points", series, space.get_label(column), "log density")
    symptoms = ((*POSTERIOR_CODES, "prior_unchanged", "disconnected_parameter"), names)
    return create_finding(
        "discontinuous_density", names, text, evidence, fix=fix, symptoms=symptoms
    )

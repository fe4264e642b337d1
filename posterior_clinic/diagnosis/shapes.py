"""Find operations that fail, and shapes that clash or broadcast into all pairs of rows."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from pymc.initial_point import make_initial_point_expression
from pytensor.graph.traversal import ancestors
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.random.op import RandomVariable
from scipy import special

from posterior_clinic.diagnosis.findings import Finding, Results, create_finding, describe_error
from posterior_clinic.diagnosis.graph import ModelGraph, lower_xtensor
from posterior_clinic.diagnosis.posterior import Posterior
from posterior_clinic.diagnosis.trace import (
    INDEXING_OPS,
    OperationError,
    Trace,
    describe_expression,
    describe_values,
    find_sources,
    strip_views,
)

SHAPE_ERROR_PATTERN = re.compile(r"shape|broadcast|dimension|\bsize|length", re.IGNORECASE)
LABEL_DRAW_COUNT = 41
# The rise in log likelihood that shows that the rows need different labels.
MIN_LABEL_GAIN = 6
COLUMN_ADVICE = "A table with one column, such as `df[['y']]`, has shape (n, 1): flatten it."


def check_shapes(graph: ModelGraph, has_draws: bool) -> Results:
    """Evaluate the whole model at its initial point, and report the first failure."""
    model, name = graph.model, ""
    try:
        try:
            point = graph.initial_point
        except Exception:
            expressions = make_initial_point_expression(
                free_rvs=model.free_RVs,
                rvs_to_transforms=model.rvs_to_transforms,
                initval_strategies=model.rvs_to_initial_values,
            )
            for name, expression in zip(graph.free, expressions, strict=True):  # noqa: B007
                Trace({}).evaluate(lower_xtensor(expression))
            raise
        trace = Trace({graph.inputs[n]: np.asarray(point[n], graph.inputs[n].dtype) for n in point})
        for name in graph.observed:
            if finding := _compare_with_data(graph, trace, name):
                yield finding
                return
        name = ""
        model.logp()
        for name, term in graph.log_density_terms.items():
            if finding := _find_all_pairs(graph, trace, name, term):
                yield finding
                return
        # These are evaluated only when the draws are stored, after all the sampling.
        stored = [*model.data_vars, *model.free_RVs, *model.deterministics]
        for variable, value in zip(stored, graph.substitute_inputs(stored), strict=True):
            name = variable.name
            yield from _compare_with_dims(
                graph, name, np.shape(trace.evaluate(lower_xtensor(value)))
            )
        for name in graph.observed:
            yield from _compare_with_dims(graph, name, graph.get_data(name).shape)
    except Exception as error:
        finding = _report_error(error, name)
        # A model that was sampled can be evaluated, if only by a compiled backend.
        if has_draws and finding.code != "shape_mismatch":
            raise
        yield finding


def check_scalar_labels(posterior: Posterior) -> Results:
    """Find a single label that selects one component for rows that need different ones.

    A label that selects between whole models passes, since one of its values fits the rows best.
    """
    graph = posterior.graph
    for label, name in itertools.product(graph.free, graph.observed):
        family, (column, *others) = graph.get_family(label), posterior.columns[label]
        if others or family not in ("bernoulli", "categorical") or label not in graph.parents[name]:
            continue
        points = posterior.draws[posterior.select_draws(LABEL_DRAW_COUNT)]
        weights = posterior.trace_point(points[0]).evaluate(graph.get_parameters(label)[0])
        count = 2 if family == "bernoulli" else np.size(weights)
        points = np.repeat(points, count, axis=0)
        points[:, column] = np.arange(len(points)) % count
        function = graph.build_function([graph.log_density_terms[name]])
        terms = function(*posterior.split_points(points))[0]
        terms = terms.reshape(-1, count, terms[0].size)
        mixed = special.logsumexp(terms, axis=1, b=1 / count).sum(axis=1)
        if (gain := np.median(mixed - terms.sum(axis=2).max(axis=1))) > MIN_LABEL_GAIN:
            text = (
                f"{label} is a single value, so it selects one component for all values of "
                f"{name}. A mixture of the components raises the log likelihood by {gain:.0f}. "
                "Give each row its own label, or sum over the labels with `pm.Mixture`."
            )
            fix = graph.format_call(label, f"shape={terms.shape[2]}")
            yield create_finding(
                "shape_mismatch", [label, name], text, fix=fix, topic="discrete_variables"
            )


def _report_error(error: Exception, name: str = "") -> Finding:
    """Explain an exception from evaluating the variable `name`, or the model if that is empty."""
    names, cause = [name] * bool(name), error
    text = f"Evaluating {name or 'the model'} fails"
    operands = []
    if isinstance(error, OperationError):
        cause, node = error.cause, error.node
        text += f" in `{describe_expression(node.outputs[0], depth=2)}`"
        operands = list(zip(node.inputs, error.operands, strict=True))
    text += f", with {describe_error(cause)}. "
    if isinstance(cause, IndexError) and operands and isinstance(node.op, INDEXING_OPS):
        (array, values), *indices = operands
        index = max((np.asarray(value) for _, value in indices), key=np.size, default=np.array(0))
        label = describe_expression(array)
        text += (
            f"`{label}` has shape {np.shape(values)}, and its index holds "
            f"{describe_values(index)}. "
            "Indices count from 0, and the variable needs an element for each."
        )
        is_one_based = index.min() == 1 and index.max() in np.shape(values)
        fix = f"{label}[index - 1]" if is_one_based else "index, labels = pd.factorize(column)"
        return create_finding("shape_mismatch", names, text, fix=fix)
    if "more than 32 operands" in str(cause):
        text += "A Python loop made a long sum or product: use `pm.math.dot` or `.sum()` instead."
        return create_finding("unvectorized_variables", names, text)
    if not SHAPE_ERROR_PATTERN.search(str(cause)):
        if "Random variables detected" in str(cause):
            text += "A `.dist()` or `pt.random` value needs to be a named variable of the model."
        else:
            text += "`pm.sample` evaluates the same expression, so correct it or its inputs."
        return create_finding("invalid_log_density", names, text)
    arrays = [(variable, value) for variable, value in operands if np.size(value) > 1]
    if len(arrays) > 1:
        shapes = (f"`{describe_expression(v)}` has shape {np.shape(a)}" for v, a in arrays)
        text += f"There {', and '.join(shapes)}. "
    text += (
        "Give every array one entry for each observation: expand a group's values by indexing, as "
        "in `effect[group_index]`, and after `pm.set_data`, replace every array and its coords."
    )
    return create_finding("shape_mismatch", names, text)


def _compare_with_data(graph: ModelGraph, trace: Trace, name: str) -> Finding | None:
    """Find a parameter whose shape does not broadcast to that of the observed data."""
    op, shape = graph.observed[name].owner.op, graph.get_data(name).shape
    if graph.is_multivariate(name) and shape[1:] == (1,) and shape[0] > 1:
        last_axes = [np.shape(trace.evaluate(v))[-1:] for v in graph.get_parameters(name)]
        if shape[:1] in last_axes:
            text = (
                f"The data of {name} have shape {shape}, but its distribution is over vectors of "
                f"shape {shape[:1]}, so each row is taken for a whole vector. {COLUMN_ADVICE}"
            )
            return create_finding("shape_mismatch", [name], text, fix="data = data.ravel()")
    if not isinstance(op, RandomVariable) or op.ndim_supp:
        return None
    for parameter, core_ndim in zip(graph.get_parameters(name), op.ndims_params, strict=True):
        lengths = np.shape(trace.evaluate(parameter))[: parameter.ndim - core_ndim]
        if all(n in (1, expected) for n, expected in zip(lengths[::-1], shape[::-1], strict=False)):
            continue
        if finding := _find_all_pairs(graph, trace, name, parameter):
            return finding
        text = (
            f"The data of {name} have shape {shape}, but its parameter "
            f"`{describe_expression(parameter)}` has shape "
            f"{np.shape(trace.evaluate(strip_views(parameter)))}. "
        )
        if shape[-1] == 1:
            text, fix = text + COLUMN_ADVICE, graph.format_call(name, "observed=data.ravel()")
        elif sorted(n for n in lengths if n > 1) == sorted(shape) or shape[0] == lengths[-1]:
            text, fix = text + "Shapes align from the right, so transpose one, or add an axis.", ""
        else:
            text += "It needs a value for each observation: select them with an array of indices."
            fix = f"{describe_expression(parameter, is_operand=True)}[group_index]"
        return create_finding("shape_mismatch", [graph.get_public_name(name)], text, fix=fix)
    return None


def _find_all_pairs(graph: ModelGraph, trace: Trace, name: str, term: Any) -> Finding | None:
    """Find an (n, 1) and an (n,) operand, all of whose pairs count in a term with n data."""
    trace.evaluate(term)
    sources = find_sources([term], graph.inputs.values())
    data = [v for v in ancestors([term]) if not v.owner and v not in sources and hasattr(v, "ndim")]
    data_shapes = {np.shape(trace.evaluate(variable)) for variable in data}
    for node in _walk_elementwise(term):
        operands = {np.shape(trace.evaluate(variable)): variable for variable in node.inputs}
        n = max(max(shape, default=0) for shape in operands)
        if n < 3 or (n, n) in data_shapes or not {(n, 1), (1, n)} <= operands.keys():
            continue
        column, row = operands[n, 1], operands[1, n]
        is_pairwise = strip_views(column) is strip_views(row)
        if is_pairwise or not data_shapes & {(n,), (n, 1)}:
            continue
        label = describe_expression(column, is_operand=True).replace("…", "data", 1)
        text = (
            f"In {name}, `{label}` has shape ({n}, 1) and `{describe_expression(row)}` has shape "
            f"({n},). They broadcast to ({n}, {n}), so every row is paired with every other. "
        )
        fix = f"{label}.ravel()" if column in sources or "…" not in label else "data.ravel()"
        return create_finding("shape_mismatch", [name], text + COLUMN_ADVICE, fix=fix)
    return None


def _walk_elementwise(term: Any) -> Iterator[Any]:
    """The elementwise nodes whose every element counts in the sum of `term`."""
    pending, seen = [term], set()
    while pending:
        if (node := pending.pop().owner) is None or node in seen:
            continue
        seen.add(node)
        if isinstance(node.op, Elemwise):
            yield node
            pending += node.inputs
        elif isinstance(node.op, CheckAndRaise | Alloc | DimShuffle) or (
            isinstance(node.op, CAReduce) and not node.outputs[0].ndim
        ):
            pending.append(node.inputs[0])


def _compare_with_dims(graph: ModelGraph, name: str, shape: tuple[int, ...]) -> Results:
    model = graph.model
    for dim, length in zip(model.named_vars_to_dims.get(name, ()), shape, strict=False):
        if dim in model.dim_lengths:
            expected = int(Trace({}).evaluate(lower_xtensor(model.dim_lengths[dim])))
            if length != expected:
                text = (
                    f"{name} has shape {shape}, but its dimension {dim!r} has length {expected}, "
                    "so its values cannot be labelled. Correct its `dims` or the coords."
                )
                yield create_finding("shape_mismatch", [name], text)
                return

"""Recover a likelihood's predictors: the data in its graph, and its design matrix."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytensor.scalar as ps
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import Dot

from posterior_clinic.arrays import Floats, Indices, Mask
from posterior_clinic.diagnosis.evaluation import BatchFunction
from posterior_clinic.diagnosis.graph import ModelGraph
from posterior_clinic.diagnosis.space import ParameterSpace
from posterior_clinic.diagnosis.trace import (
    INDEXING_OPS,
    describe_expression,
    find_sources,
    get_core_op,
    strip_views,
)

#: The positions of the location and the scale among a distribution's parameters.
LOCATION_SCALE_INDICES = {"studentt": (1, 2)} | dict.fromkeys(
    ("normal", "lognormal", "laplace", "cauchy", "logistic", "gumbel"), (0, 1)
)
INVERSE_LINK_OPS = (ps.Sigmoid, ps.Exp, ps.Erf, ps.Erfc)
MAX_COVARIATE_COUNT = 60
MAX_DESIGN_COLUMNS = 300
MAX_DESIGN_ELEMENTS = 5_000_000
DIFFERENCE_STEP = 1e-4


class Covariate(NamedTuple):
    """A value for each observation. `code` is its name in a line of PyMC."""

    label: str
    code: str
    values: Floats
    is_grouping: bool = False
    is_omitted: bool = False


class Design(NamedTuple):
    """The derivatives of a likelihood's linear predictor, which for a GLM are its predictors."""

    name: str
    #: The linear predictor, which broadcasts to the data.
    predictor: BatchFunction
    #: Shape (observations, columns).
    matrix: Floats
    columns: Indices
    #: Whether each column is the same at any point, so that its parameter is a coefficient.
    is_linear: Mask


def find_covariates(
    space: ParameterSpace, name: str, table: pd.DataFrame | None
) -> list[Covariate]:
    """The distinct predictors and groupings of an observed variable, then the table's others."""
    data, is_observed = space.graph.get_data(name), space.graph.find_observed_mask(name)
    used = list(_read_graph(space, name, is_observed))
    columns = [] if table is None else list(_read_table(table, is_observed))
    outcome = Covariate("", "", data.ravel().astype(float))
    distinct: list[Covariate] = []
    for covariate in (used + columns)[:MAX_COVARIATE_COUNT]:
        if not np.ptp(covariate.values) > 0 or any(_is_same(covariate, c) for c in distinct):
            continue
        if covariate.is_omitted and _is_same(covariate, outcome, is_monotonic=True):
            continue
        if duplicate := next((column for column in columns if _is_same(covariate, column)), None):
            covariate = covariate._replace(label=duplicate.label, code=duplicate.code)
        distinct.append(covariate)
    return distinct


def _read_graph(space: ParameterSpace, name: str, is_observed: Mask) -> Iterator[Covariate]:
    """The data that an operation combines with a parameter, and the axes of a table of data."""
    graph, shape = space.graph, is_observed.shape
    parameters, trace = graph.get_parameters(name), space.trace_point(space.draws[0])
    sources = find_sources(parameters, graph.inputs.values())
    for node in toposort(parameters):
        op, is_index = get_core_op(node), isinstance(node.op, INDEXING_OPS)
        if node.outputs[0] not in sources or not (
            is_index or isinstance(node.op, Elemwise) or isinstance(op, Dot)
        ):
            continue
        parameter_label = describe_expression(next(v for v in node.inputs if v in sources), depth=2)
        parameter_label = parameter_label.removesuffix("[…]")
        for variable in (v for v in node.inputs if v not in sources and hasattr(v, "ndim")):
            values, own_name = np.asarray(trace.evaluate(variable)), strip_views(variable).name
            if values.size < 2 or not np.isfinite(values).all():
                continue
            if isinstance(op, Dot):
                matrix = values if values.shape[0] == shape[0] else values.T
                if matrix.ndim != 2 or matrix.shape[:1] != shape or matrix.shape[1] >= shape[0]:
                    continue
                dims = graph.model.named_vars_to_dims.get(own_name or parameter_label, [None])
                labels = graph.model.coords.get(dims[-1]) or ()
                for index, column in enumerate(matrix.T[:MAX_COVARIATE_COUNT]):
                    title = labels[index] if len(labels) == matrix.shape[1] else index
                    label = (
                        f"column {title} of {own_name or f'the predictors of {parameter_label}'}"
                    )
                    code = f"{own_name or 'X'}[:, {index}]"
                    yield Covariate(label, code, column[is_observed].astype(float))
            elif values.ndim == len(shape) and all(
                n in (1, m) for n, m in zip(values.shape, shape, strict=True)
            ):
                label = (
                    own_name or f"the {'index' if is_index else 'predictor'} of {parameter_label}"
                )
                rows = np.broadcast_to(values, shape)[is_observed].astype(float)
                yield Covariate(label, own_name or ("index" if is_index else "x"), rows, is_index)
    dims = graph.model.named_vars_to_dims.get(graph.get_public_name(name), [None] * len(shape))
    for axis, indices in enumerate(np.nonzero(is_observed) if len(shape) > 1 else ()):
        yield Covariate(
            dims[axis] or f"axis {axis} of the data", "index", indices.astype(float), True
        )


def _read_table(table: pd.DataFrame, is_observed: Mask) -> Iterator[Covariate]:
    if is_observed.shape[:1] != (len(table),):
        return
    rows = np.nonzero(is_observed)[0]
    for label, column in table.items():
        is_grouping = column.dtype.kind not in "iufmM"
        if is_grouping:
            values = pd.factorize(column.astype(str), use_na_sentinel=False)[0].astype(float)
        else:
            numbers = column if column.dtype.kind in "iuf" else column.rank()
            values = numbers.astype(float).replace([-np.inf, np.inf], np.nan)
            values = values.fillna(values.median()).to_numpy()
        yield Covariate(f"the column {label}", f"data[{label!r}]", values[rows], is_grouping, True)


def _is_same(first: Covariate, second: Covariate, is_monotonic: bool = False) -> bool:
    """Whether one covariate relabels, rescales, or if `is_monotonic` transforms, the other."""
    pair = np.array([first.values, second.values])
    if first.is_grouping or second.is_grouping:
        return np.array_equal(*(pd.factorize(values)[0] for values in pair)) and (
            np.unique(first.values).size <= first.values.size / 2
        )
    pair = pd.DataFrame(pair).rank(axis=1).to_numpy() if is_monotonic else pair
    return bool(abs(np.corrcoef(pair)[0, 1]) > 1 - 1e-9)


def build_design(space: ParameterSpace, name: str) -> Design | None:
    """None if the likelihood has no linear predictor, or that is too costly to differentiate."""
    graph, shape = space.graph, space.graph.get_data(name).shape
    if (predictor := _find_linear_predictor(space, name)) is None:
        return None
    limit = min(MAX_DESIGN_COLUMNS, MAX_DESIGN_ELEMENTS // max(1, np.prod(shape)))
    limit = 20 if graph.density.is_expensive else limit
    names = sorted(graph.find_inputs(predictor), key=lambda n: space.columns[n].size)
    is_within_limit = np.cumsum([space.columns[n].size for n in names]) <= limit
    selected = [n for n, is_kept in zip(names, is_within_limit, strict=True) if is_kept]
    columns = np.flatnonzero(space.select_columns(selected) & space.is_continuous)
    function = graph.build_function([predictor])
    matrices = []
    for point in space.draws[[-1, 1]]:
        steps = DIFFERENCE_STEP * np.where(point[columns] == 0, 1, abs(point[columns]))
        points = np.tile(point, (columns.size + 1, 1))
        points[np.arange(columns.size), columns] += steps
        values = evaluate_rows(space, function, points, shape)
        matrices.append((values[:-1] - values[-1]).T / steps)
    if not np.isfinite(matrices).all():
        return None
    sizes = abs(matrices[0]).max(axis=0)
    is_linear = abs(matrices[0] - matrices[1]).max(axis=0) < 1e-3 * sizes
    return Design(name, function, matrices[0], columns, is_linear)


def evaluate_rows(
    space: ParameterSpace, function: BatchFunction, points: Floats, shape: tuple[int, ...]
) -> Floats:
    """A function's output at each point, broadcast to `shape` and flattened."""
    (values,) = function(*space.split_points(points))
    return np.array([np.broadcast_to(value, shape).ravel() for value in values], dtype=float)


def _find_linear_predictor(space: ParameterSpace, name: str) -> Any:
    """The location of a location-scale family, or else the operand of an inverse link."""
    graph = space.graph
    parameters, shape = graph.get_parameters(name), graph.get_data(name).shape
    if indices := LOCATION_SCALE_INDICES.get(graph.get_family(name)):
        return parameters[indices[0]]
    trace = space.trace_point(space.draws[0])
    for variable in ancestors(parameters):
        is_link = variable.owner and isinstance(get_core_op(variable.owner), INVERSE_LINK_OPS)
        if is_link and np.shape(trace.evaluate(variable)) == shape:
            return variable.owner.inputs[0]
    return None


def find_predicted_names(graph: ModelGraph, names: list[str]) -> list[str]:
    """The observed variables whose predictions, and not only whose noise, depend on `names`."""
    found = []
    for name in graph.observed:
        parents = set(graph.parents[name])
        if indices := LOCATION_SCALE_INDICES.get(graph.get_family(name)):
            parents = set(graph.find_inputs(graph.get_parameters(name)[indices[0]]))
        if not (parents | graph.find_ancestors(parents)).isdisjoint(names):
            found.append(graph.get_public_name(name))
    return found


def label_predictor(
    space: ParameterSpace, design: Design, index: int, covariates: list[Covariate]
) -> Covariate:
    """The covariate that equals a column of the design matrix, or one named by its coefficient."""
    values = design.matrix[:, index]
    for covariate in covariates:
        if np.allclose(covariate.values[values != 0], values[values != 0], rtol=1e-4, atol=0):
            return covariate
    return Covariate(f"the predictor of {space.get_label(design.columns[index])}", "x", values)

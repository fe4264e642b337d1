"""Evaluate a graph one operation at a time, to find and describe the one that is at fault."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

OPERATORS = {
    ps.Add: "+",
    ps.Sub: "-",
    ps.Mul: "*",
    ps.TrueDiv: "/",
    ps.Pow: "**",
    ps.LT: "<",
    ps.LE: "<=",
    ps.GT: ">",
    ps.GE: ">=",
    Dot: "@",
}
COMPARISON_OPS = (ps.LT, ps.LE, ps.GT, ps.GE, ps.Sign)
INDEXING_OPS = (Subtensor, AdvancedSubtensor)


class OperationError(Exception):
    """`node` raised `cause`, on the values in `operands`."""

    def __init__(self, node: Any, operands: list[Any], cause: Exception) -> None:
        super().__init__(str(cause))
        self.node, self.operands, self.cause = node, operands, cause


class Trace:
    """The value of every variable that has been evaluated at one point."""

    def __init__(self, inputs: Mapping[Any, Any]) -> None:
        self._values = dict(inputs)

    def evaluate(self, variable: Any) -> Any:
        """Raise OperationError if an operation fails. An invalid parameter is no failure."""
        for node in toposort([variable], blockers=self._values):
            operands = [self._get_value(v) for v in node.inputs]
            if isinstance(node.op, CheckParameterValue):
                self._values[node.outputs[0]] = operands[0]
                continue
            # Making a thunk modifies its node, which may be the model's own.
            clone = node.clone()
            storage = {v: [value] for v, value in zip(node.inputs, operands, strict=True)}
            is_computed = {v: [True] for v in storage} | {v: [False] for v in clone.outputs}
            storage |= {v: [None] for v in clone.outputs}
            try:
                node.op.make_thunk(clone, storage, is_computed, [], impl="py")()
            except Exception as error:
                raise OperationError(node, operands, error) from error
            for original, output in zip(node.outputs, clone.outputs, strict=True):
                self._values[original] = storage[output][0]
        return self._get_value(variable)

    def is_finite(self, variable: Any) -> bool:
        is_float = getattr(variable, "dtype", "").startswith("float")
        return not is_float or bool(np.isfinite(self.evaluate(variable)).all())

    def _get_value(self, variable: Any) -> Any:
        if isinstance(variable, Constant):
            return variable.data
        if isinstance(variable, SharedVariable):
            return variable.get_value(borrow=True)
        return self._values[variable]


def get_core_op(node: Any) -> Any:
    """The op that an elementwise or batched node applies."""
    return getattr(node.op, "scalar_op", getattr(node.op, "core_op", node.op))


def find_sources(outputs: Iterable[Any], inputs: Iterable[Any]) -> dict[Any, frozenset[str]]:
    """The names of the `inputs` that each variable's values depend on, in topological order."""
    sources = {variable: frozenset([variable.name]) for variable in inputs}
    for node in toposort(outputs):
        names = frozenset().union(*(sources.get(variable, ()) for variable in node.inputs))
        if names and not isinstance(node.op, Shape | Shape_i):
            sources |= dict.fromkeys(node.outputs, names)
    return sources


def strip_views(variable: Any) -> Any:
    """The first variable with a name, or with other values, behind casts and added axes."""
    while not variable.name and (node := variable.owner):
        if not isinstance(get_core_op(node), DimShuffle | ps.Cast | ps.Identity):
            break
        variable = node.inputs[0]
    return variable


def describe_expression(variable: Any, depth: int = 3, is_operand: bool = False) -> str:
    """A variable as Python code in the model's names, with "…" for what has none."""
    variable = strip_views(variable)
    if variable.name and not variable.name.endswith("_logprob"):
        return variable.name
    if isinstance(variable, Constant) and np.size(variable.data) == 1:
        return f"{np.asarray(variable.data).item():.4g}"
    if not variable.owner or not depth:
        return "…"
    op = get_core_op(variable.owner)
    operator = OPERATORS.get(type(op))
    parts = [describe_expression(v, depth - 1, bool(operator)) for v in variable.owner.inputs]
    if operator:
        text = f" {operator} ".join(parts)
        return f"({text})" if is_operand else text
    if isinstance(op, INDEXING_OPS):
        return f"{parts[0]}[{', '.join(parts[1:]) or '…'}]"
    name = str(getattr(op, "name", None) or type(op).__name__).partition("{")[0].lower()
    return f"{name}({', '.join(parts)})"


def describe_values(values: Any) -> str:
    low, high = np.min(values).astype(float), np.max(values).astype(float)
    return f"{low:.4g}" if not low < high else f"{low:.4g} to {high:.4g}"

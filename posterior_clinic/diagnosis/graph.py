"""Which of a model's variables depend on which, and its log density on the variables' own scale."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.transforms import Ordered
from pymc.initial_point import make_initial_point_fn
from pymc.logprob.basic import conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph import Constant, clone_replace, rewrite_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.exceptions import NotScalarConstantError
from pytensor.tensor.math import Dot
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.xtensor.type import XTensorType, as_xtensor

from posterior_clinic.arrays import Indices
from posterior_clinic.diagnosis.evaluation import BatchFunction
from posterior_clinic.diagnosis.trace import Trace, find_sources, get_core_op
from posterior_clinic.ranges import format_ranges

# A vector with more elements may be a set of latent states, whose posterior need not contract.
MAX_PARAMETER_VECTOR_SIZE = 10


class ModelGraph:
    """The structure of a PyMC model. Variables are identified by name.

    Attributes
    ----------
    parents
        For each random variable and potential, the free variables that enter its log density.
    inputs
        A placeholder for each free variable's untransformed value.
    """

    def __init__(self, model: pm.Model) -> None:
        self.model = model
        self.free: dict[str, Any] = {rv.name: rv for rv in model.free_RVs}
        self.observed: dict[str, Any] = {rv.name: rv for rv in model.observed_RVs}
        self.potentials: dict[str, Any] = {term.name: term for term in model.potentials}
        self.inputs = {
            name: pt.TensorType(rv.type.dtype, rv.type.shape)(name)
            for name, rv in self.free.items()
        }
        self.continuous_names = [n for n, rv in self.free.items() if rv.dtype.startswith("float")]
        self._values = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        for name, rv in self.free.items():
            has_dims = isinstance(rv.type, XTensorType)
            value = self.inputs[name]
            self._values[rv] = as_xtensor(value, dims=rv.type.dims) if has_dims else value
        self.parents: dict[str, frozenset[str]] = {}
        self._multipliers: dict[str, set[str]] = {name: set() for name in self.free}
        # The same, including the products that only a Deterministic uses.
        self._all_multipliers: dict[str, set[str]] = {name: set() for name in self.free}
        self._parameters: dict[str, list[Any]] = {}
        self._trace_dependencies()

    def _trace_dependencies(self) -> None:
        empty: frozenset[str] = frozenset()
        sources = {rv: frozenset([name]) for name, rv in self.free.items()}
        sources |= dict.fromkeys(self.observed.values(), empty)
        outputs = [*self._values, *self.potentials.values()]
        density_nodes = set(toposort(outputs))
        for node in toposort([*outputs, *self.model.deterministics]):
            operands = [sources.get(variable, empty) for variable in node.inputs]
            names = empty if isinstance(node.op, Shape | Shape_i) else empty.union(*operands)
            if isinstance(get_core_op(node), ps.Mul | ps.TrueDiv | Dot):
                for operand in operands:
                    if len(operand) == 1:
                        self._all_multipliers[min(operand)] |= names - operand
                        if node in density_nodes:
                            self._multipliers[min(operand)] |= names - operand
            for output in node.outputs:
                if output in self._values:
                    self.parents[str(output.name)] = names
                else:
                    sources[output] = names
        self.parents |= {name: sources.get(term, empty) for name, term in self.potentials.items()}

    @cached_property
    def likelihood_names(self) -> list[str]:
        """The observed variables, and the potentials that may hold data."""
        potentials = [name for name, term in self.potentials.items() if not _is_constraint(term)]
        return [*self.observed, *filter(self.parents.get, potentials)]

    @cached_property
    def imputed_names(self) -> set[str]:
        """The free variables that stand for gaps in the data."""
        names = {f"{name.removesuffix('_observed')}_unobserved" for name in self.observed}
        return names & set(self.free)

    @cached_property
    def connected_names(self) -> set[str]:
        """The free variables that the likelihood depends on, and imputed observations."""
        return self.find_ancestors(self.likelihood_names) | self.imputed_names

    @cached_property
    def forecast_names(self) -> list[str]:
        """The unconnected variables that only turn fitted parameters into predictions.

        Such a variable has the same parents as a fitted one, or has several fitted parents, or is
        a standardised offset of a fitted scale. A parameter with a prior of its own is none.
        """
        informed = set(self.connected_names)
        forecasts: list[str] = []
        fitted_parents = {self.parents[name] for name in (*informed, *self.observed)}
        fitted_scales = {
            scale
            for name in informed
            if self.is_standard(name) and self.free[name].ndim
            for scale in self._multipliers[name]
        }
        for name in self.free:
            if parents := self.parents[name]:
                is_prediction = len(parents) > 1 or parents in fitted_parents
                is_forecast = parents <= informed and (is_prediction or parents <= set(forecasts))
            else:
                scales = self._all_multipliers[name]
                is_forecast = bool(scales) and scales <= fitted_scales and self.is_standard(name)
            if is_forecast and name not in informed:
                informed.add(name)
                forecasts.append(name)
        return forecasts

    def find_ancestors(self, names: Iterable[str]) -> set[str]:
        found: set[str] = set()
        while names := {parent for name in names for parent in self.parents[name]} - found:
            found |= names
        return found

    def find_scales(self, name: str, size: int) -> set[str] | None:
        """The hyperparameters of a latent variable, or None if `name` is an ordinary parameter.

        A latent variable has a prior that depends on other variables, or is a vector of
        standardised offsets, as in a non-centred model.
        """
        is_large = size > MAX_PARAMETER_VECTOR_SIZE
        if self.parents[name] or name.endswith("_unobserved"):
            return set(self.parents[name])
        signs = [
            size > 1 and self._multipliers[name],
            size > 1 and self.is_standard(name),
            is_large,
        ]
        if sum(map(bool, signs)) >= 2 or (is_large and self.is_multivariate(name)):
            return self._multipliers[name]
        return None

    def is_multivariate(self, name: str) -> bool:
        return bool(getattr(self.model[name].owner.op, "ndim_supp", 0))

    def is_ordered(self, name: str) -> bool:
        transform = self.model.rvs_to_transforms[self.free[name]]
        return any(
            isinstance(t, Ordered) for t in getattr(transform, "transform_list", [transform])
        )

    def get_family(self, name: str) -> str:
        """The name of a variable's distribution in PyTensor, such as "normal"."""
        op = self.model[name].owner.op
        return str(getattr(getattr(op, "core_op", op), "name", None) or type(op).__name__).lower()

    def get_class_name(self, name: str) -> str:
        """A variable's distribution as a line of PyMC names it, such as "pm.Normal"."""
        family = self.get_family(name).replace("_", "")
        # The ordered regressions are categorical variables, so observed ones have no one class.
        is_ambiguous = family == "categorical" and name in self.observed
        matches = [n for n in pm.distributions.__all__ if n.lower() == family and not is_ambiguous]
        return f"pm.{matches[0] if matches else '…'}"

    def get_parameters(self, name: str) -> list[Any]:
        """The parameters of a variable's distribution, or a potential, on the placeholders."""
        if name in self.potentials:
            return [self.log_density_terms[name]]
        if name not in self._parameters:
            node = self.get_distribution(name).owner
            is_basic = isinstance(node.op, RandomVariable)
            inputs = node.op.dist_params(node) if is_basic else node.inputs
            self._parameters[name] = [v for v in inputs if isinstance(v.type, pt.TensorType)]
        return self._parameters[name]

    def format_variable(
        self, name: str, distribution: str, arguments: str, suffix: str = ""
    ) -> str:
        """A line of PyMC that defines a free variable anew, with its present dims or shape."""
        if dims := self.model.named_vars_to_dims.get(name):
            arguments += f", dims={dims[0] if len(dims) == 1 else tuple(dims)!r}"
        elif shape := np.shape(self.initial_point[name]):
            arguments += f", shape={shape[0] if len(shape) == 1 else shape}"
        return f"pm.{distribution}({name + suffix!r}, {arguments})"

    def format_call(self, name: str, arguments: str) -> str:
        """A line of PyMC that adds or replaces some keyword arguments of a variable."""
        return f"{self.get_class_name(name)}({self.get_public_name(name)!r}, …, {arguments})"

    def is_standard(self, name: str) -> bool:
        """Whether every parameter of a variable's distribution is 0 or 1."""
        node = self.free[name].owner
        get_parameters = getattr(node.op, "dist_params", None)
        parameters = get_parameters(node) if get_parameters else node.inputs[-2:]
        return bool(parameters) and all(_get_constant(p) in (0, 1) for p in parameters)

    def is_constrained(self, name: str) -> bool:
        """Whether a free variable's elements are dependent by design, as in a simplex."""
        transform = self.model.rvs_to_transforms[self.free[name]]
        return self.is_multivariate(name) and transform is not None

    def substitute_inputs(self, outputs: Sequence[Any], keep: Any = None) -> list[Any]:
        """Replace each random variable but `keep` by its placeholder or its data."""
        values = {rv: value for rv, value in self._values.items() if rv is not keep}
        return replace_rvs_by_values(list(outputs), rvs_to_values=values)

    def find_inputs(self, variable: Any) -> list[str]:
        """The free variables that an expression in the placeholders depends on."""
        return sorted(find_sources([variable], self.inputs.values()).get(variable, ()))

    def build_function(self, outputs: Sequence[Any]) -> BatchFunction:
        """Expressions in the placeholders, as a function of the free variables."""
        return BatchFunction(list(self.inputs.values()), outputs)

    def get_distribution(self, name: str) -> Any:
        """A random variable as a plain tensor, whose parameters depend on the placeholders."""
        rv = self.model[name]
        (dist,) = self.substitute_inputs([rv], keep=rv)
        return lower_xtensor(dist)

    @cached_property
    def log_density_terms(self) -> dict[str, Any]:
        """The elementwise log density of each random variable and potential, with no Jacobian."""
        by_value = conditional_logp(self._values, warn_rvs=False) if self._values else {}
        terms = {rv.name: by_value[value] for rv, value in self._values.items()}
        potentials = self.substitute_inputs(list(self.potentials.values()))
        terms |= dict(zip(self.potentials, potentials, strict=True))
        return {name: lower_xtensor(term) for name, term in terms.items()}

    @cached_property
    def density(self) -> BatchFunction:
        """The total of each of `log_density_terms`."""
        return self.build_function([term.sum() for term in self.log_density_terms.values()])

    @cached_property
    def initial_point(self) -> dict[str, np.ndarray]:
        return make_initial_point_fn(model=self.model, return_transformed=False)(0)

    def get_data(self, name: str) -> np.ndarray:
        return np.asarray(Trace({}).evaluate(lower_xtensor(self._values[self.observed[name]])))

    def get_public_name(self, name: str) -> str:
        """The name that the user gave a variable, which PyMC splits if its data have gaps."""
        base = name.removesuffix("_observed")
        return base if f"{base}_unobserved" in self.free else name

    def find_observed_mask(self, name: str) -> np.ndarray:
        """Which elements of the user's data an observed variable holds, in the data's shape."""
        base, ones = self.get_public_name(name), np.ones(self.get_data(name).shape)
        if base == name:
            return ones > 0
        missing = f"{base}_unobserved"
        markers = {
            self.model[name]: pt.as_tensor(ones.astype(self.model[name].dtype)),
            self.model[missing]: pt.as_tensor(np.zeros_like(self.initial_point[missing])),
        }
        return clone_replace(self.model[base], markers).eval(mode="FAST_COMPILE") > 0

    def describe_rows(self, name: str, indices: Indices) -> tuple[Indices, str]:
        """The rows of the user's data for some elements of a variable, and a phrase for them."""
        base = self.get_public_name(name)
        if base != name:
            indices = np.flatnonzero(self.find_observed_mask(name))[indices]
        text = f"row{'s' * (len(indices) > 1)} {format_ranges(indices)}, counting from 0"
        dims = self.model.named_vars_to_dims.get(base, ())
        if len(dims) == 1 and (labels := self.model.coords.get(dims[0])):
            selected = [labels[i] for i in indices[:MAX_PARAMETER_VECTOR_SIZE]]
            if len(selected) == len(indices) and selected != list(indices):
                text += f" ({dims[0]} {', '.join(map(str, selected))})"
        return indices, text


def lower_xtensor(variable: Any) -> Any:
    """The same variable as a plain tensor, in a graph without the ops of `pymc.dims`."""
    if not any(isinstance(v.type, XTensorType) for v in ancestors([variable])):
        return variable
    tensor = pt.as_tensor(variable, allow_xtensor_conversion=True)
    return rewrite_graph(clone_replace(tensor), include=("lower_xtensor",))


def _is_constraint(potential: Any) -> bool:
    """Whether a potential only switches between two constants, such as 0 and -inf."""
    node = potential.owner
    while node and len(node.inputs) == 1:
        node = node.inputs[0].owner
    if not node or not isinstance(getattr(node.op, "scalar_op", None), ps.Switch):
        return False
    return all(_get_constant(branch) is not None for branch in node.inputs[1:])


def _get_constant(variable: Any) -> float | None:
    try:
        if isinstance(variable, Constant) and math.prod(np.shape(variable.data)) == 1:
            return np.asarray(variable.data).item()
        return float(pt.get_underlying_scalar_constant_value(variable))
    except NotScalarConstantError, TypeError:
        return None

"""A model's draws as one matrix, and the role of each column."""

import math
from collections.abc import Iterable

import numpy as np
import xarray as xr

from posterior_clinic.arrays import Floats, Indices, Mask
from posterior_clinic.diagnosis.findings import Evidence
from posterior_clinic.diagnosis.graph import ModelGraph
from posterior_clinic.diagnosis.space import ParameterSpace

# Chains are thinned to these limits.
MAX_DRAW_COUNT = 8000
MAX_ELEMENT_COUNT = 10_000_000


class Posterior(ParameterSpace):
    """The draws of a model's free variables.

    Attributes
    ----------
    chains
        Shape (chains, draws, columns).
    scales
        The hyperparameters of each latent variable.
    is_parameter
        Whether each column is continuous, connected to the data and not latent.
    """

    def __init__(self, graph: ModelGraph, idata: xr.DataTree, rng: np.random.Generator) -> None:
        self.idata, group = idata, idata["posterior"]
        arrays = {name: read_draws(graph, idata, name) for name in graph.free}
        sizes = {name: array[0, 0].size for name, array in arrays.items()}
        limit = max(100, min(MAX_DRAW_COUNT, MAX_ELEMENT_COUNT // sum(sizes.values())))
        step = math.ceil(group.sizes["chain"] * group.sizes["draw"] / limit)
        super().__init__(graph, {n: np.concatenate(a[:, ::step]) for n, a in arrays.items()}, rng)
        self.chains = self.draws.reshape(group.sizes["chain"], -1, self.names.size)

        diverging = self.get_statistic("diverging")
        if diverging is None:
            diverging = np.zeros((group.sizes["chain"], group.sizes["draw"]), dtype=bool)
        self.divergence_count, self.total_draw_count = int(diverging.sum()), diverging.size
        self.is_divergent: Mask = diverging[:, ::step].ravel().astype(bool)

        scales = {name: graph.find_scales(name, size) for name, size in sizes.items()}
        self.scales = {name: names for name, names in scales.items() if names is not None}
        self.is_varying = self.is_continuous & (np.ptp(self.draws, axis=0) > 0)
        parameters = graph.connected_names - set(self.scales)
        self.is_parameter = self.is_varying & self.select_columns(parameters)

    def get_statistic(self, *names: str) -> np.ndarray | None:
        """The first of these sampler statistics, shape (chains, draws): its maximum over steps."""
        for name in names:
            if "sample_stats" in self.idata.children and name in self.idata["sample_stats"]:
                values = self.idata["sample_stats"][name].transpose("chain", "draw", ...).to_numpy()
                return values.reshape(*values.shape[:2], -1).max(axis=-1)
        return None

    def select_draws(self, count: int) -> Indices:
        """The indices of at most `count` draws, evenly spaced through the chains."""
        return np.unique(np.linspace(0, len(self.draws) - 1, count).astype(int))

    def format_start(self, point: Floats, columns: Iterable[int]) -> str:
        """A call of `pm.sample` that starts the variables of `columns` at `point`."""
        values = (
            f"{name!r}: {'…' if self.shapes[name] else format(point[self.columns[name][0]], '.4g')}"
            for name in dict.fromkeys(self.names[list(columns)])
        )
        return f"pm.sample(initvals={{{', '.join(values)}}})"

    def build_trace_plot(self, column: int) -> Evidence:
        chains = enumerate(self.chains[..., column])
        series = {f"chain {index}": (np.arange(chain.size), chain) for index, chain in chains}
        return Evidence("lines", series, "draw", self.get_label(column))


def read_draws(graph: ModelGraph, idata: xr.DataTree, name: str) -> np.ndarray:
    """A variable's draws, with its dimensions in the model's order."""
    draws = idata["posterior"][name]
    dims = [dim for dim in draws.dims if dim not in ("chain", "draw")]
    expected = graph.model.named_vars_to_dims.get(name, ())
    # An unnamed dimension is called `name_dim_0`, `name_dim_1` and so on, by its axis.
    others = [dim for dim in dims if dim not in expected]
    is_numbered = all(str(dim).startswith(f"{name}_dim_") for dim in others)
    unnamed = iter(sorted(others, key=str) if is_numbered else others)
    expected = expected or [None] * len(dims)
    order = [dim if dim in dims else next(unnamed, None) for dim in expected]
    return draws.transpose("chain", "draw", *filter(None, order), ...).to_numpy()


def compute_regression_slopes(draws: Floats, coordinate: Floats) -> Floats:
    """How far each column moves, on average, when `coordinate` moves by one of its sds."""
    standardized = (coordinate - coordinate.mean()) / coordinate.std()
    return standardized @ (draws - draws.mean(axis=0)) / len(draws)


def estimate_gain(log_densities: Floats) -> float:
    """The largest mean rise from `log_densities[0]`, less a standard error. Draws are axis -1."""
    gains = log_densities - log_densities[0]
    standard_errors = gains.std(axis=-1) / np.sqrt(gains.shape[-1])
    return float(np.nan_to_num(gains.mean(axis=-1) - standard_errors, nan=0, posinf=0).max())

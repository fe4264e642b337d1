"""Checks of the graph alone: what the likelihood reaches, and how the graph was built."""

import re
from collections import defaultdict
from typing import Any

from pymc.data import MinibatchOp
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.traversal import toposort

from posterior_clinic.diagnosis.findings import (
    Evidence,
    Results,
    Skip,
    create_finding,
    format_names,
)
from posterior_clinic.diagnosis.graph import ModelGraph

MAX_PLOTTED_VARIABLES = 20
# This many variables whose names differ only in their digits came from a loop.
MIN_NUMBERED_COUNT = 16
# Compilation can fail beyond this many variables, since NumPy takes no more operands.
MAX_OPERAND_COUNT = 32
# The length of the longest chain of operations that a model needs without a Python loop.
MAX_GRAPH_DEPTH = 200


def check_connections(graph: ModelGraph) -> Results:
    """Find a missing likelihood, or the variables that it does not depend on."""
    informed = graph.connected_names | set(graph.forecast_names)
    disconnected = [name for name in graph.free if name not in informed]
    if graph.forecast_names:
        reason = (
            f"taken as forecasts from the fitted parameters: {format_names(graph.forecast_names)}"
            " (pass `observed=` if there are data)"
        )
        yield Skip(("disconnected_parameter",), reason)
    if graph.likelihood_names and not disconnected:
        return
    names = sorted(graph.free, key=informed.__contains__)[:MAX_PLOTTED_VARIABLES]
    reached = [graph.find_ancestors([term]) for term in graph.likelihood_names]
    counts = [sum(name in found for found in reached) for name in names]
    evidence = Evidence("bars", {"": (names, counts)}, "likelihood terms that depend on it", "")
    if not graph.likelihood_names:
        text = (
            f"None of the model's {len(graph.free)} random variables is observed, and no Potential "
            "holds data, so the posterior is the prior. Pass the data as `observed=` to the "
            "variable that describes them, or add such a variable."
        )
        # A variable with no random parents is a parameter, which must not be observed.
        used = frozenset().union(*graph.parents.values())
        fix = "pm.Normal('y', mu=…, sigma=…, observed=data)"
        if outcomes := [name for name in graph.free if graph.parents[name] and name not in used]:
            fix = graph.format_call(outcomes[-1], "observed=data")
        yield create_finding("no_likelihood", graph.free, text, evidence, fix=fix)
    else:
        text = (
            f"No observation depends on {format_names(disconnected)} ({len(disconnected)} of "
            f"{len(graph.free)} free variables), so the data cannot inform them directly. Look for "
            f"a term missing from {format_names(graph.likelihood_names)}, a reused Python name or "
            "a missing `observed=`. Python's `==` and `.eval()` also disconnect a variable: use "
            "`pm.math.eq`, and keep it symbolic."
        )
        yield create_finding("disconnected_parameter", disconnected, text, evidence)


def check_loops(graph: ModelGraph) -> Results:
    """Find the variables, or the chain of operations, that a Python loop made."""
    by_stem, by_family = defaultdict(list), defaultdict(list)
    for name in graph.parents:
        by_stem[re.sub(r"\d+", "", name)].append(name)
        by_family[graph.get_family(name), name in graph.free].append(name)
    groups = [names for names in by_stem.values() if len(names) >= MIN_NUMBERED_COUNT]
    groups = groups or [names for names in by_family.values() if len(names) > MAX_OPERAND_COUNT]
    if groups:
        names = max(groups, key=len)
        text = (
            f"The model has {len(names):,} separate variables like {names[-1]}, as a Python loop "
            "makes. Each is compiled separately, which is slow and can fail. "
        )
        stem = re.sub(r"[\W_]*\d+\W*", "", names[-1]) or "values"
        if names[-2] in graph.parents[names[-1]]:
            text += (
                "Each depends on the last, so use one time series: `pm.GaussianRandomWalk`, "
                "`pm.AR`, or a vector of innovations with `pytensor.scan`."
            )
            fix = f"pm.GaussianRandomWalk({stem!r}, sigma=…, init_dist=…, shape={len(names)})"
        else:
            text += "Use one vector variable, and select its elements with an array of indices."
            size = f"shape={len(names)}" if names[-1] in graph.free else "observed=all_rows"
            fix = f"{graph.get_class_name(names[-1])}({stem!r}, …, {size})"
        yield create_finding("unvectorized_variables", names, text, fix=fix)
        return
    depths: dict[Any, int] = {}
    for name in graph.likelihood_names:
        nodes = list(toposort([graph.model[name]]))
        for node in nodes:
            depths[node] = 1 + max((depths[v.owner] for v in node.inputs if v.owner), default=0)
        operand_count = max(sum(bool(v.owner) for v in node.inputs) for node in nodes)
        if depths[nodes[-1]] > MAX_GRAPH_DEPTH or operand_count > MAX_OPERAND_COUNT:
            text = (
                f"{name} is computed by {len(nodes):,} separate operations, as a Python loop over "
                "rows or steps makes. Compiling them is slow and can fail. Operate on whole "
                "arrays, and write a recurrence with `cumsum` or `pytensor.scan`."
            )
            yield create_finding("unvectorized_variables", [name], text)
            return


def check_minibatches(graph: ModelGraph) -> Results:
    """Find minibatches whose rows do not correspond, or that stand for the whole data set."""
    for name, rv in graph.observed.items():
        nodes = toposort([rv, graph.model.rvs_to_values[rv]])
        count = sum(isinstance(node.op, MinibatchOp) for node in nodes)
        if count > 1:
            text = (
                f"{name} uses {count} separate calls of `pm.Minibatch`. Each draws its own rows, "
                "so the predictors and the outcome do not correspond. Draw them in one call."
            )
            fix = "x_batch, y_batch = pm.Minibatch(x, y, batch_size=…)"
            yield create_finding("shape_mismatch", [name], text, fix=fix)
        elif count and not isinstance(rv.owner.op, MinibatchRandomVariable):
            text = (
                f"{name} observes a minibatch but has no `total_size`, so the posterior is as wide "
                "as if the batch were all the data. Pass the number of rows, and use `pm.fit`."
            )
            fix = graph.format_call(name, "total_size=len(data)")
            yield create_finding("likelihood_mismatch", [name], text, fix=fix)

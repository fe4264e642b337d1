"""Find a likelihood with no maximum: an exact fit, a separated outcome or a wrong sign."""

import numpy as np
from scipy import optimize

from posterior_clinic.arrays import Floats
from posterior_clinic.diagnosis.findings import (
    POSTERIOR_CODES,
    PRIOR_CODES,
    Evidence,
    Results,
    create_finding,
    format_names,
)
from posterior_clinic.diagnosis.posterior import Posterior
from posterior_clinic.diagnosis.predictors import (
    LOCATION_SCALE_INDICES,
    Covariate,
    Design,
    evaluate_rows,
    label_predictor,
)
from posterior_clinic.diagnosis.space import ParameterSpace

MAX_SCALE_COUNT = 200
# A scale is tested at this fraction of its value, and at the square of it.
SHRINKAGE = 1e-3
# A scale has collapsed if a chain's draws are this fraction of its initial value.
MAX_COLLAPSED_FRACTION = 1e-9
# A prior is wide if it allows a change of this many log odds for each sd of its predictor.
MIN_WIDE_PRIOR_SD = 6
MAX_SEPARATION_ROWS = 20_000
MIN_SATURATED_ROWS = 5
# A density is unbounded if it rises each time that a variable is multiplied by the next of these.
GROWTH_FACTORS = 10.0 ** np.array([2, 6, 12, 24])
SCALE_ADVICE = (
    "Remove those data, add noise if they were simulated without it, or give the scale a prior "
    "that excludes 0."
)


def check_exact_fit(space: ParameterSpace, design: Design) -> Results:
    """Find rows that share a scale and can be fitted exactly, so that the scale collapses."""
    graph, name = space.graph, design.name
    if not (indices := LOCATION_SCALE_INDICES.get(graph.get_family(name))):
        return
    scale, data = graph.get_parameters(name)[indices[1]], graph.get_data(name)
    is_scale = space.select_columns(graph.find_inputs(scale)) & space.is_continuous
    is_scale[design.columns] = False
    if not 0 < is_scale.sum() <= MAX_SCALE_COUNT:
        return
    y = (np.log(data) if graph.get_family(name) == "lognormal" else data).ravel()
    columns, start = np.flatnonzero(is_scale), space.draws[-1]
    points = np.tile(start, (columns.size + 1, 1))
    points[np.arange(columns.size), columns] *= 1.1
    function = graph.build_function([scale])
    scales = evaluate_rows(space, function, points, data.shape)
    for column, is_member in zip(columns, scales[:-1] != scales[-1], strict=True):
        matrix, point, errors = design.matrix[is_member], start.copy(), []
        if is_member.sum() <= np.linalg.matrix_rank(matrix):
            continue
        for _ in range(3):
            fit = evaluate_rows(space, design.predictor, point[None], data.shape)[0]
            errors.append((y - fit)[is_member])
            point[design.columns] += np.linalg.lstsq(matrix, np.nan_to_num(errors[-1]))[0]
        tolerance = 1e-11 * max(abs(y[is_member]).max(), abs(errors[0]).max())
        if not abs(errors[-1]).max() <= tolerance:
            continue
        # The parameter may be a scale, a precision or a logarithm.
        factors = SHRINKAGE ** np.array([1, 2])
        points = np.tile(point, (3, 2, 1))
        points[..., column] = [start[column] * factors, start[column] / factors, np.log(factors)]
        # The sampler works on the logarithm of a scale, which costs one factor of it.
        gains = np.diff(space.compute_log_density(points))[:, 0] + np.log(SHRINKAGE)
        if (np.nan_to_num(gains, nan=-1, posinf=-1) > -0.1).any():
            rows, phrase = graph.describe_rows(name, np.flatnonzero(is_member))
            where = "" if is_member.all() else f" in {phrase}"
            label, public_name = space.get_label(int(column)), graph.get_public_name(name)
            state = "the model fits them exactly" if np.ptp(y[is_member]) else "all are equal"
            text = (
                f"The {rows.size:,} values of {public_name} whose noise depends on {label} have no "
                f"variance{where}: {state}. The density grows without bound as that noise goes to "
                f"0. {SCALE_ADVICE}"
            )
            evidence = Evidence.from_rows(y, is_member, "no variance", public_name)
            variables = [space.names[column], public_name]
            fix = (
                graph.format_variable(variables[0], "InverseGamma", "3, …")
                if gains[0] > -0.1
                else ""
            )
            yield create_finding("unbounded_density", variables, text, evidence, rows, fix=fix)
            return


def check_collapse(posterior: Posterior) -> Results:
    """Find a scale that a chain drove to 0, as in a mixture's component on tied values."""
    graph = posterior.graph
    initial = np.concatenate([np.ravel(graph.initial_point[name]) for name in graph.free])
    medians = np.median(posterior.chains, axis=1)
    is_positive = posterior.is_continuous & (posterior.draws.min(axis=0) >= 0)
    is_collapsed = is_positive & (medians < MAX_COLLAPSED_FRACTION * initial)
    for chain, column in np.argwhere(is_collapsed)[:MAX_SCALE_COUNT]:
        points = np.tile(posterior.chains[chain, -1], (3, 1))
        points[:, column] /= SHRINKAGE ** np.arange(1, 4)
        changes = np.diff(posterior.compute_log_density(points, without=graph.free))
        # Each row that is fitted exactly adds the logarithm of the scale to the log likelihood.
        if (changes < 1.5 * np.log(SHRINKAGE)).all() and np.isclose(
            changes[0], changes[1], rtol=0.2
        ):
            name, label = posterior.names[column], posterior.get_label(column)
            text = (
                f"{label} collapses to {medians[chain, column]:.1g}, where the likelihood grows "
                f"without bound: about {changes[0] / np.log(SHRINKAGE):.0f} values are tied or "
                f"fitted exactly. {SCALE_ADVICE}"
            )
            fix = graph.format_variable(name, "InverseGamma", "3, …")
            yield create_finding("unbounded_density", [name], text, fix=fix)
            return


def check_potentials(starts: ParameterSpace) -> Results:
    """Find a variable along which a potential makes the log density grow without bound."""
    graph = starts.graph
    for name in sorted(graph.find_ancestors(graph.potentials) & set(graph.continuous_names)):
        points = starts.draws[-1] * GROWTH_FACTORS[:, None] ** starts.select_columns([name])
        if (np.diff(starts.compute_log_density(points)) > 0).all():
            potentials = [term for term in graph.potentials if name in graph.find_ancestors([term])]
            text = (
                f"The log density grows without bound as {name} moves away from 0. Check the sign "
                f"of {format_names(potentials)}: a Potential is added to the log density, so a "
                "loss or a negative log likelihood must be negated."
            )
            fix = f"pm.Potential({potentials[0]!r}, -loss)"
            yield create_finding("unbounded_density", [name, *potentials], text, fix=fix)
            return


def check_saturation(posterior: Posterior, design: Design) -> Results:
    """Find a normal variable with an element for each row, which competes with the free noise."""
    graph, name, shape = posterior.graph, design.name, posterior.graph.get_data(design.name).shape
    if graph.get_family(name) != "normal" or len(design.matrix) < MIN_SATURATED_ROWS:
        return
    location, scale = map(graph.find_inputs, graph.get_parameters(name))
    for effect in location if scale else ():
        columns, child_count = (
            posterior.columns[effect],
            sum(effect in p for p in graph.parents.values()),
        )
        if (
            graph.get_family(effect) != "normal"
            or columns.size != len(design.matrix)
            or child_count > 1
        ):
            continue
        points = posterior.draws[[0, 0]]
        points[1, columns[columns.size // 2]] += 1
        if (
            np.count_nonzero(
                np.diff(evaluate_rows(posterior, design.predictor, points, shape), axis=0)
            )
            == 1
        ):
            text = (
                f"{effect} has an element for each of the {columns.size:,} values of {name}, so "
                f"the data can hardly separate it from the noise, {format_names(scale)}. If it is "
                "a coefficient, make it a scalar. Otherwise remove it, and add its variance to "
                "that of the noise."
            )
            symptoms = ("funnel", "prior_unchanged"), [effect, *scale]
            yield create_finding("non_identifiable", [effect, *scale], text, symptoms=symptoms)


def check_separation(space: ParameterSpace, design: Design, covariates: list[Covariate]) -> Results:
    """Find a direction of widely spread coefficients in which no observation becomes less likely.

    This is the linear programme of Konis (2007), with an L1 objective to name few coefficients.
    """
    graph, name = space.graph, design.name
    family, data = graph.get_family(name), graph.get_data(name)
    if family not in ("bernoulli", "binomial", "poisson", "negative_binomial"):
        return
    maximum = 1 if family == "bernoulli" else np.inf
    if family == "binomial":
        maximum = space.trace_point(space.draws[0]).evaluate(graph.get_parameters(name)[0])
    signs = np.ravel((data == maximum).astype(int) - (data == 0))
    is_indicator = np.isclose(design.matrix, 0) | np.isclose(abs(design.matrix), 1)
    units = np.where(is_indicator.all(axis=0), 1, design.matrix.std(axis=0))
    priors = [
        space.estimate_prior(c) if ok else None
        for c, ok in zip(design.columns, design.is_linear, strict=True)
    ]
    sds = np.array([prior[1] if prior else 0 for prior in priors])
    indices = np.flatnonzero(sds * units > MIN_WIDE_PRIOR_SD)
    if not indices.size or not signs.any():
        return
    matrix = design.matrix[:, indices] / units[indices]
    rows = np.unique(np.column_stack([matrix.round(6), signs]), axis=0)
    if (
        len(rows) > MAX_SEPARATION_ROWS
        or (direction := _find_direction(rows[:, :-1], rows[:, -1])) is None
    ):
        return
    scores = matrix @ direction
    members = indices[abs(direction) > 1e-6 * abs(direction).max()]
    slopes = [i for i in members if np.ptp(design.matrix[:, i]) > 1e-6 * units[i]]
    if not slopes and np.isfinite(sds[members]).all():
        return
    slopes = slopes or list(members)
    labels = format_names(label_predictor(space, design, i, covariates).label for i in slopes)
    names, public_name = space.names[design.columns[slopes]], graph.get_public_name(name)
    is_separated = abs(scores) > 1e-5 * abs(scores).max()
    text = (
        f"{is_separated.sum():,} of the {data.size:,} values of {public_name} are predicted "
        f"perfectly by {labels}, and none is predicted wrongly. The likelihood keeps rising as "
        f"{format_names(space.get_label(design.columns[i]) for i in slopes)} grows, so "
        + (
            "the posterior is improper. "
            if np.isinf(sds[members]).all()
            else "only the prior bounds it. "
        )
        + "Give it a weakly informative prior, and check that no predictor comes from the outcome."
    )
    evidence = Evidence("points", {"": (scores, data.ravel())}, "separating direction", public_name)
    fix = graph.format_variable(names[0], "Normal", f"0, {2.5 / units[slopes[0]]:.2g}")
    symptoms = ((*POSTERIOR_CODES, *PRIOR_CODES), space.names[design.columns])
    yield create_finding("separation", names, text, evidence, fix=fix, symptoms=symptoms)


def _find_direction(matrix: Floats, signs: Floats) -> Floats | None:
    """Coefficients that give each row's score its sign or 0, and are not 0 on every row."""
    both = np.hstack([matrix, -matrix])
    margins = (signs[:, None] * both)[signs != 0]
    result = optimize.linprog(
        np.ones(both.shape[1]),
        A_ub=-np.vstack([margins, margins.sum(axis=0)]),
        b_ub=np.append(np.zeros(len(margins)), -len(margins)),
        A_eq=both[signs == 0],
        b_eq=np.zeros(np.sum(signs == 0)),
    )
    return np.subtract(*np.split(result.x, 2)) if result.success else None

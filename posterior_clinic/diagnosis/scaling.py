"""Find a predictor whose offset or scale makes a prior unreasonable, or makes sampling fail."""

from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.traversal import toposort

from posterior_clinic.diagnosis.findings import (
    MISFIT_CODES,
    PRIOR_CODES,
    Evidence,
    Finding,
    Results,
    create_finding,
    format_names,
)
from posterior_clinic.diagnosis.posterior import Posterior
from posterior_clinic.diagnosis.predictors import Covariate, Design, label_predictor
from posterior_clinic.diagnosis.sampler import SamplerStatus
from posterior_clinic.diagnosis.space import ParameterSpace
from posterior_clinic.diagnosis.trace import find_sources, get_core_op

CODE = "unscaled_predictor"
# A predictor's mean, in its sds, from which it can conflict with a prior.
MIN_OFFSET = 2
# A predictor's mean, in its sds, from which it can slow NUTS.
MIN_SLOW_OFFSET = 10
# Outside this range, a predictor's sd does not suit the usual priors and starting points.
USUAL_SD_RANGE = (0.02, 100)
# A prior decides a coefficient whose posterior keeps this fraction of its sd.
MIN_DOMINANT_SD = 0.7
# The distance from a prior's median, in its sds, at which the data contradict it.
MIN_CONFLICT = 3
# The correlation between a kernel's closest inputs below which it is white noise.
MIN_KERNEL_CORRELATION = 0.01
MIN_KERNEL_SIZE = 8


def check_predictors(
    posterior: Posterior, status: SamplerStatus, design: Design, covariates: list[Covariate]
) -> Results:
    """Report the first predictor whose offset or scale conflicts with a prior or slows NUTS."""
    is_used = abs(design.matrix) > 0
    values = np.ma.masked_array(design.matrix, ~is_used)
    means, sds = values.mean(axis=0).filled(0), values.std(axis=0).filled(0)
    is_constant = sds <= 1e-6 * abs(means)
    slopes = np.flatnonzero(design.is_linear & ~is_constant)
    offsets = slopes[abs(means[slopes]) > MIN_OFFSET * sds[slopes]]
    intercepts = np.flatnonzero(design.is_linear & is_constant)
    intercepts = intercepts[np.argsort(-is_used[:, intercepts].sum(axis=0), kind="stable")]
    draws = posterior.draws[:, design.columns]

    def report_predictors(
        indices: list[int], effect: str, intercept: int | None, is_prior: bool
    ) -> Finding:
        first, *others = (label_predictor(posterior, design, i, covariates) for i in indices)
        members = design.columns[indices + ([] if intercept is None else [intercept])]
        text = (
            f"The mean of {first.label} is {means[indices[0]]:.4g}, and its sd is "
            f"{sds[indices[0]]:.3g}. {effect}"
        )
        if others:
            text += f" Do the same for {format_names(other.label for other in others)}."
        series = {"draws": (posterior.draws[:, members[0]], posterior.draws[:, members[-1]])}
        evidence = Evidence("points", series, *map(posterior.get_label, members[[0, -1]]))
        if intercept is None:
            evidence = Evidence("histogram", {"predictor": (first.values,)}, first.label, "")
        x, names = first.code, list(posterior.names[members])
        codes = ("non_identifiable", *PRIOR_CODES, *MISFIT_CODES) if is_prior else ()
        # The noise absorbs what such a prior prevents the coefficients from fitting.
        related = [
            *posterior.graph.parents[design.name],
            posterior.graph.get_public_name(design.name),
        ]
        fix = f"{x} = ({x} - {x}.mean()) / {x}.std()"
        return create_finding(
            CODE, names, text, evidence, fix=fix, symptoms=((*codes, "not_converged"), related)
        )

    for intercept in intercepts if status.is_usable else ():
        # The slopes that act on all this intercept's rows.
        rows = is_used[:, intercept]
        members = [int(i) for i in offsets if is_used[rows, i].mean() > 0.9]
        if not members or not (prior := posterior.estimate_prior(design.columns[intercept])):
            continue
        shifts = draws[:, members] * design.matrix[rows][:, members].mean(axis=0) / means[intercept]
        own, centred = draws[:, intercept], draws[:, intercept] + shifts.sum(axis=1)
        is_dominant = own.std() > max(MIN_DOMINANT_SD * prior[1], 3 * centred.std())
        distances = abs(np.array([own.mean(), centred.mean()]) - prior[0]) / prior[1]
        if is_dominant or distances[0] > max(MIN_CONFLICT, 2 * distances[1]):
            label = posterior.get_label(design.columns[intercept])
            effect = (
                f"So {label} is an extrapolation to where it is 0, and the prior of {label} (sd "
                f"about {prior[1]:.3g}) constrains the slope. Standardise the predictor, and give "
                f"{label} a prior that allows its value at the mean, about {centred.mean():.3g}."
            )
            members = [members[i] for i in np.argsort(-shifts.std(axis=0))]
            yield report_predictors(members, effect, int(intercept), is_prior=True)
            return

    # A latent variable's elements often have small effects, and keep their prior.
    is_small = posterior.is_parameter[design.columns] & (sds < USUAL_SD_RANGE[0])
    for index in slopes[is_small[slopes]] if status.is_usable else ():
        median, sd = posterior.estimate_prior(design.columns[index]) or (0, np.inf)
        own = draws[:, index]
        if own.std() > MIN_DOMINANT_SD * sd or abs(own.mean() - median) > MIN_CONFLICT * sd:
            effect = (
                f"Its coefficient's prior (sd about {sd:.2g}) therefore allows it an effect of "
                f"only about {sd * sds[index]:.1g}. Standardise it, or widen that prior to suit "
                "its units."
            )
            yield report_predictors([int(index)], effect, None, is_prior=True)
            return

    if (status.has_failed or status.is_slow) and not status.has_poor_settings:
        is_far = (abs(means) > MIN_SLOW_OFFSET * sds) & bool(intercepts.size)
        if members := [int(i) for i in slopes if is_far[i] or sds[i] > USUAL_SD_RANGE[1]]:
            members.sort(key=lambda i: -abs(means[i]) / sds[i])
            effect = (
                "That makes the posterior a narrow ridge, or puts the sampler's start far from it: "
                f"{status.summary}. Standardise the predictor."
            )
            yield report_predictors(
                members, effect, intercepts[0] if intercepts.size else None, is_prior=False
            )


def check_kernels(starts: ParameterSpace, posterior: Posterior | None) -> Results:
    """Find a kernel whose length scale is far below the spacing of its inputs, or far above."""
    graph = starts.graph
    terms = list(graph.log_density_terms.values())
    matrices: list[Any] = [
        n.inputs[0] for n in toposort(terms) if type(get_core_op(n)).__name__ == "Cholesky"
    ]
    sources = find_sources(matrices, graph.inputs.values())
    points = [starts.draws[0], *([np.median(posterior.draws, axis=0)] if posterior else [])]
    traces = [starts.trace_point(point) for point in points]
    for matrix in filter(sources.get, matrices):
        if matrix.ndim != 2 or (size := len(traces[0].evaluate(matrix))) < MIN_KERNEL_SIZE:
            continue
        kernels = np.array(
            [trace.evaluate(matrix) / trace.evaluate(matrix)[0, 0] for trace in traces]
        )
        correlations = kernels[:, *np.triu_indices(size, 1)]
        is_white = abs(correlations).max() < MIN_KERNEL_CORRELATION
        if (
            not is_white
            and (np.ptp(correlations, axis=1) > MIN_KERNEL_CORRELATION * correlations.max()).any()
        ):
            continue
        # A length scale is the one parameter that meets the inputs inside an exponential.
        exponentials = [n.outputs[0] for n in toposort([matrix]) if get_core_op(n) == ps.exp]
        for node in toposort(exponentials):
            data = [v for v in node.inputs if v not in sources and hasattr(v, "ndim")]
            arrays = [
                traces[0].evaluate(v)
                for v in data
                if np.shape(traces[0].evaluate(v))[:1] == (size,)
            ]
            names = sorted(sources.get(node.outputs[0], ()))
            if len(names) != 1 or not arrays or (x := np.unique(arrays[0])).size < 3:
                continue
            text = (
                f"The kernel's inputs have a spacing of {np.median(np.diff(x)):.3g} and span "
                f"{np.ptp(x):.4g}, but the prior of {names[0]} puts it near "
                f"{np.mean(graph.initial_point[names[0]]):.3g}. So the process is "
                f"{'white noise, and predicts only its mean' if is_white else 'a constant'}. "
                f"Standardise the inputs, or give {names[0]} a prior between their spacing and "
                "span."
            )
            fix = "X = (X - X.mean(axis=0)) / X.std(axis=0)"
            symptoms = (
                ("non_identifiable", "not_converged", *PRIOR_CODES, *MISFIT_CODES),
                graph.parents,
            )
            yield create_finding(CODE, names, text, fix=fix, symptoms=symptoms)
            return

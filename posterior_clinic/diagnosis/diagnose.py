"""Run every check that applies, and put causes before their symptoms."""

import logging
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import xarray as xr

from posterior_clinic.diagnosis import (
    bounds,
    degeneracy,
    density,
    gradients,
    likelihoods,
    misfit,
    modes,
    priors,
    ridges,
    sampler,
    scaling,
    shapes,
    structure,
)
from posterior_clinic.diagnosis.evaluation import set_deadline
from posterior_clinic.diagnosis.findings import (
    DRAW_CODES,
    MISFIT_CODES,
    POSTERIOR_CODES,
    PRIOR_CODES,
    Finding,
    Results,
    Skip,
    describe_error,
    format_names,
)
from posterior_clinic.diagnosis.graph import ModelGraph
from posterior_clinic.diagnosis.lessons import CODE_SECTIONS
from posterior_clinic.diagnosis.posterior import Posterior, read_draws
from posterior_clinic.diagnosis.predictors import build_design, find_covariates
from posterior_clinic.diagnosis.report import Report
from posterior_clinic.diagnosis.space import ParameterSpace, draw_starts
from posterior_clinic.progress import show_progress

logger = logging.getLogger(__name__)

CODES = tuple(CODE_SECTIONS)
DEGENERACY_CODES = ("unbounded_density", "separation")
DENSITY_CODES = (
    "invalid_log_density",
    "invalid_gradient",
    "discontinuous_density",
    *DEGENERACY_CODES,
)
# Any of these explains a failure of the sampler.
GEOMETRY_CODES = {*DENSITY_CODES, "non_identifiable", "multimodal", "funnel", "prior_bound"}
MIN_DRAW_COUNT = 8
MIN_TIME_LIMIT_SECONDS = 5
# The fraction of the time limit that is reserved for the step in progress at the deadline.
TIME_MARGIN = 0.1


class _Runner:
    """Collects the results of checks, and records a check that raises an exception as skipped."""

    def __init__(self, progress: Any) -> None:
        self.results: list[Finding | Skip] = []
        self.sampler_summary = ""
        self._progress = progress

    def run_check(
        self, codes: tuple[str, ...], check: Callable[..., Results], *arguments: Any
    ) -> None:
        logger.debug("Checking for %s", format_names(codes))
        try:
            self.results.extend(check(*arguments))
        except Exception as error:
            self.skip_checks(codes, describe_error(error))
        self._progress.update()

    def skip_checks(self, codes: Iterable[str], reason: str) -> None:
        self.results.append(Skip(tuple(codes), reason))

    def has_finding(self, *codes: str) -> bool:
        return any(isinstance(result, Finding) and result.code in codes for result in self.results)


def diagnose_model(
    model: pm.Model,
    idata: xr.DataTree | None = None,
    *,
    data: pd.DataFrame | None = None,
    seed: int | None = None,
) -> Report:
    """Look for the causes of a wrong posterior in any PyMC model.

    Neither argument is changed, and the posterior is not sampled again.

    Parameters
    ----------
    model
        The model, holding the data that it was fitted to.
    idata
        The result of `pm.sample`. Without it, the model is checked for what stops a sampler.
    data
        A table with a row for each observation. The residuals are tested against its columns.
    seed
        Makes the report reproducible.

    Returns
    -------
    Report
        Its `findings` list causes before their symptoms, and are empty for a sound model. Its
        `skipped` gives the reason for each check that could not run.

    Raises
    ------
    TypeError
        If `model` is not a PyMC model, `idata` not a DataTree, or `data` not a DataFrame.
    ValueError
        If `idata` holds the draws of another model, or `data` has the wrong number of rows.
    """
    if not isinstance(model, pm.model.core.BaseModel):
        raise TypeError(f"model must be a pymc.Model, got {type(model).__name__}")
    if not isinstance(idata, xr.DataTree | None):
        raise TypeError(f"idata must be the DataTree from pm.sample, got {type(idata).__name__}")
    if not isinstance(data, pd.DataFrame | None):
        raise TypeError(f"data must be a pandas.DataFrame, got {type(data).__name__}")
    rng, graph = np.random.default_rng(seed), ModelGraph(model)
    skip_reason = _describe_missing_draws(graph, idata)
    if data is not None and not skip_reason:
        counts = [n for name in graph.observed for n in graph.find_observed_mask(name).shape[:1]]
        if counts and len(data) not in counts:
            raise ValueError(
                f"data must have one row for each observation, {counts[0]}, got {len(data)}"
            )

    # The checks evaluate the density where it overflows. No C compiler is worth its start-up time.
    with (
        np.errstate(all="ignore"),
        pytensor.config.change_flags(cxx=""),
        show_progress(desc="Diagnosing", unit=" checks") as progress,
    ):
        runner = _Runner(progress)
        if skip_reason:
            runner.skip_checks(DRAW_CODES, skip_reason)
        _run_checks(runner, graph, None if skip_reason else idata, data, rng)
    return _build_report(runner.results, runner.sampler_summary)


def _run_checks(
    runner: _Runner,
    graph: ModelGraph,
    idata: xr.DataTree | None,
    table: pd.DataFrame | None,
    rng: np.random.Generator,
) -> None:
    """Run the checks in order, and stop at a fault that would make the later ones meaningless."""
    start_time = time.thread_time()
    later_codes = (*DENSITY_CODES, *(DRAW_CODES if idata is not None else ()))
    runner.run_check(
        ("no_likelihood", "disconnected_parameter"), structure.check_connections, graph
    )
    runner.run_check(("unvectorized_variables",), structure.check_loops, graph)
    runner.run_check(("shape_mismatch",), structure.check_minibatches, graph)
    # A loop can take minutes to evaluate.
    if idata is None and runner.has_finding("unvectorized_variables"):
        return runner.skip_checks(("shape_mismatch", *later_codes), "the loop comes first")
    runner.run_check(("shape_mismatch",), shapes.check_shapes, graph, idata is not None)
    if runner.has_finding("shape_mismatch", "invalid_log_density") or (
        idata is None and runner.has_finding("unvectorized_variables")
    ):
        return runner.skip_checks(later_codes, "the model cannot be evaluated as intended")
    if not graph.free:
        return None
    runner.run_check(("likelihood_mismatch",), likelihoods.check_outcome_types, graph)

    posterior = status = None
    try:
        starts = draw_starts(graph, rng)
        if idata is not None:
            posterior = Posterior(graph, idata, rng)
            status = sampler.assess_sampler(posterior)
            runner.sampler_summary = status.summary
    except Exception as error:
        return runner.skip_checks(later_codes, describe_error(error))
    has_sampled_well = status is not None and not (status.has_failed or status.is_slow)
    runner.run_check(("invalid_log_density",), density.check_starts, starts, has_sampled_well)
    if status is None or (status.settings.is_nuts and not has_sampled_well):
        if runner.has_finding("invalid_log_density"):
            runner.skip_checks(DENSITY_CODES[1:3], "the log density is not finite")
        else:
            runner.run_check(("invalid_gradient",), gradients.check_gradient, starts)
            runner.run_check(
                ("discontinuous_density",), gradients.check_continuity, starts, posterior
            )
    if not has_sampled_well and not runner.has_finding("invalid_log_density"):
        runner.run_check(("unbounded_density",), degeneracy.check_potentials, starts)
        runner.run_check(("outliers",), misfit.check_extreme_values, posterior or starts)
    runner.run_check(("unscaled_predictor",), scaling.check_kernels, starts, posterior)
    if idata is None and runner.has_finding("invalid_log_density"):
        return runner.skip_checks(DEGENERACY_CODES, "the log density is not finite")

    seconds = np.inf if idata is None else idata["posterior"].attrs.get("sampling_time", 0)
    seconds = (1 - TIME_MARGIN) * max(MIN_TIME_LIMIT_SECONDS, seconds)
    # The checks above count towards the limit, but always finish: they say why sampling fails.
    with set_deadline(start_time + seconds):
        for name in graph.observed:
            arguments = posterior or starts, status, name, table
            runner.run_check((*DEGENERACY_CODES, "unscaled_predictor"), _check_design, *arguments)
        if posterior and status:
            _check_posterior(runner, posterior, status, table)
    return None


def _check_design(
    space: ParameterSpace,
    status: sampler.SamplerStatus | None,
    name: str,
    table: pd.DataFrame | None,
) -> Results:
    """Run the checks that need an observed variable's design matrix."""
    if np.isfinite(space.graph.get_data(name)).all() and (design := build_design(space, name)):
        covariates = find_covariates(space, name, table)
        yield from degeneracy.check_exact_fit(space, design)
        yield from degeneracy.check_separation(space, design, covariates)
        if status and isinstance(space, Posterior):
            yield from scaling.check_predictors(space, status, design, covariates)
            if status.has_failed:
                yield from degeneracy.check_saturation(space, design)


def _check_posterior(
    runner: _Runner,
    posterior: Posterior,
    status: sampler.SamplerStatus,
    table: pd.DataFrame | None,
) -> None:
    """Run the checks that need draws, with the slowest last, in case time runs out."""
    if not runner.has_finding("unbounded_density"):
        runner.run_check(("unbounded_density",), degeneracy.check_collapse, posterior)
    if runner.has_finding("unbounded_density"):
        return runner.skip_checks(DRAW_CODES, "the draws of an unbounded density mean nothing")
    runner.run_check(("shape_mismatch",), shapes.check_scalar_labels, posterior)
    if runner.has_finding("shape_mismatch"):
        return runner.skip_checks(DRAW_CODES, "the shapes come first")
    if not runner.has_finding("invalid_log_density"):
        runner.run_check(("invalid_log_density",), density.check_density_near_draws, posterior)
    runner.run_check(("not_converged",), sampler.check_sampler, posterior, status)
    runner.run_check(("non_identifiable",), ridges.check_ridges, posterior, status)
    runner.run_check(("funnel",), sampler.check_funnels, posterior, status)
    runner.run_check(("prior_bound",), bounds.check_bounds, posterior)
    if not posterior.graph.likelihood_names:
        runner.skip_checks((*PRIOR_CODES, *MISFIT_CODES), "nothing is observed")
    elif not status.is_usable:
        reason = f"the chains disagree (R-hat above {sampler.MAX_USABLE_R_HAT})"
        runner.skip_checks((*PRIOR_CODES, *MISFIT_CODES), reason)
    else:
        runner.run_check(PRIOR_CODES, priors.check_priors, posterior)
        runner.run_check(MISFIT_CODES, misfit.check_misfit, posterior, table)
    return runner.run_check(("multimodal",), modes.check_modes, posterior, status)


def _describe_missing_draws(graph: ModelGraph, idata: xr.DataTree | None) -> str:
    """Why the checks that need draws cannot run, or "" if they can."""
    if idata is None:
        return "no idata was given"
    if "posterior" not in idata.children:
        return "idata has no posterior group"
    if not graph.free:
        return "the model has no free variables"
    group = idata["posterior"]
    missing = [name for name in graph.free if name not in group]
    if len(missing) == len(graph.free):
        raise ValueError(f"idata has no draws of the model's variables, {format_names(missing)}")
    if missing:
        return f"idata has no draws of {format_names(missing)}"
    for name, rv in graph.free.items():
        if not {"chain", "draw"} <= set(group[name].dims):
            return f"the draws of {name} lack the dimensions chain and draw"
        shape = read_draws(graph, idata, name).shape[2:]
        lengths = zip(rv.type.shape, shape, strict=False)
        if len(shape) != rv.ndim or any(expected not in (None, n) for expected, n in lengths):
            raise ValueError(f"{name} has shape {shape} in idata, but {rv.type.shape} in model")
    if group.sizes["draw"] < MIN_DRAW_COUNT:
        return f"idata has under {MIN_DRAW_COUNT} draws in each chain"
    return ""


def _build_report(results: list[Finding | Skip], sampler_summary: str) -> Report:
    findings = [result for result in results if isinstance(result, Finding)]
    reasons = {
        code: [r.reason for r in results if isinstance(r, Skip) and code in r.codes]
        for code in CODES
    }
    # The residual checks have ordered their own findings, and the sort is stable.
    ranks = {code: CODES.index(MISFIT_CODES[0] if code in MISFIT_CODES else code) for code in CODES}
    kept = [f for f in findings if not any(_is_explained_by(f, cause) for cause in findings)]
    return Report(
        sorted(kept, key=lambda finding: ranks[finding.code]),
        {code: "; ".join(texts) for code, texts in reasons.items() if texts},
        sampler_summary,
    )


def _is_explained_by(finding: Finding, cause: Finding) -> bool:
    """Whether `finding` only restates `cause`."""
    if cause is not finding and any((finding.code, n) in cause.symptoms for n in finding.variables):
        return True
    is_covered = set(finding.variables) <= set(cause.variables)
    match finding.code, cause.code:
        case "not_converged", code if code in GEOMETRY_CODES:
            return True
        case code, "no_likelihood":
            return code in POSTERIOR_CODES
        case "not_converged", "disconnected_parameter":
            return is_covered
        case "multimodal" | "funnel" | "prior_unchanged", "non_identifiable":
            return is_covered
        case ("prior_data_conflict", "prior_bound") | ("prior_unchanged", "prior_data_conflict"):
            return is_covered
    return False

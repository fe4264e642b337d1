"""Search, check, sample, widen."""

import numpy as np
import xarray as xr

from posterior_clinic.checks.convergence import ConvergenceError, assess_convergence
from posterior_clinic.checks.model_checks import Check, raise_on_failure
from posterior_clinic.fitting.fit import Fit
from posterior_clinic.fitting.problem import Estimate, Problem
from posterior_clinic.sampling.chains import Chains, sample_independently
from posterior_clinic.sampling.retries import CHAIN_COUNT, Attempt, sample_until_converged

#: For each chain. With fewer, even independent draws can fail the convergence check by chance.
DEFAULT_DRAW_COUNT = 1000
# Chains that accept this fraction of their proposals are independent draws, and need no check.
MIN_UNCHECKED_ACCEPTANCE = 0.95


def fit_problem[F: Fit](
    problem: Problem[F],
    rng: np.random.Generator,
    *,
    draws: int = DEFAULT_DRAW_COUNT,
    accept_misfit: bool = False,
) -> F:
    """Fit a problem. The checks run before sampling, so a refusal is quick.

    Parameters
    ----------
    problem
        The model and its data.
    rng
        For the search and the sampler.
    draws
        For each chain. A posterior that is hard to explore gets more.
    accept_misfit
        Whether to answer even if a model check fails.

    Raises
    ------
    ModelCheckError
        If a check fails, unless `accept_misfit`.
    ConvergenceError
        If the chains do not converge.
    """
    estimate = problem.find_estimate(rng)
    checks = check_estimate(estimate, rng, accept_misfit=accept_misfit)
    return sample_estimate(estimate, checks, rng, draws=draws)


def check_estimate(
    estimate: Estimate, rng: np.random.Generator, *, accept_misfit: bool = False
) -> list[Check]:
    """The second stage of `fit_problem`: return the checks, or raise `ModelCheckError`.

    Parameters
    ----------
    estimate
        From `Problem.find_estimate`.
    rng, accept_misfit
        As for `fit_problem`.
    """
    checks = estimate.run_checks(rng)
    if not (accept_misfit or all(check.passed for check in checks)):
        raise_on_failure(checks, _build_refused_fit(estimate, checks, rng))
    return checks


def sample_estimate[F: Fit](
    estimate: Estimate[F],
    checks: list[Check],
    rng: np.random.Generator,
    *,
    draws: int = DEFAULT_DRAW_COUNT,
) -> F:
    """The last two stages of `fit_problem`: sample until the chains converge, and widen.

    Parameters
    ----------
    estimate
        From `Problem.find_estimate`.
    checks
        From `check_estimate`.
    rng, draws
        As for `fit_problem`.
    """
    try:
        chains, unwidened = _sample_converged(estimate, draws, rng)
        while refined := estimate.verify_points(chains.points, rng):
            estimate = refined
            chains, unwidened = _sample_converged(estimate, draws, rng)
    except ConvergenceError as error:
        error.fit = _build_refused_fit(estimate, checks, rng)
        raise
    points = estimate.widen_points(chains.points)
    idata = unwidened.copy()
    if points is not chains.points:
        idata["posterior"] = estimate.build_posterior(points)
    return estimate.build_fit(chains.points, idata=idata, unwidened_idata=unwidened, checks=checks)


def _sample_converged(
    estimate: Estimate, draws: int, rng: np.random.Generator
) -> tuple[Chains, xr.DataTree]:
    proposal = estimate.make_proposal(rng)
    for count in draws, max(3 * draws, DEFAULT_DRAW_COUNT):
        if chains := proposal and sample_independently(proposal, (CHAIN_COUNT, count), rng):
            idata = _build_idata(estimate, chains)
            is_independent = chains.stats["accepted"].data.mean() > MIN_UNCHECKED_ACCEPTANCE
            is_unchecked = is_independent and count >= DEFAULT_DRAW_COUNT
            if is_unchecked or not assess_convergence(idata).problems:
                return chains, idata
        if proposal and count == draws:
            proposal = estimate.improve_proposal(rng) or (chains and proposal)

    attempts: list[Chains] = []

    def run_nuts(attempt: Attempt) -> xr.DataTree:
        attempts.append(estimate.run_nuts(attempt, rng))
        return _build_idata(estimate, attempts[-1])

    idata = sample_until_converged(run_nuts, draws=draws, advice=estimate.advice)
    return attempts[-1], idata


def _build_idata(estimate: Estimate, chains: Chains) -> xr.DataTree:
    posterior = estimate.build_posterior(chains.points)
    return xr.DataTree.from_dict({"posterior": posterior, "sample_stats": chains.stats})


def _build_refused_fit[F: Fit](
    estimate: Estimate[F], checks: list[Check], rng: np.random.Generator
) -> F:
    points = estimate.draw_approximately(DEFAULT_DRAW_COUNT, rng)
    points = points.reshape(CHAIN_COUNT, -1, points.shape[-1])
    idata = xr.DataTree.from_dict({"posterior": estimate.build_posterior(points)})
    return estimate.build_fit(
        points, idata=idata, unwidened_idata=idata, checks=checks, is_refused=True
    )

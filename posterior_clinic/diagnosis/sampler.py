"""Whether the sampler failed, and whether a funnel is the reason."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from pymc.distributions.timeseries import RandomWalkRV
from scipy import stats

from posterior_clinic.checks.convergence import (
    MIN_ESS,
    Convergence,
    assess_convergence,
    format_number,
)
from posterior_clinic.diagnosis.findings import (
    Advice,
    Evidence,
    Results,
    create_finding,
    format_names,
)
from posterior_clinic.diagnosis.posterior import Posterior
from posterior_clinic.diagnosis.settings import Settings, read_settings
from posterior_clinic.diagnosis.trace import describe_expression

# These are looser than `check_convergence`, which a sound model often misses by a small margin.
MAX_DIVERGENT_FRACTION = 0.01
MAX_R_HAT = 1.05
MIN_ESS_PER_CHAIN = 40
# Above this, the draws describe no one distribution.
MAX_USABLE_R_HAT = 1.2
# Sampling is slow if this fraction of the trajectories reach the maximum tree depth.
MAX_SATURATED_FRACTION = 0.1
# R-hat and ESS are computed for this many evenly spaced elements of a larger variable.
MAX_CHECKED_ELEMENTS = 100
# The rank correlation between a scale and the prior log density of the variables under it.
MIN_FUNNEL_CORRELATION = 0.7


@dataclass(frozen=True)
class SamplerStatus:
    """The diagnostics of each variable, and those that plainly failed, worst first."""

    variables: dict[str, Convergence]
    failed_names: list[str]
    has_failed: bool
    is_usable: bool
    summary: str
    settings: Settings

    @property
    def is_slow(self) -> bool:
        return self.settings.saturated_fraction > MAX_SATURATED_FRACTION

    @property
    def has_poor_settings(self) -> bool:
        return bool(self.settings.list_corrections())


def assess_sampler(posterior: Posterior) -> SamplerStatus:
    variables = {}
    for name, columns in posterior.columns.items():
        if posterior.is_continuous[columns].any() or columns.size == 1:
            draws = posterior.idata["posterior"][name].transpose("chain", "draw", ...).to_numpy()
            draws = draws.reshape(*draws.shape[:2], -1)
            draws = draws[..., :: 1 + (columns.size - 1) // MAX_CHECKED_ELEMENTS].astype(float)
            if len(draws) == 1:
                draws = draws[0, : draws.shape[1] // 2 * 2].reshape(2, -1, draws.shape[2])
            if posterior.is_continuous[columns].any() or np.ptp(draws) > 0:
                group = xr.Dataset({name: (("chain", "draw", "element"), draws)})
                variables[name] = assess_convergence(xr.DataTree.from_dict({"posterior": group}))
    r_hats = {
        name: np.nan_to_num(v.max_r_hat, nan=np.inf, posinf=np.inf) for name, v in variables.items()
    }
    sizes = {name: np.nan_to_num(v.min_ess) for name, v in variables.items()}
    min_ess = MIN_ESS_PER_CHAIN * max(2, len(posterior.chains))
    failed = [name for name in variables if r_hats[name] > MAX_R_HAT or sizes[name] < min_ess]
    count, total = posterior.divergence_count, posterior.total_draw_count
    max_r_hat = max(r_hats.values(), default=1.0)
    has_failed = bool(failed) or count > MAX_DIVERGENT_FRACTION * total
    summary = (
        f"{count:,} divergence{'s' * (count != 1)} in {total:,} draws, largest R-hat "
        f"{format_number(max_r_hat, '.3f')}, smallest ESS {min(sizes.values(), default=total):.0f}"
    )
    if not has_failed and (count or any(v.problems for v in variables.values())):
        summary += ", which misses the limits of `check_convergence`"
    settings = read_settings(posterior)
    if settings.saturated_fraction > MAX_SATURATED_FRACTION:
        summary = f"{settings.saturated_fraction:.0%} of trees at the maximum depth, {summary}"
    failed.sort(key=sizes.__getitem__)
    is_usable = max_r_hat <= MAX_USABLE_R_HAT
    return SamplerStatus(variables, failed, has_failed, is_usable, summary, settings)


def check_sampler(posterior: Posterior, status: SamplerStatus) -> Results:
    """Report a failed sampler, whatever the cause."""
    if not status.has_failed:
        return
    names = status.failed_names or sorted(
        status.variables, key=lambda n: status.variables[n].min_ess
    )
    advice, fix, topic = _advise_on_sampler(posterior, status, names)
    text = (
        f"The sampler failed: {status.summary}. It mixed worst for {format_names(names)}. {advice}"
    )
    evidence = posterior.build_trace_plot(posterior.columns[names[0]][0])
    yield create_finding("not_converged", names, text, evidence, fix=fix, topic=topic)


def _advise_on_sampler(posterior: Posterior, status: SamplerStatus, names: list[str]) -> Advice:
    """The advice that suits the model and the sampler's settings."""
    graph, settings = posterior.graph, status.settings
    if corrections := settings.list_corrections():
        advice = "Its settings are well below the defaults."
        return Advice(advice, f"pm.sample({', '.join(corrections)})")
    if flat := [name for name in status.failed_names if graph.get_family(name).endswith("flat")]:
        advice = (
            f"The prior of {format_names(flat)} is flat, so the posterior may be improper: give it "
            "a proper prior."
        )
        prior = ("Normal", "0, …") if graph.get_family(flat[0]) == "flat" else ("HalfNormal", "…")
        return Advice(advice, graph.format_variable(flat[0], *prior), "improper_posterior")
    discrete = [name for name in graph.free if name not in graph.continuous_names]
    if connected := [name for name in discrete if name in graph.connected_names]:
        advice = (
            f"NUTS cannot move the discrete {format_names(connected)}, and the steps that do mix "
            "slowly. Sum over the values, with `pm.Mixture` for labels, or use a continuous "
            "variable."
        )
        return Advice(advice, "", "discrete_variables")
    if discrete and (settings.is_nuts or not graph.continuous_names):
        advice = (
            f"NUTS cannot move the discrete {format_names(discrete)}, on which no observation "
            "depends. Add predictions to the model after sampling, and draw them separately."
        )
        fix = f"pm.sample_posterior_predictive(idata, var_names={discrete})"
        return Advice(advice, fix, "discrete_variables")
    if settings.has_other_steps:
        advice = (
            "It took steps without gradients, which mix slowly. Remove `step=`, and write any "
            "wrapped Python function with PyTensor's operations, so that NUTS can be used."
        )
        return Advice(advice)
    for name in names:
        largest = posterior.draws[:, posterior.columns[name]].max()
        if graph.get_family(name) == "beta" and largest > 1 - 1e-12:
            advice = (
                f"The draws of {name} round to 1, where no step size helps. Put a prior of "
                "moderate width on its log odds."
            )
            log_odds = graph.format_variable(name, "Normal", "…, 1.5", suffix="_log_odds")
            return Advice(advice, f"{name} = pm.math.sigmoid({log_odds})")
    log_densities = posterior.get_statistic("logp", "lp")
    if log_densities is not None and not status.is_usable:
        means, sd = log_densities.mean(axis=1), np.median(log_densities.std(axis=1))
        if np.ptp(means) > 10 + 3 * sd:
            point = np.median(posterior.chains[means.argmax()], axis=0)
            advice = (
                f"A chain is stuck where the log density is {format_number(np.ptp(means), ',.0f')} "
                "below the best chain's. Start every chain at the best one's values, or narrow the "
                "priors."
            )
            fix = posterior.format_start(point, posterior.columns[names[0]])
            return Advice(advice, fix, "stuck_chains")
    if posterior.divergence_count > 1 and settings.target_accept < 0.94:
        advice = "Take smaller steps, and if the divergences remain, reparameterise."
        return Advice(advice, "pm.sample(target_accept=0.99)")
    if posterior.divergence_count > 1:
        return Advice("The steps are already small: reparameterise, or narrow the priors' tails.")
    if settings.is_nuts and not settings.is_low_rank:
        advice = "Correlations slow it, and a mass matrix that learns them may help."
        return Advice(advice, "pm.sample(nuts_sampler='nutpie', nuts={'adaptation': 'low_rank'})")
    return Advice("Run longer chains.", f"pm.sample(draws={4 * settings.draw_count})")


def check_funnels(posterior: Posterior, status: SamplerStatus) -> Results:
    """Find a scale that mixes badly, and on which the spread of a latent variable depends.

    Where the data determine the latent values, their prior log density peaks at the best scale.
    In a funnel they follow the scale, so it changes monotonically.
    """
    slow_limit = min(MIN_ESS, 0.1 * posterior.total_draw_count)
    slow_names = {name for name, v in status.variables.items() if not v.min_ess >= slow_limit}
    has_divergences = posterior.divergence_count > 1
    if not posterior.scales or not (status.has_failed or slow_names or has_divergences):
        return
    indices = posterior.select_draws(100 if posterior.density.is_expensive else 1000)
    terms = posterior.compute_terms(posterior.draws[indices])
    funnels = []
    for child in posterior.scales:
        # A single child has a noisy density, which weakens the correlation.
        limit = MIN_FUNNEL_CORRELATION - 0.2 * (posterior.columns[child].size == 1)
        for scale in sorted(posterior.graph.parents[child]):
            if not (status.has_failed or scale in slow_names or has_divergences):
                continue
            for column in posterior.columns[scale][:MAX_CHECKED_ELEMENTS]:
                values = posterior.draws[indices, column]
                if np.ptp(values) > 0 and np.ptp(terms[child]) > 0:
                    correlation = abs(stats.spearmanr(values, terms[child]).statistic)
                    if correlation > limit:
                        funnels.append((correlation, column, child))
    if not funnels:
        return
    funnels.sort(reverse=True)
    correlation, column, child = funnels[0]
    label, values = posterior.get_label(column), posterior.draws[:, column]
    low, high = np.quantile(values, [0.01, 0.99])
    text = (
        f"The spread of {child} follows {label}, which ranges from {low:.3g} to {high:.3g} (rank "
        f"correlation {correlation:.2f} with its log density), so no one step size suits the "
        f"whole posterior: {status.summary}. Non-centre it: sample standard normal offsets, and "
        f"scale them to give {child}."
    )
    fix = _format_non_centred(posterior, child, posterior.names[column])
    x, x_label = (np.log10(values), f"log10 {label}") if low > 0 else (values, label)
    y, is_divergent = posterior.draws[:, posterior.columns[child][0]], posterior.is_divergent
    series = {"draws": (x, y), "divergent": (x[is_divergent], y[is_divergent])}
    evidence = Evidence("points", series, x_label, posterior.get_label(posterior.columns[child][0]))
    names = [name for _, column, child in funnels for name in (posterior.names[column], child)]
    yield create_finding("funnel", names, text, evidence, fix=fix)


def _format_non_centred(posterior: Posterior, name: str, scale: str) -> str:
    graph = posterior.graph
    offsets = graph.format_variable(name, "Normal", "0, 1", suffix="_offset")
    if graph.get_family(name) == "normal":
        mean, sd = (describe_expression(p, is_operand=True) for p in graph.get_parameters(name))
        return f"{name} = {mean} + {sd} * {offsets}"
    if isinstance(graph.free[name].owner.op, RandomWalkRV):
        return f"{name} = start + {scale} * {offsets}.cumsum(axis=-1)"
    return ""

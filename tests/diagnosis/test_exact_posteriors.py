"""Hierarchies, multinomials and modes, with draws from their exact posteriors."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import special, stats

from posterior_clinic import diagnose_model

DRAW_SHAPE = (4, 500)


def find_faults(model, **draws):
    variables = {
        name: (("chain", "draw", f"{name}_index")[: values.ndim], values)
        for name, values in draws.items()
    }
    idata = xr.DataTree.from_dict(
        {"posterior": xr.Dataset(variables, attrs={"sampling_time": np.inf})}
    )
    report = diagnose_model(model, idata, seed=0)
    assert not any("Error" in reason for reason in report.skipped.values())
    return report.findings


@pytest.mark.parametrize(("mean_sd", "is_identified"), [(0.01, True), (3, False)])
def test_ridge_through_latent_abilities(mean_sd, is_identified):
    rng = np.random.default_rng(0)
    person, item = np.indices((40, 8)).reshape(2, -1)
    y = rng.normal(rng.normal(size=40)[person] - rng.normal(size=8)[item], 2)
    with pm.Model() as model:
        ability = pm.Normal("ability", pm.Normal("mean", 0, mean_sd), shape=40)
        pm.Normal(
            "y", ability[person] - pm.Normal("difficulty", 0, 3, shape=8)[item], 2, observed=y
        )
    columns = np.eye(49)
    design = (columns[1 + person] - columns[41 + item]) / 2
    prior = np.vstack([columns[0] / mean_sd, columns[1:41] - columns[0], columns[41:] / 3])
    covariance = np.linalg.inv(design.T @ design + prior.T @ prior)
    draws = rng.multivariate_normal(covariance @ design.T @ y / 2, covariance, DRAW_SHAPE)
    findings = find_faults(
        model, mean=draws[..., 0], ability=draws[..., 1:41], difficulty=draws[..., 41:]
    )
    ridges = [set(f.variables) for f in findings if f.code == "non_identifiable"]
    assert ridges == ([] if is_identified else [{"mean", "ability", "difficulty"}])


@pytest.mark.parametrize(
    ("true_scale", "expected"), [(0, "prior_unchanged"), (0.6, "prior_data_conflict")]
)
def test_non_centred_scale_with_tiny_prior(true_scale, expected):
    rng = np.random.default_rng(0)
    y = rng.normal(0, np.hypot(true_scale, 0.2), 12)
    with pm.Model() as model:
        effect = pm.Exponential("scale", 1000) * pm.Normal("offset", shape=12)
        pm.Normal("y", effect, 0.2, observed=y)
    grid = np.linspace(0, 0.02, 5001)[1:]
    log_weights = stats.norm.logpdf(y, 0, np.hypot(grid[:, None], 0.2)).sum(axis=1) - 1000 * grid
    scale = rng.choice(grid, (*DRAW_SHAPE, 1), p=special.softmax(log_weights))
    variance = 0.04 / (0.04 + scale**2)
    offset = rng.normal(variance * scale * y / 0.04, np.sqrt(variance))
    first = find_faults(model, scale=scale[..., 0], offset=offset)[0]
    assert (first.code, first.variables) == (expected, ("scale",))


@pytest.mark.parametrize(("concentration", "expected"), [(1e6, []), (15, ["dispersion_mismatch"])])
def test_multinomial_dispersion(concentration, expected):
    rng = np.random.default_rng(0)
    counts = rng.multinomial(40, rng.dirichlet(concentration * np.array([0.5, 0.3, 0.2]), 30))
    with pm.Model() as model:
        pm.Multinomial("counts", 40, pm.Dirichlet("shares", np.ones(3)), observed=counts)
    findings = find_faults(model, shares=rng.dirichlet(1 + counts.sum(axis=0), DRAW_SHAPE))
    assert [finding.code for finding in findings[:1]] == expected


def test_unvisited_mirror_image_is_named_by_coordinate():
    with pm.Model(coords={"axis": ["north"]}) as model:
        pm.Normal("y", abs(pm.Normal("position", 0, 10, dims="axis")), observed=[6])
    draws = np.random.default_rng(0).normal(6 / 1.01, 1.01**-0.5, (*DRAW_SHAPE, 1))
    (finding,) = find_faults(model, position=draws)
    assert finding.code == "multimodal"
    assert "no chain visited" in finding.message
    assert "position[north]" in finding.message


@pytest.mark.parametrize("prior_sd", [0.05, 0.2, 1])
def test_constant_ratio_is_not_called_a_difference(prior_sd):
    rng = np.random.default_rng(0)
    y = rng.normal(0, 0.01, 50)
    with pm.Model() as model:
        ratio = pm.LogNormal("force", 0, prior_sd) / pm.LogNormal("mass", 0, prior_sd)
        pm.LogNormal("y", pm.math.log(ratio), 0.01, observed=np.exp(y))
    design = np.tile([100, -100], (y.size, 1))
    covariance = np.linalg.inv(design.T @ design + np.eye(2) / prior_sd**2)
    draws = np.exp(rng.multivariate_normal(covariance @ design.T @ y * 100, covariance, DRAW_SHAPE))
    (finding,) = find_faults(model, force=draws[..., 0], mass=draws[..., 1])
    assert "only a product or ratio of" in finding.message


@pytest.mark.parametrize(
    ("true_means", "label_shape", "expected"),
    [([-4, 4], (), ["shape_mismatch"]), ([4], (), []), ([-4, 4], (31,), [])],
)
def test_single_label_must_suit_all_rows(true_means, label_shape, expected):
    rng = np.random.default_rng(0)
    y, means = rng.normal(rng.choice(true_means, 31)), np.array([-4, 4])
    with pm.Model() as model:
        label = pm.Categorical("label", [0.5, 0.5], shape=label_shape)
        pm.Normal("y", pm.math.constant(means)[label], observed=y)
    # The log odds of the second component are 8 y, which leaves no doubt about a label.
    labels = np.broadcast_to(y > 0 if label_shape else y.sum() > 0, (*DRAW_SHAPE, *label_shape))
    findings = find_faults(model, label=labels.astype(int))
    assert [finding.code for finding in findings] == expected
    assert all(finding.fix == "pm.Categorical('label', …, shape=31)" for finding in findings)

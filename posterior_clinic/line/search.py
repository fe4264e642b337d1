"""Search for the posterior's modes, from each pilot line."""

from dataclasses import replace

import numpy as np
from scipy import special

from posterior_clinic.arrays import Floats, Mask
from posterior_clinic.line.density import LineDensity
from posterior_clinic.line.priors import OUTLIER_LOGIT_MEAN, OUTLIER_LOGIT_SD
from posterior_clinic.line.regression import MAX_INLIER_SDS
from posterior_clinic.sampling.modes import Mode
from posterior_clinic.sampling.newton import TOLERANCE, find_modes

# Among over twice this many points, the search starts on a subsample of this size.
SUBSAMPLE_SIZE = 400
# A subsample's mode lies below the whole's by chi-squared / 2, over the fraction sampled. This is
# several times as much, in the same units.
MAX_SUBSAMPLE_DEFICIT = 30
# Up to this many points, the likelihood's rounding error allows the default finite differences.
MAX_PRECISE_POINT_COUNT = 1000


def find_line_modes(density: LineDensity, rng: np.random.Generator) -> list[Mode]:
    """The modes that are not negligible, largest weight first."""
    if (fraction := SUBSAMPLE_SIZE / density.rows.size) > 0.5:
        return find_modes(density.compute_log_densities, _list_starts(density))
    subsample = replace(density, rows=rng.choice(density.rows, SUBSAMPLE_SIZE, replace=False))
    rough = find_modes(subsample.compute_log_densities, _list_starts(subsample), min_weight=0)
    values = density.compute_log_densities(np.array([mode.point for mode in rough]))
    starts = [
        (mode.point, np.sqrt(fraction) * mode.root)
        for mode, value in zip(rough, values, strict=True)
        if fraction * (values.max() - value) < MAX_SUBSAMPLE_DEFICIT
    ]
    # The likelihood's rounding error grows with the points, and would swamp a second difference.
    step_size = TOLERANCE * max(np.sqrt(density.rows.size / MAX_PRECISE_POINT_COUNT), 1)
    return find_modes(density.compute_log_densities, starts, step_size=step_size)


def build_line_jacobian(density: LineDensity, x: Floats) -> Floats:
    """The line's derivatives at each x, by the coordinates of the slope and the height."""
    priors = density.priors
    return np.column_stack(
        [priors.slope_sd * (x - priors.pivot), np.full_like(x, priors.height_sd)]
    )


def _list_starts(density: LineDensity) -> list[tuple[Floats, Floats]]:
    """A start for each pilot line, and for all points with scatter that grows or shrinks."""
    data = density.data
    is_measured = np.isin(np.arange(data.x.size), density.rows) & data.is_measured
    level = density.standardize("scatter_growth", 0)
    starts = []
    # The nearer half of a line's points may be a tighter line among outliers.
    for pilot, sd_count in [
        *((pilot, MAX_INLIER_SDS) for pilot in data.pilots),
        (data.pilots[0], 0.6),
    ]:
        residuals = pilot.compute_residuals(data.standard)
        inliers = is_measured & (abs(residuals.value) < sd_count * residuals.sd)
        if inliers.sum() > 2:
            starts.append(_make_start(density, inliers, level))
    return starts + [_make_start(density, is_measured, score) for score in (-1.8, level, 1.8)]


def _make_start(density: LineDensity, inliers: Mask, growth_score: float) -> tuple[Floats, Floats]:
    """Weighted least squares on `inliers`, under the priors: a point and a covariance factor."""
    priors, points = density.priors, density.data.standard.select(inliers)
    point = np.zeros(len(density.names))
    point[3] = growth_score
    factors = 1 + density.constrain(point)["scatter_gradient"] * points.x
    jacobian = build_line_jacobian(density, points.x)
    offsets = points.y - priors.height_mean - priors.slope_mean * (points.x - priors.pivot)
    scatter = density.flat_scatter
    for _ in range(2):
        sds = np.sqrt(points.y_variance + (scatter * factors) ** 2)
        basis, triangular = np.linalg.qr(np.vstack([jacobian / sds[:, None], np.eye(2)]))
        point[:2] = np.linalg.solve(triangular, (offsets / sds) @ basis[:-2])
        excess = ((offsets - jacobian @ point[:2]) ** 2 - points.y_variance) / factors**2
        scatter = max(np.sqrt(excess.mean().clip(0)), priors.scatter_min, density.flat_scatter)
    point[2] = density.standardize(
        "scatter", np.arcsinh((scatter - priors.scatter_min) / density.flat_scatter)
    )
    is_outlier = (density.data.is_measured & ~inliers)[density.rows]
    fraction = is_outlier.sum() / (is_outlier.sum() + points.x.size)
    if is_outlier.any():
        y = density.data.standard.y[density.rows[is_outlier]]
        point[5] = np.clip((np.median(y) - priors.outlier_centre) / priors.outlier_reach, -3, 3)
    log_odds = special.logit(np.clip(fraction / priors.max_outlier_fraction, 0.02, 0.9))
    point[4] = (log_odds - OUTLIER_LOGIT_MEAN) / OUTLIER_LOGIT_SD
    if "x_sd" in density.names:
        point[density.names.index("x_sd")] = density.standardize("x_sd", priors.x_spread)
    root = np.eye(point.size) / np.sqrt(points.x.size)
    root[:2, :2] = np.linalg.inv(triangular)
    return point, root

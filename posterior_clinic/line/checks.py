"""The checks that one straight line describes the points.

A pattern in the residuals fails only if it matters: it must be significant, and large beside the
noise, the error bars and the signal. A smaller one widens the intervals.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posterior_clinic.arrays import Floats, Indices, Mask
from posterior_clinic.checks.model_checks import Check
from posterior_clinic.checks.patterns import (
    Pattern,
    measure_change_point,
    measure_terms,
    measure_trend,
)
from posterior_clinic.line.posterior import LinePosterior
from posterior_clinic.line.priors import LinePriors, choose_priors
from posterior_clinic.line.regression import (
    MAX_INLIER_SDS,
    MAX_SAMPLE_SIZE,
    Regressions,
    fit_regressions,
)

# A pattern fails below this p-value, if its rms exceeds these fractions of the noise and y's sd.
MAX_P_VALUE = 1e-3
MAX_NOISE_FRACTION = 0.75
MAX_SIGNAL_FRACTION = 0.04
# A pattern that rests on fewer points, by their effective number, is some outliers.
MIN_PATTERN_POINTS = 2.5
MAX_OUTLIER_FRACTION = 0.5
# The log likelihood by which a curve or each further line must beat the one line.
MIN_GAIN = 7
# Separate lines must also gain this much for each point, which uniform noise does not.
MIN_GAIN_PER_POINT = 0.15
MIN_LINE_FRACTION = 0.2
# Outliers beyond a gap in x of this fraction of the inliers' range say nothing of the line's shape.
MIN_ISOLATION = 0.4
KNOT_QUANTILES = (0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95)

ADVICE = "Look at the residuals, then transform x or y, or fit a part of the table with `rows`."
#: For each check of a pattern: what was seen, and what to do.
TEXTS = {
    "trend": ("The residuals follow a pattern along x", ADVICE),
    "constraint": (
        "`fixed` or `priors` hold the line away from the points",
        "Check them, or leave them out.",
    ),
}


def check_line(posterior: LinePosterior, priors: LinePriors) -> list[Check]:
    """Run every check on the mode with the largest weight. `priors` are in the data's units."""
    defaults = choose_priors(posterior.density.data)
    assessment = _Assessment(posterior)
    checks = [assessment.check_separate_lines() or assessment.check_shape(assessment.rows)]
    if priors.slope_sd < defaults.slope_sd or priors.height_sd < defaults.height_sd:
        checks.append(assessment.check_constraints())
    return [*checks, _check_outlier_fraction(posterior, priors)]


def _check_outlier_fraction(posterior: LinePosterior, priors: LinePriors) -> Check:
    is_counted = ~posterior.density.data.screening.is_outlier
    # A point on a rival line is an outlier to the first line, but not to the posterior.
    is_outlier = is_counted & (posterior.p_outlier > (0.99 if posterior.is_rival.any() else 0.5))
    limit = max(MAX_OUTLIER_FRACTION, priors.max_outlier_fraction)
    message = f"{is_outlier.sum():,} of {is_counted.sum():,} points are far from the line"
    if is_outlier.sum() <= limit * is_counted.sum():
        return Check("outlier fraction", True, f"{message}.")
    message = f"{message}, and the limit is {limit:.0%}. {ADVICE}"
    return Check("outlier fraction", False, message, np.flatnonzero(is_outlier))


@dataclass(frozen=True)
class _Assessment:
    """Compares the line with curves and with several lines, which may claim its outliers."""

    posterior: LinePosterior

    @cached_property
    def residuals(self) -> Floats:
        """For every point, with a draw in place of each limit."""
        misfit = self.posterior.misfit
        imputed = misfit.z_scores * misfit.residuals.sd
        return np.where(misfit.is_inlier, imputed, misfit.residuals.value)

    @cached_property
    def candidates(self) -> Indices:
        """The inliers, and the outliers that no wide gap in x separates from them, by x."""
        misfit = self.posterior.misfit
        rows = np.flatnonzero(misfit.is_inlier | self.posterior.density.data.is_measured)
        rows = rows[np.argsort(misfit.x[rows])]
        x, is_inlier = misfit.x[rows], misfit.is_inlier[rows]
        if not is_inlier.any():
            return rows
        groups = np.cumsum(np.diff(x, prepend=x[0]) > MIN_ISOLATION * np.ptp(x[is_inlier]))
        return rows[np.isin(groups, groups[is_inlier])]

    @cached_property
    def sample(self) -> Indices:
        return np.random.default_rng(0).permutation(self.candidates)[:MAX_SAMPLE_SIZE]

    @cached_property
    def curves(self) -> tuple[Regressions, Floats]:
        """Fits of the line from two starts, a cubic and lines with a kink; their knots."""
        x, is_inlier = self.posterior.misfit.x[self.sample], self.posterior.misfit.is_inlier
        knots = np.unique(np.quantile(x, KNOT_QUANTILES, method="nearest"))
        knots = knots[
            np.minimum(*(np.sum(side, 0) for side in (np.c_[x] < knots, np.c_[x] > knots))) > 2
        ]
        weights = np.ones((3 + knots.size, 1, x.size))
        weights[0, 0] = is_inlier[self.sample]
        return self._fit_sample(_build_designs(x, knots)[:, None], weights), knots

    @cached_property
    def rows(self) -> Indices:
        """The points to test: the inliers of the line, or of a curve that is clearly better."""
        misfit, (fits, knots) = self.posterior.misfit, self.curves
        scores = fits.log_likelihood - MIN_GAIN * (np.arange(fits.log_likelihood.size) > 0)
        rows, best = self.candidates, np.argmax(scores)
        if not best:
            return rows[misfit.is_inlier[rows]]
        curve = _build_designs(misfit.x[rows], knots)[best] @ fits.coefficients[best, 0]
        sds = self._compute_sds(rows, fits.scatter[best])
        is_near = abs(self.residuals[rows] - curve) < MAX_INLIER_SDS * sds
        return rows[is_near | misfit.is_inlier[rows]]

    def check_shape(self, rows: Indices) -> Check:
        """Check these points for a curve or an abrupt change along x."""
        if rows.size < 5:
            return Check("trend", True, f"{rows.size} points are too few to show a curve.")
        (z_scores, jacobian), x = self._standardize_rows(rows), self.posterior.misfit.x[rows]
        patterns = [
            measure_trend(z_scores, jacobian, x, jacobian[:, 1]),
            measure_change_point(z_scores, jacobian, x),
        ]
        patterns.sort(key=lambda pattern: pattern.p_value)
        checks = [self._judge_pattern("trend", pattern, rows) for pattern in patterns]
        return min(checks, key=lambda check: check.passed)

    def check_constraints(self) -> Check:
        """Check that fixed parameters and priors do not hold the line away from the points."""
        z_scores, jacobian = self._standardize_rows(self.rows)
        pattern = measure_terms(z_scores, jacobian[:, :0], jacobian)
        return self._judge_pattern("constraint", pattern, self.rows)

    def check_separate_lines(self) -> Check | None:
        """A verdict if two or three lines describe the points best, and otherwise None."""
        data, misfit, rows = self.posterior.density.data, self.posterior.misfit, self.sample
        x, residuals = misfit.x[rows], self.residuals[rows]
        for count in 2, 3:
            if rows.size < MIN_GAIN * count:
                break
            # The lines may be parallel, or cross, or the second may have been flagged.
            keys = residuals, residuals * np.sign(x - np.median(x))
            starts = [np.argsort(np.argsort(key)) * count // x.size for key in keys]
            starts.append(np.where(misfit.is_inlier[rows], 0, 1 + (count - 2) * (residuals > 0)))
            weights = np.array(starts)[:, None] == np.c_[:count]
            fits = self._fit_sample(np.vander(x, 2), weights, data.y_step / data.y_axis.spread / 2)
            best = np.argmax(fits.log_likelihood)
            fractions, lines = fits.weights[best].mean(axis=1), fits.coefficients[best]
            heights = lines @ np.vander(x, 2).T
            gain = fits.log_likelihood[best] - self.curves[0].log_likelihood.max()
            if gain > MIN_GAIN * count:
                # Lines that cross also imitate one line whose noise grows to both sides.
                spread = np.hypot(heights.std(axis=0), self._compute_sds(rows, fits.scatter[best]))
                single = self._fit_sample(np.vander(x, 2), np.ones((1, 1, x.size)), factor=spread)
                gain = min(gain, fits.log_likelihood[best] - single.log_likelihood[0])
            separation = np.sqrt(np.mean(np.ptp(heights, axis=0) ** 2))
            # Outliers that share one level of y are dropouts with noise, and no line.
            rises = abs(lines[:, 0] + misfit.line.slope) * x.std()
            is_flagged = fits.weights[best] @ misfit.flagged[rows] > fractions * x.size / 2
            if (
                gain > max(MIN_GAIN * count, MIN_GAIN_PER_POINT * x.size)
                and fractions.min() > MIN_LINE_FRACTION
                and separation / 2 > MAX_SIGNAL_FRACTION * self._measure_signal(self.rows)
                and not (is_flagged & (rises < fits.scatter[best])).any()
            ):
                return self._judge_lines(
                    lines, fits.scatter[best], np.mean(heights[0] > heights[1])
                )
        return None

    def _judge_lines(self, lines: Floats, scatter: float, above_fraction: float) -> Check:
        data, misfit, rows = self.posterior.density.data, self.posterior.misfit, self.candidates
        distances = abs(self.residuals[rows] - lines @ np.vander(misfit.x[rows], 2).T)
        is_near = distances.min(axis=0) < MAX_INLIER_SDS * self._compute_sds(rows, scatter)
        rows, labels = rows[is_near], distances.argmin(axis=0)[is_near]
        # Lines that take turns along x are the pieces of one curve.
        if np.count_nonzero(np.diff(labels)) < len(lines) + MIN_LINE_FRACTION / 2 * rows.size:
            return self.check_shape(rows)
        slopes = (lines[:, 0] + misfit.line.slope) * data.y_axis.spread / data.x_axis.spread
        heights = data.y_axis.from_standard(lines[:, 1] + misfit.line.height)
        listed = "; ".join(
            f"slope {slope:.3g} and intercept {height - slope * data.x_axis.centre:.3g}"
            for slope, height in zip(slopes, heights, strict=True)
        )
        message = f"The points lie near {len(lines)} separate lines: {listed}."
        do_cross = len(lines) == 2 and MIN_LINE_FRACTION < above_fraction < 1 - MIN_LINE_FRACTION
        if do_cross and self.posterior.is_rival.any():
            return Check("second line", True, f"{message} They are the rivals in `modes`.")
        message += " If they are separate runs or groups, fit each apart with `rows`."
        return Check(
            "second line", False, message, np.sort(rows[labels == np.bincount(labels).argmin()])
        )

    def _judge_pattern(self, name: str, pattern: Pattern, rows: Indices) -> Check:
        data, misfit, (subject, advice) = (
            self.posterior.density.data,
            self.posterior.misfit,
            TEXTS[name],
        )
        if pattern.p_value > MAX_P_VALUE:
            message = f"The residuals show no clear pattern (p = {pattern.p_value:.2g})."
            return Check(name, True, message)
        if np.sum(pattern.explained**2) ** 2 < MIN_PATTERN_POINTS * np.sum(pattern.explained**4):
            return Check(name, True, "The residuals show no pattern beyond one or two points.")
        departures = pattern.explained * misfit.residuals.sd[rows]
        rms = np.sqrt(np.mean(departures**2))
        fraction = rms / self._measure_signal(rows)
        sizes = rms * data.y_axis.spread, pattern.size, 100 * fraction
        message = (
            "{}, with an rms of {:g}: {:g} times the noise, and {:g}% of the sd of y."
        ).format(subject, *(float(f"{size:.2g}") for size in sizes))
        if np.mean(departures**2 / misfit.residuals.error_variance[rows]) < 1:
            return Check(name, True, f"{message} That is within the error bars.")
        if pattern.size < MAX_NOISE_FRACTION or fraction < MAX_SIGNAL_FRACTION:
            scale = "noise" if pattern.size < MAX_NOISE_FRACTION else "signal"
            return Check(name, True, f"{message} That is small beside the {scale}.")
        # The figure shows the residuals about the fitted line, so the message locates those.
        seen, (z_scores, jacobian) = pattern.explained, self._standardize_rows(rows)
        if name == "trend":
            seen = seen + jacobian @ np.linalg.lstsq(jacobian, z_scores)[0]
        peak = np.argmax(abs(seen))
        is_far: Mask = seen * np.sign(seen[peak]) > abs(seen[peak]) / 2
        message += (
            f" The points lie furthest {'above' if seen[peak] > 0 else 'below'} the line near "
            f"x = {data.x[rows[peak]]:.6g}. {advice}"
        )
        return Check(name, False, message, np.sort(rows[is_far]))

    def _standardize_rows(self, rows: Indices) -> tuple[Floats, Floats]:
        """The residuals of `rows` and the line's Jacobian, both divided by the sds."""
        misfit = self.posterior.misfit
        sds = misfit.residuals.sd[rows]
        return self.residuals[rows] / sds, np.vander(misfit.x[rows], 2) / sds[:, None]

    def _measure_signal(self, rows: Indices) -> float:
        points, misfit = self.posterior.density.data.standard, self.posterior.misfit
        return float(np.std(self.residuals[rows] + misfit.line.slope * points.x[rows])) or 1.0

    def _compute_sds(self, rows: Indices, scatter: float) -> Floats:
        variances = self.posterior.misfit.residuals.error_variance[rows]
        return np.sqrt(variances + (scatter * self._compute_scatter_factor(rows)) ** 2)

    def _compute_scatter_factor(self, rows: Indices) -> Floats:
        gradient = self.posterior.misfit.line.scatter_gradient
        return 1 + gradient * self.posterior.density.data.standard.x[rows]

    def _fit_sample(
        self, design: Floats, weights: np.ndarray, min_sd: float = 0, factor: Floats | None = None
    ) -> Regressions:
        """`fit_regressions` on the residuals. Rounding alone puts points on lines a step apart."""
        rows = self.sample
        variance = np.maximum(self.posterior.misfit.residuals.error_variance[rows], min_sd**2)
        density = self.posterior.compute_outlier_density(rows)
        factor = self._compute_scatter_factor(rows) if factor is None else factor
        return fit_regressions(self.residuals[rows], design, weights, variance, density, factor)


def _build_designs(x: Floats, knots: Floats) -> Floats:
    """Shape (curves, points, 4): a line twice, a cubic, and a line with a kink at each knot."""
    designs = np.zeros((3 + knots.size, x.size, 4))
    designs[..., 2:], designs[2] = np.vander(x, 2), np.vander(x, 4)
    designs[3:, :, 0] = np.maximum(x - knots[:, None], 0)
    return designs

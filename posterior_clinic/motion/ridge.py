"""A proposal along a long, curved ridge, as when a fall is recorded near terminal velocity.

One parameter is stepped along the ridge, and Laplace's approximation for the other unknowns is
interpolated between the steps. Other samplers miss the end at which such a ridge narrows.
"""

from dataclasses import replace

import numpy as np
from scipy import interpolate, special

from posterior_clinic.arrays import Floats
from posterior_clinic.motion.best_fit import BestFit
from posterior_clinic.motion.laws import INITIAL_STATE
from posterior_clinic.motion.problem import MotionProblem, Unknowns
from posterior_clinic.motion.search import refine_mode
from posterior_clinic.sampling.mixture import Mixture
from posterior_clinic.sampling.modes import Mode

# Each side is followed until the log density has fallen by the first. Little is proposed beyond
# its end, so it must fall by at least the second.
MAX_DROP, MIN_DROP = 14, 8
MAX_STEP_COUNT = 40
# A step that changes the log density by more is halved, and one that changes it by a third grows.
MAX_STEP_CHANGE = 3
COMPONENTS_PER_STEP = 4
# This power makes the proposal's tails along the ridge heavier than the posterior's.
TEMPERING = 0.85


def trace_ridge(best: BestFit) -> Mixture | None:
    """A chain of components along the ridge, or None if it has no end or cannot be followed."""
    problem, first = best.problem, len(INITIAL_STATE)
    if not problem.free_parameter_names:
        return None
    # The law's parameter that is least determined, beside its prior.
    sds = np.linalg.norm(best.axes, axis=1) * (problem.start_prior.sd > 0)
    index = first + int(np.argmax(sds[first:]))
    if not (centre := _fit_conditional_mode(problem, index, best.mode.point)):
        return None
    lower, upper = (_follow_ridge(problem, index, centre, s * sds[index] / 2) for s in (-1, 1))
    modes = [*lower[::-1], *upper[1:]]
    log_weights = np.array([mode.log_weight for mode in modes])
    if log_weights.max() - log_weights[[0, -1]].max() < MIN_DROP:
        return None

    points = np.array([mode.point for mode in modes])
    nodes = points[:, index]
    edges = np.linspace(nodes[:-1], nodes[1:], COMPONENTS_PER_STEP, endpoint=False, axis=1).ravel()
    widths = np.diff(edges, append=nodes[-1])
    scores, curve = edges + widths / 2, interpolate.CubicSpline(nodes, points)
    # The roots are triangular, and with positive diagonals so are those between them.
    roots = [mode.root * np.sign(np.diag(mode.root)) for mode in modes]
    factors = interpolate.make_interp_spline(nodes, roots, k=1)(scores)
    factors[:, :, index] = curve(scores, 1) * widths[:, None] / 2
    profile = interpolate.PchipInterpolator(nodes, log_weights)(scores)
    return Mixture(special.softmax(TEMPERING * profile + np.log(widths)), curve(scores), factors)


def _follow_ridge(problem: MotionProblem, index: int, centre: Mode, step: float) -> list[Mode]:
    modes, slope = [centre], np.eye(len(centre.point))[index]
    for _ in range(MAX_STEP_COUNT):
        mode = _fit_conditional_mode(problem, index, modes[-1].point + step * slope)
        if not mode or (change := abs(mode.log_weight - modes[-1].log_weight)) > MAX_STEP_CHANGE:
            step /= 2
            continue
        slope = (mode.point - modes[-1].point) / step
        modes.append(mode)
        if mode.log_weight < max(each.log_weight for each in modes) - MAX_DROP:
            break
        step *= 1.4 if change < MAX_STEP_CHANGE / 3 else 1
    return modes


def _fit_conditional_mode(problem: MotionProblem, index: int, point: Floats) -> Mode | None:
    """The mode near `point` with the same score at `index`. Its weight includes that prior."""
    scores = Unknowns.unpack(point).start
    fixed = {problem.start_names[index]: problem.start_prior.constrain(scores)[index]}
    is_held = np.arange(len(point)) == index
    guess = Unknowns.unpack(np.where(is_held, 0, point)).start
    if not (mode := refine_mode(replace(problem, fixed={**problem.fixed, **fixed}), guess)):
        return None
    log_density = mode.log_density - scores[index] ** 2 / 2
    return Mode(np.where(is_held, point, mode.point), log_density, mode.root)

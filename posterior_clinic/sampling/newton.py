"""Newton's method on a log density, in units of its own sds."""

from collections.abc import Callable, Sequence

import numpy as np

from posterior_clinic.arrays import Floats
from posterior_clinic.sampling.modes import Mode

#: The log density of each row of a matrix.
type LogDensities = Callable[[Floats], Floats]

# A flatter direction is stretched only as far as this curvature would stretch it.
MIN_CURVATURE = 0.01
MAX_STEP_COUNT = 40
# In sds: the default step of the finite differences, and the Newton step at which the search stops.
TOLERANCE = 0.05
# Laplace's weights can be out by a factor of 100 or so, so this keeps all that could reach 1%.
NEGLIGIBLE_WEIGHT = 1e-4


def rescale_root(root: Floats, hessian: Floats) -> tuple[Floats, Floats]:
    """New axes along which a log density has unit curvature, and its curvatures before scaling.

    Parameters
    ----------
    root
        Its columns are the current axes.
    hessian
        Along those axes. Leading dimensions are batch dimensions.
    """
    curvatures, axes = np.linalg.eigh(-(hessian + hessian.mT) / 2)
    # Absolute values turn a step towards a saddle into a step away from it.
    lengths = np.sqrt(np.maximum(np.abs(curvatures), MIN_CURVATURE))
    return root @ axes / lengths[..., None, :], curvatures


def find_modes(
    compute_log_densities: LogDensities,
    starts: Sequence[tuple[Floats, Floats]],
    min_weight: float = NEGLIGIBLE_WEIGHT,
    step_size: float = TOLERANCE,
) -> list[Mode]:
    """The distinct modes that have `min_weight` times the weight of the first, or more.

    A start is a point, whose coordinates have standard normal priors, and a rough covariance
    factor. All starts advance together, in units of their last step's sds. That copes with a line
    measured a million times better than its scatter, on which general optimisers stall.
    `step_size` is that of the finite differences, in sds.
    """
    points, roots = (np.array(values) for values in zip(*starts, strict=True))
    values, active = np.empty(len(points)), np.arange(len(points))

    def evaluate_offsets(offsets: Floats) -> Floats:
        trials = points[active, None] + offsets
        return compute_log_densities(trials.reshape(-1, trials.shape[-1])).reshape(active.size, -1)

    for _ in range(MAX_STEP_COUNT):
        root = roots[active]
        values[active], gradients, hessians = _differentiate(evaluate_offsets, root, step_size)
        rotations, curvatures = rescale_root(np.eye(root.shape[-1]), hessians)
        roots[active], scaled = root @ rotations, np.vecmat(gradients, rotations)
        steps = np.matvec(roots[active], scaled)
        # A long step could reach another mode's basin, or saturate a bounded parameter.
        steps /= np.maximum(abs(steps).max(axis=1, keepdims=True), 1)
        offsets = steps[:, None] * 0.3 ** np.c_[:6]
        trials = evaluate_offsets(offsets)
        is_better = trials.max(axis=1) > values[active]
        points[active[is_better]] += offsets[is_better, trials[is_better].argmax(axis=1)]
        values[active] = np.maximum(values[active], trials.max(axis=1))
        is_moving = is_better & (np.linalg.norm(scaled, axis=1) > TOLERANCE)
        # The differences are only accurate once the axes are on about the right scale.
        if not (active := active[is_moving | (abs(curvatures).max(axis=1) > 100)]).size:
            break

    modes: list[Mode] = []
    for index in np.argsort(-values):
        if all(mode.compute_squared_distance(points[index]) > 1 for mode in modes):
            modes.append(Mode(points[index], values[index], roots[index]))
    modes.sort(key=lambda mode: -mode.log_weight)
    return [m for m in modes if np.exp(m.log_weight - modes[0].log_weight) >= min_weight]


def _differentiate(
    evaluate_offsets: Callable[[Floats], Floats], roots: Floats, step_size: float
) -> tuple[Floats, Floats, Floats]:
    """Values, gradients and Hessians along the columns of each root, by central differences."""
    size = roots.shape[-1]
    axes, (first, second) = np.eye(size), np.triu_indices(size, 1)
    directions = step_size * np.vstack([axes, axes[first] + axes[second]])
    values = evaluate_offsets(np.vstack([np.zeros(size), directions, -directions]) @ roots.mT)
    forward, backward = np.hsplit(values[:, 1:] - values[:, :1], 2)
    diagonal, paired = np.hsplit((forward + backward) / step_size**2, [size])
    hessians = diagonal[:, None] * axes
    cross = (paired - diagonal[:, first] - diagonal[:, second]) / 2
    hessians[:, first, second] = hessians[:, second, first] = cross
    return values[:, 0], (forward - backward)[:, :size] / (2 * step_size), hessians

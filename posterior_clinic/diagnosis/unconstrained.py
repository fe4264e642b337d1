"""The log density on the scale that the sampler uses."""

import numpy as np
import pytensor.tensor as pt

from posterior_clinic.arrays import Floats
from posterior_clinic.diagnosis.evaluation import BatchFunction
from posterior_clinic.diagnosis.posterior import Posterior


class UnconstrainedSpace:
    """The coordinates that the sampler uses, in which no parameter has a bound."""

    def __init__(self, posterior: Posterior) -> None:
        self._posterior = posterior
        graph, model = posterior.graph, posterior.graph.model
        values, forward, log_jacobian = [], [], pt.zeros(())
        for rv in model.free_RVs:
            values.append(model.rvs_to_values[rv])
            transform = model.rvs_to_transforms[rv]
            forward.append(transform.forward(rv, *rv.owner.inputs) if transform else rv)
            if transform:
                log_jacobian += transform.log_jac_det(values[-1], *rv.owner.inputs).sum()
        self._forward = graph.build_function(graph.substitute_inputs(forward))
        backward = model.replace_rvs_by_values([*model.free_RVs, log_jacobian])
        self._backward = BatchFunction(values, backward)
        arrays = self._forward(*posterior.split_points(posterior.draws[:1]))
        self._shapes = [array.shape[1:] for array in arrays]
        self._offsets = np.cumsum([array.size for array in arrays])[:-1]

    def unconstrain_points(self, points: Floats) -> Floats:
        return _join_arrays(self._forward(*self._posterior.split_points(points)))

    def constrain_points(self, points: Floats) -> tuple[Floats, Floats]:
        """The points on the variables' own scale, and the log Jacobian at each."""
        parts = zip(np.split(points, self._offsets, axis=1), self._shapes, strict=True)
        *arrays, log_jacobian = self._backward(*(p.reshape(len(p), *shape) for p, shape in parts))
        return _join_arrays(arrays), log_jacobian

    def compute_log_density(self, points: Floats) -> Floats:
        constrained, log_jacobian = self.constrain_points(points.reshape(-1, points.shape[-1]))
        total = self._posterior.compute_log_density(constrained) + log_jacobian
        return np.where(np.isfinite(total), total, -np.inf).reshape(points.shape[:-1])


def _join_arrays(arrays: list[np.ndarray]) -> Floats:
    return np.hstack([array.reshape(len(array), -1) for array in arrays], dtype=float)

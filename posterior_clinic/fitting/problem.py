"""What a model supplies to the pipeline.

A *point* is a vector of the model's unknowns, each as a standard score under its prior. The
coordinates that determine the prediction come first.
"""

from abc import ABC, abstractmethod
from typing import Any, Protocol, Self

import numpy as np
import xarray as xr

from posterior_clinic.arrays import Floats
from posterior_clinic.checks.model_checks import Check
from posterior_clinic.fitting.fit import Fit
from posterior_clinic.sampling.chains import Chains, Proposal
from posterior_clinic.sampling.retries import Attempt


class Problem[F: Fit](Protocol):
    """One model, with its priors, on one data set."""

    def find_estimate(self, rng: np.random.Generator) -> Estimate[F]:
        """Search for the posterior's modes and the outliers."""


class Estimate[F: Fit](ABC):
    """The result of a problem's search, from which the other stages start."""

    @property
    def advice(self) -> str:
        """What to try if the chains do not converge."""
        return ""

    @abstractmethod
    def run_checks(self, rng: np.random.Generator) -> list[Check]:
        """Check the model at the best mode."""

    @abstractmethod
    def draw_approximately(self, point_count: int, rng: np.random.Generator) -> Floats:
        """Cheap points from about the posterior, for the figures of a refusal."""

    @abstractmethod
    def make_proposal(self, rng: np.random.Generator) -> Proposal | None:
        """The independence sampler's proposal, or None to use NUTS."""

    @abstractmethod
    def run_nuts(self, attempt: Attempt, rng: np.random.Generator) -> Chains:
        """Sample with NUTS, where the proposal is poor."""

    @abstractmethod
    def widen_points(self, points: Floats) -> Floats:
        """The points after widening, or the same array if there is none. See `Linearization`."""

    @abstractmethod
    def build_posterior(self, points: Floats) -> xr.Dataset:
        """The variables in the data's units, at points of shape (chains, draws, coordinates)."""

    @abstractmethod
    def build_fit(self, points: Floats, **fields: Any) -> F:
        """The result, from the unwidened `points` and the `fields` of `Fit`."""

    def improve_proposal(self, rng: np.random.Generator) -> Proposal | None:
        """A more careful proposal after the first has failed, or None if there is none."""
        return None

    def verify_points(self, points: Floats, rng: np.random.Generator) -> Self | None:
        """None if converged draws stand. Otherwise an estimate to sample again, or an error."""
        return None

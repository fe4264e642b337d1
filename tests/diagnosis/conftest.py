import numpy as np
import pymc as pm
import pytest
import xarray as xr


@pytest.fixture(scope="session")
def fit_linear_model():
    """Build a normal linear model with known noise, with draws from its closed-form posterior."""

    def fit_model(design, y, sigma=1.0, prior_sd=10.0, name="beta", chain_count=4):
        with pm.Model() as model:
            beta = pm.Normal(name, 0, prior_sd, shape=design.shape[1])
            pm.Normal("y", design @ beta, sigma, observed=y)
        precision = design.T @ design / sigma**2 + np.eye(design.shape[1]) / prior_sd**2
        covariance = np.linalg.inv(precision)
        draws = np.random.default_rng(0).multivariate_normal(
            covariance @ design.T @ y / sigma**2, covariance, (chain_count, 1000), method="cholesky"
        )
        posterior = xr.Dataset({name: (("chain", "draw", "column"), draws)})
        # No test may depend on the time limit.
        posterior.attrs["sampling_time"] = np.inf
        return model, xr.DataTree.from_dict({"posterior": posterior})

    return fit_model

"""The report's links and figure, and the layouts of draws that it accepts."""

import nbformat
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from nbclient import NotebookClient
from scipy import stats

from posterior_clinic import diagnose_model
from posterior_clinic.diagnosis.evaluation import set_deadline
from posterior_clinic.diagnosis.graph import ModelGraph
from posterior_clinic.diagnosis.lessons import SECTIONS
from posterior_clinic.diagnosis.posterior import Posterior
from posterior_clinic.diagnosis.space import draw_starts
from posterior_clinic.workshop.lessons import NOTEBOOKS, remove_solutions


def test_each_section_is_in_the_learners_copy():
    missing = set()
    for section in set(SECTIONS.values()):
        path = NOTEBOOKS / f"{section.lesson}.ipynb"
        cells = remove_solutions(nbformat.read(path, as_version=4).cells) if path.exists() else []
        lines = [line for c in cells if c.cell_type == "markdown" for line in c.source.splitlines()]
        if section.heading not in [line.lstrip("# ") for line in lines if line.startswith("#")]:
            missing.add(section)
    assert not missing


@pytest.mark.parametrize("directory", [".", "notebooks", "elsewhere"])
def test_link_is_relative_to_working_directory(directory, tmp_path, monkeypatch):
    (tmp_path / directory).mkdir(exist_ok=True)
    (tmp_path / directory / "11_debugging_models.ipynb").touch()
    monkeypatch.chdir(tmp_path)
    with pm.Model() as model:
        pm.Normal("<b>`y`", pm.Normal("<i>", shape=3), observed=np.zeros((3, 1)))
    page = diagnose_model(model)._repr_html_()
    url = f"{directory}/11_debugging_models.ipynb#Shapes-that-broadcast".removeprefix("./")
    assert (f'<a href="{url}">' in page) == ("<a " in page) == (directory != "elsewhere")
    assert "Shapes that broadcast" in page
    assert "<b>" not in page
    assert "<i>" not in page


def test_first_plot_in_notebook_is_drawn_once_and_later_plots_still_show():
    sources = [
        "from posterior_clinic.diagnosis import Report\nReport([], {}, '').plot()",
        "import matplotlib.pyplot as plt\nplt.plot([1, 2]);",
        "figure = Report([], {}, '').plot()",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    NotebookClient(notebook, kernel_name="python3").execute()
    for cell in notebook.cells:
        assert sum("image/png" in output.get("data", {}) for output in cell.outputs) == 1


def test_draws_are_matched_by_dimension_name():
    with pm.Model(coords={"row": range(2), "column": range(3)}) as model:
        pm.Normal("table", dims=("row", "column"))
    draws = np.random.default_rng(0).normal(size=(2, 50, 2, 3))
    group = xr.Dataset({"table": (("chain", "draw", "row", "column"), draws)})
    diverging = np.zeros((2, 50, 2), dtype=bool)
    diverging[0, :3, 0] = diverging[0, 2:4, 1] = True
    statistics = xr.Dataset({"diverging": (("chain", "draw", "step"), diverging)})
    idata = xr.DataTree.from_dict({"posterior": group.transpose(), "sample_stats": statistics})
    posterior = Posterior(ModelGraph(model), idata, np.random.default_rng(0))
    assert np.array_equal(posterior.draws, draws.reshape(100, 6))
    assert diagnose_model(model, idata).sampler_summary.startswith("4 divergences in 100 draws")


def test_ordered_prior_with_unequal_parts_is_conditioned_on_order():
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        pm.Normal("pair", 0, [1, 5], transform=ordered, initval=[-1, 1])
    draws = draw_starts(ModelGraph(model), np.random.default_rng(0)).draw_prior("pair")
    # E[x | x < y] for centred normals is -var(x) / sd(y - x) times 2 pdf(0).
    expected = -2 * stats.norm.pdf(0) / np.hypot(1, 5)
    assert draws[:, 0].mean() == pytest.approx(expected, abs=4 * stats.sem(draws[:, 0]))


def test_evaluation_stops_at_time_limit(fit_linear_model):
    model, idata = fit_linear_model(np.ones((5, 1)), np.arange(5.0))
    posterior = Posterior(ModelGraph(model), idata, np.random.default_rng(0))
    with set_deadline(-1), pytest.raises(TimeoutError, match="time limit"):
        posterior.compute_log_density(posterior.draws)


def test_wrong_data_is_refused(fit_linear_model):
    model, idata = fit_linear_model(np.ones((5, 1)), np.arange(5.0))
    with pytest.raises(TypeError, match="data must be"):
        diagnose_model(model, idata, data={})
    with pytest.raises(ValueError, match="5, got 4"):
        diagnose_model(model, idata, data=pd.DataFrame({"x": range(4)}))


def test_zero_sum_density_is_evaluated_in_batches(caplog):
    with pm.Model() as model:
        pm.ZeroSumNormal("effect", shape=3)
    starts = draw_starts(ModelGraph(model), np.random.default_rng(0))
    with caplog.at_level("DEBUG", "posterior_clinic.diagnosis.evaluation"):
        log_densities = starts.compute_log_density(starts.draws)
    assert "cannot be vectorised" not in caplog.text
    assert log_densities == pytest.approx(-np.sum(starts.draws**2, axis=1) / 2 - np.log(2 * np.pi))

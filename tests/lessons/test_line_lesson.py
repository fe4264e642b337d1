"""Lesson 4's last section, on files other than its example."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from posterior_clinic import ModelCheckError
from posterior_clinic.line.simulation import TRUTH, simulate_points

LESSON = Path(__file__).parents[2] / "notebooks" / "04_your_own_line.ipynb"


def test_papermill_on_spreadsheet_export_writes_every_output(tmp_path, file_section):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "summary.csv").write_text("earlier")
    table = simulate_points(2, 60, outlier_fraction=0.1)
    table.loc[0, "y"], table.loc[20, "y"] = 500, np.nan
    table["run"] = np.where(table.index < 55, 1, 2)
    table.columns = ["Load ($)", "Stretch ($/mm)", "Error", "run"]
    table.to_csv(tmp_path / "lab.csv", sep=";", decimal=",", index=False)
    parameters = {
        "data_file": "lab.csv",
        "x": "load ($)",
        "y": "stretch ($/mm)",
        "y_error": "error",
        "rows": "run == 1",
        "priors": {"slope_sd": 50},
        "derived": {"stiffness": "1 / slope"},
        "new_x": 0,
        "new_y": [11, 15],
        "output_dir": "out",
    }
    file_section.run_papermill(**parameters)

    output_directory = tmp_path / "out"
    summary = pd.read_csv(output_directory / "summary.csv", index_col=0)
    assert {"mean", "sd", "lower_90", "upper_90", "r_hat", "ess_bulk"} <= set(summary)
    for name, truth in (TRUTH | {"stiffness": 0.5}).items():
        assert abs(summary.loc[name, "mean"] - truth) < 3 * summary.loc[name, "sd"]
    points = pd.read_csv(output_directory / "points.csv")
    np.testing.assert_allclose(points["Load ($)"], table["Load ($)"])
    assert list(points.index[points["p_outlier"].isna()]) == [20, *range(55, 60)]
    assert points.loc[0, "p_outlier"] > 0.99
    predicted_y = pd.read_csv(output_directory / "predicted_y.csv")["y"]
    np.testing.assert_allclose(predicted_y, [summary.loc["intercept", "mean"]], atol=0.05)
    predicted_x = pd.read_csv(output_directory / "predicted_x.csv")["x"]
    np.testing.assert_allclose(predicted_x, [5, 7], atol=0.3)
    with xr.open_datatree(output_directory / "posterior.nc") as saved:
        assert set(saved["posterior"].dims) == {"chain", "draw"}
    assert pd.read_csv(output_directory / "modes.csv")["weight"].sum() == pytest.approx(1)
    assert "stiffness" in (output_directory / "report.txt").read_text("utf-8")
    figure_names = {path.stem for path in output_directory.glob("*.png")}
    assert figure_names == {"data", "traces", "fit", "residuals"}
    archived = output_directory.glob("earlier-*/summary.csv")
    assert [path.read_text() for path in archived] == ["earlier"]


@pytest.mark.parametrize(
    ("parameters", "error_type", "message"),
    [
        ({"data_file": "curve.csv"}, ModelCheckError, "check"),
        ({"data_file": "curve.csv", "y": "stretch"}, ValueError, "stretch"),
        ({"data_file": "missing.csv"}, OSError, "missing.csv"),
    ],
)
def test_no_cell_order_shows_or_saves_previous_fit(
    tmp_path, file_section, read_files, capsys, parameters, error_type, message
):
    simulate_points(0, 30).to_csv(tmp_path / "line.csv", index=False)
    x = np.linspace(0, 10, 60)
    y = np.random.default_rng(0).normal(x**2, 2)
    pd.DataFrame({"x": x, "y": y}).to_csv(tmp_path / "curve.csv", index=False)
    names_before = set(file_section.variables)
    file_section.run_cells(data_file="line.csv", output_dir="out")
    report = (tmp_path / "out" / "report.txt").read_text("utf-8")
    assert report.strip() in capsys.readouterr().out
    saved_files = read_files(tmp_path)

    # The section defines only functions, so no other cell of the lesson can reach its fit.
    new_names = set(file_section.variables) - names_before
    assert all(callable(file_section.variables[name]) for name in new_names)

    file_section.assert_raises_in_every_order(error_type, message, **parameters)
    output = capsys.readouterr().out
    assert report.strip() not in output and "line.csv" not in output
    assert ("Figure" in output) == (error_type is ModelCheckError)
    assert read_files(tmp_path) == saved_files

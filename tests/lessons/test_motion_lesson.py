"""Lesson 5's last section, on a reader's file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from posterior_clinic import ModelCheckError

LESSON = Path(__file__).parents[2] / "notebooks" / "05_your_own_motion.ipynb"


def test_papermill_on_shuffled_export_writes_every_output(tmp_path, file_section):
    rng = np.random.default_rng(0)
    time = rng.permutation(np.linspace(0, 5, 201))
    true_height = 300 + 40 * np.exp(-0.25 * time) * np.cos(8 * time)
    timestamps = pd.Timestamp("2024-03-01 12:00") + pd.to_timedelta(time, "s")
    table = pd.DataFrame(
        {"Clock": timestamps, "Height (mm)": rng.normal(true_height, 0.5), "run": 1}
    )
    table.loc[7, "Height (mm)"], table.loc[198:, "run"] = np.nan, 2
    table.to_csv(tmp_path / "spring.csv", sep=";", decimal=",", index=False)
    parameters = {
        "data_file": "spring.csv",
        "time": "clock",
        "position": "height(mm)",
        "force_law": "oscillator",
        "rows": "run == 1",
        "priors": {"rest": {"mean": 290, "sd": 30}},
        "derived": {"period": "2 * pi / omega"},
        "output_dir": "out",
    }
    file_section.run_papermill(**parameters)

    output_directory = tmp_path / "out"
    summary = pd.read_csv(output_directory / "summary.csv", index_col=0)
    released_columns = ["mean", "sd", "lower_90", "upper_90", "r_hat", "ess_bulk", "ess_tail"]
    assert list(summary) == [*released_columns, "median", "half_width_68"]
    omega = np.hypot(8, 0.25)
    truth = {"omega": omega, "period": 2 * np.pi / omega, "rest": 300, "damping": 0.5, "noise": 0.5}
    for name, value in truth.items():
        assert abs(summary.loc[name, "mean"] - value) < 4 * summary.loc[name, "sd"] < value / 3

    points = pd.read_csv(output_directory / "points.csv")
    np.testing.assert_allclose(points["Height (mm)"], table["Height (mm)"])
    assert list(points.index[points["residual"].isna()]) == [7, 198, 199, 200]
    used = points.dropna()
    np.testing.assert_allclose(used["fitted"] + used["residual"], used["Height (mm)"])
    assert (points["fitted"] - true_height).abs().max() < 0.5

    with xr.open_datatree(output_directory / "posterior.nc") as saved:
        assert set(saved["posterior"].dims) == {"chain", "draw"}
        assert list(saved["posterior"].data_vars) == list(summary.index)
    assert pd.read_csv(output_directory / "laws.csv")["law"][0] == "oscillator"
    stop = pd.read_csv(output_directory / "stop.csv", index_col=0)
    assert stop.loc["position", "mean"] == pytest.approx(300, abs=0.5)
    assert "period" in (output_directory / "report.txt").read_text("utf-8")
    figure_names = {path.stem for path in output_directory.glob("*.png")}
    assert figure_names == {"data", "fit", "residuals", "laws"}


def test_auto_law_pools_runs(tmp_path, file_section):
    rng, time = np.random.default_rng(0), np.linspace(0, 2, 50)
    runs = [
        pd.DataFrame({"time": time, "position": rng.normal(4 - 4 * np.exp(-damping * time), 0.003)})
        for damping in (0.7, 0.8, 0.9)
    ]
    pd.concat(runs, keys=list("abc"), names=["trial", "frame"]).to_csv(tmp_path / "glides.csv")
    file_section.run_cells(data_file="glides.csv", run="trial", force_law="auto", output_dir="out")

    damping = pd.read_csv(tmp_path / "out" / "summary.csv", index_col=0).loc["damping"]
    assert 0.5 < damping["lower_90"] < 0.75 and 0.85 < damping["upper_90"] < 1.1
    assert len(pd.read_csv(tmp_path / "out" / "runs.csv")) == 3
    assert (tmp_path / "out" / "report.txt").read_text("utf-8").startswith("The law viscous")


def test_auto_law_reports_rival(file_section, capsys):
    data_file = Path(__file__).parents[1] / "motion" / "inputs" / "motion_slight_drag.csv"
    file_section.run_cells(data_file=data_file, force_law="auto")
    assert "The law drag fits at least as well" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("parameters", "error_type", "message"),
    [
        ({"data_file": "bounce.csv"}, ModelCheckError, "check"),
        ({"data_file": "bounce.csv", "position": "height"}, ValueError, "height"),
        ({"priors": {"omega": {"median": 1, "sd": 1}}}, ValueError, "omega"),
    ],
)
def test_no_cell_order_shows_or_saves_previous_fit(
    tmp_path, file_section, read_files, capsys, parameters, error_type, message
):
    rng, time = np.random.default_rng(0), np.linspace(0, 2, 80)
    for name, path in {
        "fall": 4.9 * time**2,
        "bounce": 4.9 * (1 - (1 - abs(time - 1)) ** 2),
    }.items():
        table = pd.DataFrame({"time": time, "position": rng.normal(path, 0.005)})
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    names_before = set(file_section.variables)
    file_section.run_cells(
        data_file="fall.csv", force_law="constant_acceleration", output_dir="out"
    )
    report = (tmp_path / "out" / "report.txt").read_text("utf-8")
    assert report.strip() in capsys.readouterr().out
    saved_files = read_files(tmp_path)

    # Besides laws, the section defines only functions, so no other cell can reach its fit.
    new_names = set(file_section.variables) - names_before - {"laws"}
    assert all(callable(file_section.variables[name]) for name in new_names)

    file_section.assert_raises_in_every_order(error_type, message, **parameters)
    output = capsys.readouterr().out
    assert report.strip() not in output
    assert ("Figure" in output) == (error_type is ModelCheckError)
    assert read_files(tmp_path) == saved_files

"""Programs written for release 0.1.0 still run after the three replacements in CHANGELOG.md."""

import ast
import importlib.util
import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest

import helpers
import posterior_clinic
from posterior_clinic.workshop.execution import execute_client, make_client
from posterior_clinic.workshop.lessons import find_lessons, has_tag

REPLACEMENTS = {
    "helpers.fitting": "posterior_clinic",
    "helpers.read_table": "posterior_clinic.read_table",
    "helpers.workshop": "posterior_clinic.workshop",
}

# Every name that the docs and lessons of 0.1.0 use, by module.
RELEASED_NAMES = {
    "helpers": "check_convergence compare_with_exact read_table start_lesson",
    "helpers.ball_drops": "load_balls load_drops",
    "helpers.data": "hogg_table",
    "helpers.diagnostics": "ConvergenceError",
    "helpers.exact": "integrator latent_states least_squares outlier_mixture random_forces",
    "helpers.graphs": "latent_and_integrator_graphs latent_graph",
    "helpers.plots": """
        BLACK BLUE GREEN GREY INTERVAL ORANGE SKY VERMILION band histogram points show traces
    """,
    "helpers.simulation": "simulate_point_mass",
    "helpers.fitting.columns": "select_columns",
    "helpers.fitting.line": "choose_priors fit_line line_model prepare_data",
    "helpers.fitting.line.data": "MIN_POINTS",
    "helpers.fitting.line.figures": "data_figure fit_figure model_graph residual_figure",
    "helpers.fitting.line.simulation": "X_SD simulate_points",
    "helpers.fitting.motion": """
        EXAMPLES LAWS MIN_READINGS MotionFit Unit ar1_log_density build_model compare_laws
        count_gaps describe_motion describe_stop example_recording find_law fit_motion integrate
        law predict_path predict_stop simulate_motion summarise_stop
    """,
    "helpers.fitting.motion.figures": "laws prediction recording residuals",
    "helpers.fitting.results": "point_table summarise write_results",
    "helpers.fitting.sampling": "compile_model",
}

# The calls that they show: (number of positional arguments, keyword arguments).
RELEASED_CALLS = {
    "helpers.read_table": (1, "sheet header_row decimal encoding"),
    "helpers.exact.least_squares": (3, "degree"),
    "helpers.simulation.simulate_point_mass": (1, "dt position rng steps velocity"),
    "helpers.fitting.line.fit_line": (5, "priors seed"),
    "helpers.fitting.motion.Unit": (0, "length positive time"),
    "helpers.fitting.motion.ar1_log_density": (4, ""),
    "helpers.fitting.motion.compare_laws": (3, "priors seed"),
    "helpers.fitting.motion.describe_motion": (3, "priors"),
    "helpers.fitting.motion.find_law": (1, "among"),
    "helpers.fitting.motion.fit_motion": (3, "correlated draws priors seed"),
    "helpers.fitting.motion.integrate": (2, "tolerance initial_position initial_velocity"),
    "helpers.fitting.motion.predict_path": (2, ""),
    "helpers.fitting.motion.simulate_motion": (3, "seed"),
}

SHARED_PARAMETERS = "data_file rows priors output_dir RANDOM_SEED"
RELEASED_PARAMETERS = {4: "x y y_error x_error correlation", 5: "time position force_law"}

LINE_PROGRAM = """
from helpers.fitting.line import fit_line

fit = fit_line(x, y, y_error, x_error, correlation, priors={"slope_sd": 5}, seed=1)
fit.draws["slope"].quantile([0.05, 0.95])
"""

LAW_PROGRAM = """
import pytensor.tensor as pt

from helpers.fitting import motion


@motion.law(omega=motion.Unit(time=-1, positive=True), damping=motion.Unit(time=-1))
def pendulum(x, v, omega, damping):
    return -(omega**2) * pt.sin(x) - damping * v
"""

MOTION_PROGRAM = """
from helpers.fitting import motion
from helpers.fitting.results import summarise

time, position = motion.example_recording("friction", seed=1).to_numpy().T
fit = motion.fit_motion(time, position, "friction", seed=1)
print(summarise(fit.idata))
print(motion.describe_stop(motion.predict_stop(fit)))
"""


def apply_replacements(text):
    for old, new in REPLACEMENTS.items():
        text = text.replace(old, new)
    return text


def run_upgraded_program(program, **variables):
    exec(apply_replacements(program), variables)
    return variables


@pytest.mark.parametrize(
    "name",
    [f"{module}.{name}" for module, names in RELEASED_NAMES.items() for name in names.split()],
)
def test_released_name_resolves(name):
    assert pkgutil.resolve_name(apply_replacements(name)) is not None


@pytest.mark.parametrize("name", RELEASED_CALLS)
def test_released_call_matches_signature(name):
    positional_count, keywords = RELEASED_CALLS[name]
    signature = inspect.signature(pkgutil.resolve_name(apply_replacements(name)))
    signature.bind(*[None] * positional_count, **dict.fromkeys(keywords.split()))


@pytest.mark.parametrize("number", RELEASED_PARAMETERS)
def test_lesson_keeps_released_parameters(number):
    cells = nbformat.read(find_lessons([number])[0], as_version=4).cells
    [source] = [cell.source for cell in cells if has_tag(cell, "parameters")]
    names = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
    assert names >= {*SHARED_PARAMETERS.split(), *RELEASED_PARAMETERS[number].split()}


def test_line_program_recovers_slope():
    table = pkgutil.resolve_name("helpers.data.hogg_table")()
    columns = {"x": "x", "y": "y", "y_error": "sigma_y", "x_error": "sigma_x"}
    arrays = {name: table[column].to_numpy() for name, column in columns.items()}

    fit = run_upgraded_program(LINE_PROGRAM, **arrays, correlation=table["rho_xy"])["fit"]

    # 0.1.0 documents 2.23 ± 0.17, with points 2, 3 and 4 flagged.
    assert fit.draws["slope"].mean() == pytest.approx(2.23, abs=0.17 / 2)
    assert list(np.flatnonzero(fit.flagged) + 1) == [2, 3, 4]
    assert len(fit.p_outlier) == len(fit.residuals) == len(table)
    assert fit.modes["weight"].sum() == pytest.approx(1)
    assert "slope" in fit.idata.posterior


def test_law_program_defines_pendulum():
    variables = run_upgraded_program(LAW_PROGRAM)
    time = np.linspace(0, 2, 20)
    truth = {"initial_position": 0.01, "initial_velocity": 0, "omega": 3, "damping": 0}
    truth |= {"noise": 1e-7, "correlation": 0}

    position = variables["motion"].simulate_motion(variables["pendulum"], time, truth, seed=1)

    # At this amplitude the small-angle solution is accurate to 4e-7.
    np.testing.assert_allclose(position, 0.01 * np.cos(3 * time), atol=2e-6)


def test_motion_program_recovers_deceleration(capsys):
    variables = run_upgraded_program(MOTION_PROGRAM)

    motion, fit = variables["motion"], variables["fit"]
    draws = fit.idata.posterior["deceleration"]
    expected = motion.EXAMPLES["friction"]["deceleration"]
    assert float(draws.mean()) == pytest.approx(expected, abs=4 * float(draws.std()))
    assert len(fit.residuals) == len(variables["time"])
    assert np.isfinite(fit.integrator_error)
    assert {"time", "position"} <= set(motion.predict_stop(fit))
    assert "deceleration" in capsys.readouterr().out


def test_convergence_error_is_the_one_that_fits_raise():
    released = pkgutil.resolve_name("helpers.diagnostics.ConvergenceError")
    assert released is posterior_clinic.ConvergenceError


@pytest.mark.parametrize("name", REPLACEMENTS)
def test_replaced_name_is_removed(name):
    assert importlib.util.find_spec(name) is None
    assert not hasattr(helpers, name.removeprefix("helpers."))


def test_library_imports_beside_user_helpers_module(tmp_path):
    (tmp_path / "helpers.py").write_text("raise AssertionError('helpers was imported')")
    (tmp_path / "table.csv").write_text("x,y\n1,2\n3,4\n")
    program = """
import importlib, pkgutil, posterior_clinic
for module in pkgutil.walk_packages(posterior_clinic.__path__, "posterior_clinic."):
    if not module.name.startswith("posterior_clinic.workshop.") and "__main__" not in module.name:
        importlib.import_module(module.name)
print(int(posterior_clinic.read_table("table.csv")["y"].sum()))
"""
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.stdout == "6\n", result.stderr


def find_imported_packages(path):
    packages = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        match node:
            case ast.Import(names=aliases):
                packages |= {alias.name.partition(".")[0] for alias in aliases}
            case ast.ImportFrom(module=str(module), level=0):
                packages.add(module.partition(".")[0])
    return packages


def test_only_workshop_imports_helpers():
    root = Path(posterior_clinic.__file__).parent
    paths = [path for path in root.rglob("*.py") if "helpers" in find_imported_packages(path)]
    assert {path.relative_to(root).parts[0] for path in paths} == {"workshop"}


# What lessons 4, 5 and 7 of commit 625c399 take from the library, with the keywords that they pass.
LESSON_NAMES = {
    "": "ModelCheckError derive_quantities fit_line(priors,fixed,seed) select_columns(min_rows)"
    " read_table(table_number)",
    ".derived": "check_derived",
    ".report": "format_refusal format_report(idata,tables)",
    ".results": "check_output_directory point_table summarise",
    ".sampling": "compile_model Sampler.with_data Sampler.unconstrain"
    " Sampler.sample(draws,tune,seed)",
    ".line": "choose_priors get_point_columns predict_x predict_y prepare_data LinePriors.table"
    " write_line_results(idata,extra_tables,extra_texts) LineFit.draws LineFit.modes"
    " LineFit.answer_names",
    ".line.figures": "fit_figure model_graph residual_figure",
    ".line.simulation": "simulate_points(cluster_fraction,y_error)",
    ".motion": """
        ACCELERATION EXAMPLES LAWS MIN_READINGS RATE Unit(length,positive,time)
        choose_law(fixed,laws,seed) compare_laws(fixed,laws,priors,seed)
        describe_motion(fixed,priors) describe_stop example_recording(seed) find_law(among)
        fit_motion(fixed,law,priors,seed) integrate label_axes law predict_stop
        simulate_motion(seed) write_motion_results(seed)
    """,
    ".motion.figures": """
        prediction recording residuals runs
    """,
}


@pytest.mark.parametrize("module", LESSON_NAMES)
def test_names_of_earlier_lessons_resolve_and_take_their_keywords(module):
    for call in LESSON_NAMES[module].split():
        name, _, keywords = call.rstrip(")").partition("(")
        value = pkgutil.resolve_name(f"posterior_clinic{module}:{name}")
        if keywords:
            inspect.signature(value).bind_partial(**dict.fromkeys(keywords.split(",")))


@pytest.mark.parametrize("name", ["04_your_own_line", "05_your_own_motion"])
def test_earlier_lesson_runs(name):
    """These are the two lessons of commit 625c399 that call the fits."""
    command = ["git", "show", f"625c399:notebooks/{name}.ipynb"]
    result = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True)
    if result.returncode:
        pytest.skip("needs the git history")
    notebook = nbformat.reads(result.stdout.decode(), as_version=4)
    execute_client(make_client(notebook))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("Flagged rows" in output.get("text", "") for output in outputs)


@pytest.mark.parametrize("page", ["line", "your-own-data"])
def test_guide_programs_run(page, tmp_path, monkeypatch, capsys):
    """These programs are unchanged since commit 625c399."""
    monkeypatch.chdir(tmp_path)
    length = np.linspace(0.2, 1.4, 8)
    period = np.random.default_rng(0).normal(2 * np.pi * np.sqrt(length / 9.81), 0.005)
    np.savetxt(
        "pendulums.csv", np.c_[length, period], "%.4f", ",", header="length,period", comments=""
    )
    text = (Path(__file__).parents[1] / "docs" / f"{page}.md").read_text("utf-8")
    (program,) = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    exec(program, {})
    assert "slope" in capsys.readouterr().out

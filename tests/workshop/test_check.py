"""Failures of `check`. test_install.py covers a successful run."""

import json
import os
import subprocess
import sys
import venv

import nbformat
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from posterior_clinic.cli import main
from posterior_clinic.workshop import WorkshopError
from posterior_clinic.workshop.check import check_kernel
from posterior_clinic.workshop.execution import execute_client, make_client, warm_compile_cache


def test_client_leaves_output_widgets_to_the_kernel():
    """Imitating one writes to the shell socket, which can make the client miss the reply."""
    cell = new_code_cell("import rich.progress\nfor _ in rich.progress.track(range(3)): pass")
    execute_client(client := make_client(new_notebook(cells=[cell])))
    assert client.widget_state and not client.comm_objects


def save_lesson(path, source, **metadata):
    nbformat.write(new_notebook(cells=[new_code_cell(source)], metadata=metadata), path)
    return path


def register_kernel(directory, monkeypatch, python, **env):
    spec = directory / "kernels" / "python3" / "kernel.json"
    spec.parent.mkdir(parents=True)
    argv = [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec.write_text(json.dumps({"argv": argv, "display_name": "Another", "env": env}))
    monkeypatch.setenv("JUPYTER_PATH", str(directory))


def test_check_rejects_unknown_lesson_number(capsys):
    assert main(["check", "99"]) == 1
    assert "There is no lesson 99. The lessons are 0" in capsys.readouterr().err


def test_check_reports_wrong_daft_package(tmp_path):
    (tmp_path / "daft.py").write_text("class DataFrame: ...")
    result = subprocess.run(
        [sys.executable, "-m", "posterior_clinic.workshop", "check"],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "pip install daft-pgm" in result.stderr
    assert "Traceback" not in result.stderr


def test_check_kernel_reports_missing_interpreter(tmp_path, monkeypatch):
    register_kernel(tmp_path, monkeypatch, tmp_path / "deleted" / "python")
    with pytest.raises(WorkshopError, match=r"(?s)does not start.*ipykernel install"):
        check_kernel()


def test_check_kernel_reports_other_environment(tmp_path, monkeypatch):
    builder = venv.EnvBuilder(symlinks=os.name != "nt")
    builder.create(tmp_path / "other")
    python = builder.ensure_directories(tmp_path / "other").env_exe
    register_kernel(tmp_path, monkeypatch, python, PYTHONPATH=os.pathsep.join(sys.path))
    with pytest.raises(WorkshopError, match=r"(?s)runs the Python in .*other.*ipykernel install"):
        check_kernel()


def test_warm_compile_cache_continues_after_failure(tmp_path, monkeypatch, capsys):
    working_directory = tmp_path / "work"
    working_directory.mkdir()
    monkeypatch.chdir(working_directory)
    marker_file = tmp_path / "ran"
    lessons = [
        save_lesson(tmp_path / "01_broken.ipynb", "open('result.csv', 'w').close(); 1 / 0"),
        save_lesson(tmp_path / "03_valid.ipynb", f"open({str(marker_file)!r}, 'w').close()"),
    ]
    with pytest.raises(
        WorkshopError, match="01_broken stopped with ZeroDivisionError"
    ) as error_info:
        warm_compile_cache(lessons)

    output = capsys.readouterr()
    assert "03_valid" not in str(error_info.value)
    assert "\r" not in output.err
    assert marker_file.exists()
    assert not list(working_directory.iterdir())


def test_warm_compile_cache_applies_warm_up_parameters(tmp_path):
    cells = [
        new_code_cell("COUNT = 200", metadata={"tags": ["parameters"]}),
        new_code_cell("assert COUNT == 2"),
    ]
    metadata = {"posterior_clinic": {"warm_up_parameters": {"COUNT": 2}}}
    cells.append(new_code_cell(f"open({str(tmp_path / 'ran')!r}, 'w').close()"))
    nbformat.write(new_notebook(cells=cells, metadata=metadata), tmp_path / "01_long.ipynb")
    warm_compile_cache([tmp_path / "01_long.ipynb"])
    assert (tmp_path / "ran").exists()


@pytest.mark.skipif(os.name == "nt", reason="sends SIGINT")
def test_interrupt_stops_every_kernel(tmp_path):
    source = (
        f"import os, signal, time; open({str(tmp_path)!r} + f'/pid-{{os.getpid()}}', 'w').close()\n"
        f"os.kill({os.getpid()}, signal.SIGINT); time.sleep(60)\n"
        f"open({str(tmp_path / 'ran')!r}, 'w')"
    )
    with pytest.raises(KeyboardInterrupt):
        warm_compile_cache([save_lesson(tmp_path / "01_slow.ipynb", source)])
    (pid_file,) = tmp_path.glob("pid-*")
    assert not psutil.pid_exists(int(pid_file.name.removeprefix("pid-")))
    assert not (tmp_path / "ran").exists()

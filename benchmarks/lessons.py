"""`posterior-clinic check` with an empty cache, then whole lessons with the cache it filled."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import nbformat
import pandas as pd
from nbformat.v4 import new_code_cell

from benchmarks.scoring import format_rounded
from benchmarks.worker import get_cache_variables
from posterior_clinic.workshop.check import VERDICT
from posterior_clinic.workshop.execution import make_client
from posterior_clinic.workshop.lessons import find_lessons

TIMED_LESSON_NUMBERS = (0, 1, 2, 3, 4, 5)


def time_lessons() -> pd.DataFrame:
    """Seconds for the check, and for each lesson from starting the kernel to the last solution."""
    with TemporaryDirectory() as cache:
        environment = os.environ | get_cache_variables(Path(cache))
        rows = {title: [format_rounded(s), "", ""] for title, s in _time_check(environment).items()}
        for path in find_lessons(TIMED_LESSON_NUMBERS):
            profile = _profile_lesson(path, cache, environment)
            rows[f"Lesson {int(path.name[:2])}, warm"] = [
                format_rounded(profile["total"]),
                f"{profile.get('compiling', 0) / profile['total']:.0%}",
                format_rounded(profile["memory"]),
            ]
    return pd.DataFrame(rows, index=["Seconds", "Compiling", "Peak memory, GB"]).T.rename_axis(
        "Run"
    )


def _time_check(environment: dict[str, str]) -> dict[str, float]:
    command = [sys.executable, "-m", "posterior_clinic.workshop", "check"]
    seconds, start_time = {}, perf_counter()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            if line.strip() == VERDICT:
                seconds["`check`, cold, to its verdict"] = perf_counter() - start_time
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return seconds | {"`check`, cold, to the end": perf_counter() - start_time}


def _profile_lesson(path: Path, directory: str, environment: dict[str, str]) -> pd.Series:
    """The seconds in all and by activity, and the peak memory."""
    notebook = nbformat.read(path, as_version=4)
    # Each imports for itself, since a lesson may have its own use for the name.
    begin, end = (
        new_code_cell(f"from benchmarks import profiler; profiler.{call}()")
        for call in ["start_profiling", "print_profile"]
    )
    notebook.cells = [begin, *notebook.cells, end]
    start_time = perf_counter()
    make_client(notebook).execute(cwd=directory, env=environment)
    profile = pd.Series({"total": perf_counter() - start_time, **json.loads(end.outputs[0].text)})
    print(path.stem, profile.round(1).to_dict(), flush=True)
    return profile

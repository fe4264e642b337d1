"""Makes nbmake check each lesson's claims in the kernel that has just run the lesson."""

import tempfile
from pathlib import Path

import nbformat
import pytest
from hypothesis import settings
from nbmake.pytest_items import NotebookItem

from posterior_clinic.workshop.lessons import set_parameters

CLAIMS = Path(__file__).parent / "tests" / "claims"

collect_ignore = [str(CLAIMS)]
settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--lesson-seed", type=int, help="run the lessons with this RANDOM_SEED")


@pytest.hookimpl(trylast=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    """Point nbmake at a copy of the lesson that ends with its claims."""
    if not isinstance(item, NotebookItem):
        return
    notebook = nbformat.read(item.path, as_version=4)
    if (seed := item.config.getoption("lesson_seed")) is not None:
        set_parameters(notebook, RANDOM_SEED=seed)

    claims = CLAIMS / f"{item.path.stem}.py"
    if not claims.exists():
        pytest.fail(f"Every lesson needs its claims: write tests/claims/{claims.name}")
    notebook.cells.append(
        nbformat.v4.new_code_cell(
            f"import sys\nsys.path.insert(0, {str(CLAIMS)!r})\nfrom harness import run_claims\n"
            f"run_claims({str(claims)!r}, {str(item.path)!r}, dict(globals()))"
        )
    )
    # As in `make_client`: imitating Output widgets can make nbclient hang.
    patch = pytest.MonkeyPatch()
    patch.setattr("nbclient.client.OutputWidget", None)
    item.addfinalizer(patch.undo)
    directory = tempfile.TemporaryDirectory()
    item.addfinalizer(directory.cleanup)
    item.filename = str(Path(directory.name) / item.path.name)
    nbformat.write(notebook, item.filename)

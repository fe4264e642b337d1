import symtable
from itertools import permutations

import nbformat
import papermill
import pytest

from posterior_clinic.workshop.lessons import has_tag

FILE_HEADING = "## Fitting your own file"


def find_assigned_names(source):
    symbols = symtable.symtable(source, "cell", "exec").get_symbols()
    return {symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()}


class FileSection:
    """Lesson 4 or 5, with only its set-up and the section that fits a reader's file."""

    def __init__(self, lesson):
        self.notebook = nbformat.read(lesson, as_version=4)
        cells = self.notebook.cells
        first_lines = [cell.source.partition("\n")[0] for cell in cells]
        setup_end = 1 + next(i for i, cell in enumerate(cells) if has_tag(cell, "parameters"))
        section = cells[first_lines.index(FILE_HEADING) : first_lines.index("## Exercises")]
        self.notebook.cells = cells[:setup_end] + section
        self.sources = [cell.source for cell in section if cell.cell_type == "code"]

        # The copy stands for the whole lesson only if no later cell rebinds a name of the set-up.
        setup = [cell.source for cell in cells[:setup_end] if cell.cell_type == "code"]
        later = [cell.source for cell in cells[setup_end:] if cell.cell_type == "code"]
        assert not find_assigned_names("\n".join(setup)) & find_assigned_names("\n".join(later))

        # The first cell, start_lesson, would change this process's global settings.
        self.variables = {}
        exec("\n".join(setup[1:]), self.variables)

    def run_papermill(self, **parameters):
        nbformat.write(self.notebook, "lesson.ipynb")
        papermill.execute_notebook("lesson.ipynb", "run.ipynb", parameters)

    def run_cells(self, **parameters):
        """Run the section in this process."""
        self.variables |= parameters
        exec("\n".join(self.sources), self.variables)

    def collect_errors(self, order):
        """Run the cells at the indices in `order`, continuing after an error as a reader can."""
        errors = []
        for index in order:
            try:
                exec(self.sources[index], self.variables)
            except Exception as error:
                errors.append(error)
        return errors

    def assert_raises_in_every_order(self, error_type, message, **parameters):
        self.variables |= parameters
        for order in permutations(range(len(self.sources))):
            (error,) = self.collect_errors(order)
            assert isinstance(error, error_type) and message in str(error)


@pytest.fixture
def file_section(request, tmp_path, monkeypatch):
    """The FileSection of the test module's LESSON, with tmp_path as the working directory."""
    monkeypatch.chdir(tmp_path)
    return FileSection(request.module.LESSON)


@pytest.fixture
def read_files():
    def read_directory(directory):
        return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}

    return read_directory

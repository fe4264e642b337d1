"""Run notebooks in temporary directories, to fill the compile cache."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import nbformat
import zmq
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat import NotebookNode
from traitlets.config import Config

from posterior_clinic.progress import show_progress
from posterior_clinic.workshop import WorkshopError
from posterior_clinic.workshop.copies import read_supporting_files, write_new_file
from posterior_clinic.workshop.lessons import set_parameters

# Each kernel needs 1 to 2 GB.
MAX_KERNEL_COUNT = 3
FAILURE_ADVICE = (
    "Install the locked versions into a new environment, as docs/installing.md describes, "
    "and check again. If it still fails, send this message to your instructor."
)


def make_client(notebook: NotebookNode) -> NotebookClient:
    """Return a client that will run `notebook` in the python3 kernel."""
    # An unencrypted kernel prints a warning across the progress bar.
    encryption = "auto" if zmq.has("curve") else "disabled"
    config = Config(KernelManager={"transport_encryption": encryption})
    client = NotebookClient(notebook, kernel_name="python3", config=config)
    # nbclient's imitation of Output widgets, such as PyMC's progress bars, writes to the socket on
    # which it awaits a cell's reply. On a busy machine it then misses the reply, and hangs.
    client.widget_registry.clear()
    return client


def execute_client(client: NotebookClient, stderr: int | None = None) -> None:
    """Run `client` in a temporary directory that contains the lessons' supporting files."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        for name, content in read_supporting_files().items():
            write_new_file(directory / name, content)
        # Idle BLAS threads would spin on the cores that the other kernels need.
        client.execute(cwd=directory, stderr=stderr, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})


def warm_compile_cache(lessons: Sequence[Path]) -> None:
    """Run `lessons`, several at once, with the solutions that compile the exercises' models."""
    clients = {}
    for path in lessons:
        notebook = nbformat.read(path, as_version=4)
        settings = notebook.metadata.get("posterior_clinic", {})
        set_parameters(notebook, **settings.get("warm_up_parameters", {}))
        clients[path.stem] = make_client(notebook)

    cells = [cell for client in clients.values() for cell in client.nb.cells]
    cell_count = sum(cell.cell_type == "code" and bool(cell.source.strip()) for cell in cells)
    kernel_count = min(os.process_cpu_count() or 1, MAX_KERNEL_COUNT)
    with (
        show_progress(total=cell_count, desc="Running cells") as bar,
        ThreadPoolExecutor(kernel_count) as pool,
    ):
        for client in clients.values():
            client.on_cell_executed = lambda **_: bar.update()
        try:
            failures = list(filter(None, pool.map(_run_lesson, clients, clients.values())))
        except KeyboardInterrupt:
            pool.shutdown(wait=False, cancel_futures=True)
            for client in clients.values():
                _cancel_lesson(client)
            raise
    if failures:
        raise WorkshopError("\n\n".join([*failures, FAILURE_ADVICE]))


def _run_lesson(name: str, client: NotebookClient) -> str | None:
    """Return a description of the failure, if there is one."""
    try:
        # A cell's errors arrive as messages. The process's own stderr has only shutdown warnings.
        execute_client(client, stderr=subprocess.DEVNULL)
    except CellExecutionError as error:
        return f"{name} stopped with {error.ename}: {error.evalue}"
    except DeadKernelError:
        return f"{name}'s kernel died. Close other programs to free 2 GB."
    return None


def _cancel_lesson(client: NotebookClient) -> None:
    # A kernel that has not started yet has no process, and will skip every cell instead.
    client.nb.cells.clear()
    with suppress(AttributeError):
        client.km.provisioner.process.kill()  # type: ignore[union-attr]

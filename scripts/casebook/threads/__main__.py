"""Print the report on each thread's faulty and fixed model, for a reader to judge."""

import pkgutil
import sys
from collections.abc import Callable
from importlib import import_module

import numpy as np
import pymc as pm

from posterior_clinic import diagnose_model
from scripts.casebook import threads

SEED = 0


def format_report(build_model: Callable[[np.random.Generator], pm.Model]) -> str:
    """Sample as a user would, and diagnose without draws if that fails."""
    model = build_model(np.random.default_rng(SEED))
    try:
        idata = pm.sample(model=model, chains=4, cores=1, random_seed=SEED, quiet=True)
    except Exception as error:  # a faulty model can raise any type of error
        return f"Sampling raised {type(error).__name__}.\n{diagnose_model(model, seed=SEED)}"
    return str(diagnose_model(model, idata, seed=SEED))


def main() -> None:
    all_names = [info.name for info in pkgutil.iter_modules(threads.__path__)]
    for name in sys.argv[1:] or [name for name in all_names if name != "__main__"]:
        case = import_module(f"{threads.__name__}.{name}")
        print(f"# {name}: {case.URL}\n\n{case.__doc__}", flush=True)
        print(f"## Faulty\n\n{format_report(case.build_faulty_model)}\n", flush=True)
        print(f"## Fixed\n\n{format_report(case.build_fixed_model)}\n", flush=True)


if __name__ == "__main__":
    main()

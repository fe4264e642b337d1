"""Effective draws per second, once everything is compiled."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from benchmarks import cases
from benchmarks.case import Case
from benchmarks.peers import ours
from benchmarks.scoring import ASSUMED_ESS, format_range, format_rounded, score_run
from benchmarks.worker import TimedRun, run_peer, time_run
from posterior_clinic import plotting

OURS = "Ours"
PEERS = {
    "motion": {
        "stan": "Stan",
        "plain_pymc": "Plain PyMC",
        "odeint": "odeint, DEMetropolisZ",
        "numpyro_diffrax": "NumPyro, diffrax",
    },
    "line": {"stan": "Stan", "plain_pymc": "Plain PyMC", "ensemble": "emcee"},
    "process_noise": {"sampled_states": "Sampling the states", "extras": "pymc-extras"},
}
# A peer is stopped once it has had this many seconds, and is sure to be this many times slower.
MIN_TIMEOUT = 15
TIMEOUT_RATIOS = {"motion": 21, "line": 11, "process_noise": 11}
# Above this many points, where a run takes minutes, only the previous size's fastest peer runs.
MAX_SIZE_FOR_EVERY_PEER = 10_000


def generate_cases(model: str) -> Iterator[Case]:
    if model == "motion":
        yield from (cases.make_motion_case(law, n) for n in (167, 10_000) for law in cases.TRUTHS)
        if cases.PENDULUM_FILE.exists():
            yield cases.make_pendulum_case()
    elif model == "line":
        yield from map(cases.make_line_case, (1000, 10_000, 100_000))
    else:
        yield cases.make_process_noise_case(100)


def measure_throughput(model: str, seeds: list[int], cache: Path) -> pd.DataFrame:
    """A row for each case, peer and seed."""
    tables: list[pd.DataFrame] = []
    for case in generate_cases(model):
        peers = PEERS[model]
        if case.title == "pendulum":
            peers = {"stan": peers["stan"]}
        elif case.size > MAX_SIZE_FOR_EVERY_PEER:
            measured = tables[-1]["speed"].where(tables[-1]["verdict"] == "ok", 0)
            speeds = measured.groupby(tables[-1]["peer"]).median().drop(OURS)
            peers = {module: peer for module, peer in peers.items() if peer == speeds.idxmax()}
        tables.append(_measure_case(case, peers, seeds, cache))
    return pd.concat(tables, ignore_index=True)


def _measure_case(case: Case, peers: dict[str, str], seeds: list[int], cache: Path) -> pd.DataFrame:
    def score_runs(peer: str, runs: list[TimedRun]) -> pd.DataFrame:
        table = pd.DataFrame([score_run(run, case.reference) for run in runs])
        table = table.assign(case=f"{case.title}, {case.size:,}", peer=peer)
        print(table.to_string(header=False, index=False), flush=True)
        return table

    sample = getattr(ours, case.model)(case)  # the reference fit has compiled it
    tables = [score_runs(OURS, [time_run(sample, seed) for seed in seeds])]
    seconds = TIMEOUT_RATIOS[case.model] * ASSUMED_ESS / tables[0]["speed"].median()
    timeout = math.ceil(np.fmax(MIN_TIMEOUT, seconds))
    for module, peer in peers.items():
        tables.append(score_runs(peer, run_peer(module, case, seeds, timeout, cache)))
    return pd.concat(tables)


def format_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Each peer's speed, and after it how many times as fast we are."""
    cells: dict[str, dict[str, str]] = {}
    for (case, peer), runs in rows.groupby(["case", "peer"], sort=False):
        our_speed = rows.query("case == @case and peer == @OURS")["speed"].median()
        good = runs.query("verdict == 'ok'")["speed"].tolist()
        notes = [
            f"{n} {verdict}"
            for verdict, n in runs["verdict"].value_counts().items()
            if verdict != "ok"
        ]
        if good:
            ratio = [] if peer == OURS else [f"**{format_rounded(our_speed / np.median(good))}×**"]
            text = ", ".join([format_range(good), *ratio, *notes])
        elif not math.isnan(bound := runs["speed"].max()):
            text = f"< {format_rounded(bound)}, **> {format_rounded(our_speed / bound)}×**"
        else:
            text = ", ".join(notes)
        cells.setdefault(case, {})[peer] = text
    seconds = rows.query("peer == @OURS").groupby("case")["seconds"].median().map(format_rounded)
    return (
        pd.DataFrame(cells)
        .T.fillna("")
        .assign(**{"Our seconds": seconds})
        .rename_axis("Posterior, points")
    )


def plot_speeds(rows: pd.DataFrame, path: Path) -> None:
    plt.rcParams.update(plotting.STYLE)
    order = list(rows["case"].unique())
    figure, ax = plt.subplots(figsize=(9, 1.8 + 0.4 * len(order)))
    colours = [
        plotting.BLUE,
        plotting.VERMILION,
        plotting.GREEN,
        plotting.ORANGE,
        plotting.PURPLE,
        plotting.GREY,
        plotting.SKY,
        plotting.BLACK,
    ]
    for number, (peer, runs) in enumerate(rows.groupby("peer", sort=False)):
        style: dict[str, Any] = {
            "color": colours[number],
            "marker": "osD^vPXh"[number],
            "linestyle": "none",
            "markersize": 8,
        }
        for verdict, fill in [("ok", "full"), ("timed out", "none")]:
            speeds = runs[runs["verdict"] == verdict].groupby("case")["speed"].median()
            heights = [
                order.index(case) + 0.05 * (number - 3) * (number > 0) for case in speeds.index
            ]
            ax.plot(
                speeds, heights, fillstyle=fill, label=peer if verdict == "ok" else None, **style
            )
    ax.set(xscale="log", xlabel="smallest ESS per second (hollow: stopped, so slower than this)")
    ax.set_yticks(range(len(order)), order)
    ax.invert_yaxis()
    ax.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside upper center", ncols=4)
    figure.savefig(path)

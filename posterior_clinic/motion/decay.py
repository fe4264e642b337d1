"""How fast an oscillation decays, measured on each draw's path whatever the law."""

from dataclasses import dataclass

import numpy as np

from posterior_clinic.arrays import Floats, Indices
from posterior_clinic.motion.emulation import fit_emulator
from posterior_clinic.motion.integrator import Solver, solve_path
from posterior_clinic.motion.problem import HORIZON_FACTOR, MotionProblem

DECAY_NAMES = ("decay_rate", "quality_factor")
# Two successive swings give a rate.
MIN_TURN_COUNT = 3
# As fractions of the positions' range: the integrator's tolerance for a path that turns often,
# and the least for one that is so heavily damped that its later swings are minute.
TOLERANCE, MIN_TOLERANCE = 1e-7, 1e-13
# A polynomial in the draws stands for the rate if its rms error is this fraction of the rate's sd.
MAX_EMULATION_ERROR = 0.1


@dataclass(frozen=True, eq=False)
class Oscillation:
    """The angular frequency of a problem's best path, and how to integrate paths like it.

    The turns between `begin` and `end` are measured. `begin` avoids the best path's turns, so the
    rate is continuous in the draws, also for a release from rest.
    """

    problem: MotionProblem
    solver: Solver
    begin: float
    end: float
    omega: float

    def compute_decay_rates(self, starts: Floats) -> Floats | None:
        """The decay rate for each row of `starts`, or None if any path is overdamped."""
        if self.problem.dynamics.is_reversible(starts[0]):
            return np.zeros(len(starts))

        def measure_rates(indices: Indices) -> Floats:
            return np.array([*map(self.measure_rate, starts[indices])])

        if emulate := fit_emulator(measure_rates, starts, lambda r: MAX_EMULATION_ERROR * r.std()):
            return emulate(starts)
        rates = np.empty(len(starts))
        for index, start in enumerate(starts):
            rates[index] = self.measure_rate(start)
            if np.isnan(rates[index]):
                return None
        return rates

    def measure_rate(self, start: Floats) -> float:
        """The decay rate of one path, or NaN if it is overdamped."""
        times, positions = _find_turns(self.solver, start, self.end)
        first = np.searchsorted(times, self.begin)
        if len(times) - first < MIN_TURN_COUNT:
            return np.nan
        return measure_decay_rate(times[first:], positions[first:], self.problem.times[-1])


def find_oscillation(problem: MotionProblem, start: Floats) -> Oscillation | None:
    """The oscillation of the path from `start`, or None if it has under MIN_TURN_COUNT turns."""
    if not problem.dynamics.depends_on("x"):
        return None
    duration, length = problem.times[-1], problem.scales.length
    times, _ = _find_turns(solver := problem.make_solver(TOLERANCE * length), start, duration)
    if len(times) < 2 * MIN_TURN_COUNT:
        horizon = HORIZON_FACTOR * duration
        solver = problem.make_solver(MIN_TOLERANCE * length, horizon)
        times, positions = _find_turns(solver, start, horizon)
        if len(times) < MIN_TURN_COUNT:
            return None
        count = max(np.searchsorted(times, duration), MIN_TURN_COUNT + 1)
        times, ratio = times[:count], abs(np.diff(positions[:count])).min() / length
        solver = problem.make_solver(max(TOLERANCE * ratio**2, MIN_TOLERANCE) * length, horizon)
    half_period = float(np.diff(times).mean())
    is_start_near_turn = abs(times[0] / half_period - 0.5) > 0.25
    begin = half_period / 2 if is_start_near_turn and len(times) > MIN_TURN_COUNT else 0.0
    end = max(times[-1] + half_period / 2, 2 * times[MIN_TURN_COUNT - 1])
    return Oscillation(problem, solver, begin, end, np.pi / half_period)


def measure_decay_rate(times: Floats, positions: Floats, duration: float) -> float:
    """The mean fall of log(amplitude) from time 0, until it has halved or until `duration`.

    `times` and `positions` are those of the turning points.
    """
    middles, logs = (times[1:] + times[:-1]) / 2, np.log(abs(np.diff(positions)))
    slopes = np.diff(logs) / np.diff(middles)
    # The log amplitude is piecewise linear, and its first and last pieces are continued.
    nodes = np.concatenate([[0], middles, [max(duration, middles[-1])]])
    first, last = logs[0] - slopes[0] * middles[0], logs[-1] + slopes[-1] * (nodes[-1] - nodes[-2])
    falls = first - np.concatenate([[first], logs, [last]])
    if index := np.argmax(falls >= np.log(2)):
        pair = slice(index - 1, index + 1)
        duration = min(duration, np.interp(np.log(2), falls[pair], nodes[pair]))
    return float(np.interp(duration, nodes, falls) / duration)


def _find_turns(solver: Solver, start: Floats, end: float) -> tuple[Floats, Floats]:
    """The times and positions at which the velocity changes sign."""
    path = solve_path(solver, start, end)
    velocities = path.c[-2]
    (steps,) = np.nonzero(np.diff(velocities > 0))
    fractions = velocities[steps] / (velocities[steps] - velocities[steps + 1])
    times = path.x[steps] + fractions * (path.x[steps + 1] - path.x[steps])
    positions = path(times)
    # A smaller swing may be the integrator's error.
    is_resolved = abs(np.diff(positions)) > 1000 * solver.tolerance
    count = 1 + np.cumprod(is_resolved).sum()
    return times[:count], positions[:count]

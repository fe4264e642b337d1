"""What a check yields: a finding with its evidence, or the reason why it could not run."""

import itertools
import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from posterior_clinic.arrays import Floats, Mask
from posterior_clinic.diagnosis.lessons import SECTIONS, Section

logger = logging.getLogger(__name__)

MAX_LISTED_NAMES = 8
PRIOR_CODES = ("prior_data_conflict", "prior_unchanged")
MISFIT_CODES = ("likelihood_mismatch", "residual_pattern", "dispersion_mismatch", "outliers")
POSTERIOR_CODES = ("non_identifiable", "multimodal", "funnel", "prior_bound", "not_converged")
#: The codes whose checks need draws, at least in part.
DRAW_CODES = ("unscaled_predictor", *POSTERIOR_CODES, *PRIOR_CODES, *MISFIT_CODES)


@dataclass(frozen=True)
class Evidence:
    """The data of one panel. A series is its values in a histogram, and otherwise (x, y)."""

    kind: Literal["bars", "histogram", "lines", "points"]
    series: Mapping[str, tuple[ArrayLike, ...]]
    x_label: str
    y_label: str

    @classmethod
    def from_rows(cls, values: Floats, is_marked: Mask, label: str, y_label: str) -> Self:
        """Values against their row, with some of them marked as `label`."""
        rows = np.arange(is_marked.size)
        masks = {"others": ~is_marked, label: is_marked}
        series = {name: (rows[mask], values[mask]) for name, mask in masks.items()}
        return cls("points", series, "row", y_label)


@dataclass(frozen=True)
class Finding:
    """One fault of a model.

    Attributes
    ----------
    code
        The kind of fault, such as ``"funnel"``.
    variables
        The model's names for the variables concerned, without indices.
    explanation
        The evidence in numbers, and what to try.
    fix
        The change to make, as a line of PyMC. Empty where no one line would do.
    section
        The section of the lesson that teaches it.
    evidence
        What `Report.plot` draws, if anything.
    rows
        The observations concerned, as indices from 0 into the flattened data.
    symptoms
        The (code, variable) pairs of the other findings that this one explains.
    """

    code: str
    variables: tuple[str, ...]
    explanation: str
    fix: str
    section: Section
    evidence: Evidence | None = field(repr=False, compare=False)
    rows: tuple[int, ...] = ()
    symptoms: frozenset[tuple[str, str]] = field(default=frozenset(), repr=False)

    @property
    def message(self) -> str:
        """The explanation, the fix and the section, as one paragraph."""
        fix = f" Try `{self.fix}`." if self.fix else ""
        return f"{self.explanation}{fix} See {self.section}."


class Skip(NamedTuple):
    """The checks for `codes` could not run, or ran only in part."""

    codes: tuple[str, ...]
    reason: str


class Advice(NamedTuple):
    """What to try, the line of PyMC that does it, and the key in `SECTIONS` that teaches it."""

    text: str
    fix: str = ""
    topic: str = ""


type Results = Iterator[Finding | Skip]


def create_finding(
    code: str,
    variables: Iterable[str],
    text: str,
    evidence: Evidence | None = None,
    rows: Iterable[int] = (),
    *,
    fix: str = "",
    topic: str = "",
    symptoms: tuple[Iterable[str], Iterable[str]] = ((), ()),
) -> Finding:
    """A finding that names each variable once.

    `topic` is a key of `SECTIONS`, by default `code`. `symptoms` holds some codes and some
    variables: a finding with one of each is left out of the report.
    """
    return Finding(
        code,
        tuple(dict.fromkeys(variables)),
        text,
        fix,
        SECTIONS[topic or code],
        evidence,
        tuple(map(int, rows)),
        frozenset(itertools.product(*symptoms)),
    )


def describe_error(error: Exception) -> str:
    """The first line of an exception, as the reason for a skip. Its traceback is logged."""
    logger.debug("A check could not run.", exc_info=error)
    return f"{type(error).__name__}: {str(error).strip().partition('\n')[0].rstrip('.')}"


def format_names(names: Iterable[str]) -> str:
    """List distinct names, as in "a, b and c"."""
    parts = list(dict.fromkeys(names))
    if len(parts) > MAX_LISTED_NAMES:
        parts[MAX_LISTED_NAMES - 1 :] = [f"{len(parts) - MAX_LISTED_NAMES + 1:,} more"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def format_p_value(p_value: float) -> str:
    return "p < 1e-12" if p_value < 1e-12 else f"p = {p_value:.1g}"

"""Evaluate PyTensor graphs with NumPy on batches of points, so that nothing is compiled."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_with_updates
from pymc.pytensorf import find_rng_nodes
from pytensor.compile.mode import Mode
from pytensor.compile.ops import FromFunctionOp
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import ancestors, clone_replace, node_rewriter, rewrite_graph, vectorize_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.link.vm import VMLinker
from pytensor.scan.op import Scan
from pytensor.tensor.rewriting.basic import constant_folding
from pytensor.tensor.rewriting.blockwise import local_blockwise_alloc
from pytensor.tensor.rewriting.subtensor import local_blockwise_inc_subtensor
from pytensor.tensor.shape import Shape
from pytensor.tensor.special import LogSumExp

logger = logging.getLogger(__name__)

# A batch holds about this many elements of the graph's largest array, to bound memory.
BATCH_ELEMENT_COUNT = 500_000
# PyTensor loops over the points in some ops, and the deadline is checked only between batches.
MAX_BATCH_SIZE = 400
# The rewrites that the samplers' log densities rely on to avoid overflow.
REWRITES = ("lower_xtensor", "canonicalize", "stabilize", "local_check_parameter_to_ninf_switch")
# A matrix with this many elements takes about a millisecond to factorise.
MIN_EXPENSIVE_ELEMENT_COUNT = 10_000

_deadline = ContextVar("deadline", default=math.inf)


@contextmanager
def set_deadline(deadline: float) -> Iterator[None]:
    """Make each `BatchFunction` raise TimeoutError once `time.thread_time` exceeds `deadline`."""
    token = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(token)


def check_deadline() -> None:
    if time.thread_time() > _deadline.get():
        raise TimeoutError("the report's time limit was reached")


def is_user_op(op: Any) -> bool:
    """Whether an op wraps the user's own code."""
    package = type(op).__module__.partition(".")[0]
    return isinstance(op, FromFunctionOp) or package not in ("pytensor", "pymc")


@node_rewriter([pt.softplus, pt.log1mexp, pt.clip, pt.second, LogSumExp])
def _expand_slow_ops(fgraph: Any, node: Any) -> list[Any]:
    """Replace the ops that PyTensor's Python backend evaluates one element or point at a time."""
    x, *others = node.inputs
    if isinstance(node.op, LogSumExp):
        return inline_ofg_node(node)
    if node.op == pt.clip:
        return [pt.minimum(pt.maximum(x, others[0]), others[1]).astype(node.outputs[0].dtype)]
    if node.op == pt.second:
        return [pt.switch(x, others[0], others[0])]
    if node.op == pt.softplus:
        return [pt.maximum(x, 0) + pt.log1p(pt.exp(-abs(x)))]
    return [pt.switch(x < -np.log(2), pt.log1p(-pt.exp(x)), pt.log(-pt.expm1(x)))]


@node_rewriter([Shape])
def _fold_static_shape(fgraph: Any, node: Any) -> list[Any] | None:
    """A symbolic shape gains a batch axis, which breaks graphs such as `ZeroSumNormal`'s."""
    shape = node.inputs[0].type.shape
    return None if None in shape else [pt.constant(shape, dtype="int64")]


class BatchFunction:
    """A graph as a function whose inputs and outputs have a leading batch axis.

    Attributes
    ----------
    element_count
        The size of the graph's largest array whose shape is known.
    is_expensive
        Whether each point costs milliseconds: the graph has a loop, the user's own op, or a large
        matrix to factorise.
    """

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        self._inputs = list(inputs)
        rewritten: Any = rewrite_graph(
            clone_replace(list(outputs)),
            include=REWRITES,
            custom_rewrite=in2out(_expand_slow_ops, _fold_static_shape, constant_folding),
        )
        self._outputs = list(rewritten)
        variables = list(ancestors(self._outputs))
        self.element_count = max(map(_count_elements, variables))
        ops = [getattr(v.owner.op, "core_op", v.owner.op) for v in variables if v.owner]
        self.is_expensive = any(isinstance(op, Scan) or is_user_op(op) for op in ops) or (
            self.element_count >= MIN_EXPENSIVE_ELEMENT_COUNT
            and any(type(op).__name__ == "Cholesky" for op in ops)
        )
        self._vectorized: Callable[..., list[Any]] | None = None
        self._scalar: Callable[..., list[Any]] | None = None

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        arrays = tuple(a.astype(v.dtype) for a, v in zip(arrays, self._inputs, strict=True))
        size = np.clip(BATCH_ELEMENT_COUNT // self.element_count, 1, MAX_BATCH_SIZE)
        size = 1 if self.is_expensive else size
        batches = [
            self._evaluate_batch([array[start : start + size] for array in arrays])
            for start in range(0, len(arrays[0]), size)
        ]
        return [np.concatenate(parts) for parts in zip(*batches, strict=True)]

    def _evaluate_batch(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        check_deadline()
        if self._scalar is None and not self.is_expensive:
            try:
                self._vectorized = self._vectorized or self._link_vectorized()
                # An output that depends on no input has no batch axis.
                return [
                    np.broadcast_to(value, (len(arrays[0]), *value.shape[value.ndim - out.ndim :]))
                    for value, out in zip(self._vectorized(*arrays), self._outputs, strict=True)
                ]
            except Exception:
                logger.debug("The graph cannot be vectorised, so it is looped over.", exc_info=True)
        self._scalar = self._scalar or _link_function(self._inputs, self._outputs)
        values = [self._scalar(*point) for point in zip(*arrays, strict=True)]
        return [np.array(parts) for parts in zip(*values, strict=True)]

    def _link_vectorized(self) -> Callable[..., list[Any]]:
        batched = {v: pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in self._inputs}
        # These replace loops over the batch, such as those in the ordered transform.
        outputs: Any = rewrite_graph(
            vectorize_graph([*self._outputs], batched),
            include=(),
            custom_rewrite=in2out(local_blockwise_alloc, local_blockwise_inc_subtensor),
        )
        return _link_function(list(batched.values()), list(outputs))


def build_simulator(
    inputs: Sequence[Any], outputs: Sequence[Any], rng: np.random.Generator
) -> Callable[..., list[Any]]:
    """A function that draws `outputs` with generators of its own, leaving the model's unchanged."""
    generators = {old: pytensor.shared(rng.spawn(1)[0]) for old in find_rng_nodes(outputs)}
    return compile_with_updates(
        list(inputs),
        clone_replace(list(outputs), generators),
        random_seed=False,
        mode="FAST_COMPILE",
        on_unused_input="ignore",
    )


def _link_function(inputs: list[Any], outputs: list[Any]) -> Callable[..., list[Any]]:
    mode = Mode(VMLinker(use_cloop=False, c_thunks=False, allow_gc=True), "merge")
    return pytensor.function(inputs, outputs, mode=mode, on_unused_input="ignore")


def _count_elements(variable: Any) -> int:
    if isinstance(variable, SharedVariable):
        return max(1, np.size(variable.get_value(borrow=True)))
    shape = getattr(variable.type, "shape", ())
    # A matrix of unknown shape may be a covariance, so it counts as large.
    return math.prod(length or (100 if len(shape) > 1 else 1) for length in shape)

"""The log density and its gradient as machine code, compiled once for each structure of model.

A model's numbers are passed in at each call. The code therefore depends only on the operations and
their shapes, and is kept under a hash of those: in the process, and on disk beside PyTensor's own.
"""

import ctypes
import hashlib
import importlib.util
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from pickle import UnpicklingError
from tempfile import NamedTemporaryFile
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.sparse
import pytensor.tensor as pt
from numba.core.caching import FunctionCache
from pytensor.graph import Apply, Constant, Op, Variable, rewrite_graph
from pytensor.link.numba.dispatch import numba_funcify
from pytensor.link.numba.dispatch.basic import numba_njit
from pytensor.scalar import ScalarOp
from pytensor.tensor.elemwise import Elemwise
from scipy import sparse

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import confirm_with_library
from bayestwin.comparisons.backends.coordinates import affordable_points
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.backends.pymc.graphs import nodes_of, unshared
from bayestwin.comparisons.backends.pymc.interpreter import Program
from bayestwin.comparisons.backends.pymc.judge import SAME
from bayestwin.comparisons.backends.pymc.state import interpreted, uncollected
from bayestwin.comparisons.backends.round_off import allowance
from bayestwin.comparisons.backends.starts import starts_of

# These stay in the code, where PyTensor needs to see them to simplify x² or stabilise log(1 − x).
LITERALS = (0, 1, -1, 2, -2, 0.5, -0.5, np.inf, -np.inf)
# Numba caches a function under its file's name, so each structure gets a file. `compiled` is
# filled in only if Numba finds nothing cached. The signature and return codes are nutpie's.
SOURCE = """\
import numpy as np
from numba import carray

def function(size, position, gradient, value, numbers):
    try:
        found, slope = compiled(carray(position, {size}), carray(numbers, {count}, np.float64))
    except Exception:
        return 4
    value[0] = found.item()
    finite = np.isfinite(value[0])
    for i in range({size}):
        gradient[i] = slope[i]
        finite &= np.isfinite(slope[i])
    return 0 if finite else 4
"""
# nutpie calls this on each draw to be recorded.
COPY = """\
def function(size, count, position, out, numbers):
    for i in range(size):
        out[i] = position[i]
    return 0
"""
# Compiled code is compared with the density at this many points, within this much work.
COMPARED, COMPARING_WORK = 16, 1e7
DOUBLES = numba.types.CPointer(numba.float64)
_loaded: dict[str, Any] = {}


@dataclass(frozen=True)
class Native:
    """A C `function` of (size, position, gradient, value, numbers), and the numbers to pass."""

    function: Any
    numbers: Array
    size: int

    def evaluator(self) -> Callable[[Array], tuple[float, Array]]:
        """The same for Python to call, from one thread: the log density and its gradient."""
        position, gradient, value = np.zeros(self.size), np.zeros(self.size), ctypes.c_double()
        call = ctypes.PYFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 5)(self.function.address)
        addresses = [x.ctypes.data for x in (position, gradient)]
        addresses += [ctypes.addressof(value), self.numbers.ctypes.data]
        arguments = [ctypes.c_void_p(x) for x in (self.size, *addresses)]

        def evaluate(x: Array, _owner: Native = self) -> tuple[float, Array]:
            position[:], value.value = x, -np.inf
            call(*arguments)
            return value.value, gradient

        return evaluate


def compile_density(density: Density, program: Program, with_gradient: bool = True) -> Native:
    """`program` computes its log density. Unless it is `with_gradient`, the code gives zeros for
    that. Raises RuntimeError if Numba cannot compile the model, or compiles it wrongly."""
    size = len(density.start)
    numbers = _numbers(program)
    flat = np.concatenate([[0.0], *(np.ravel(program.fixed[x]) for x in _distinct(numbers))])
    try:
        key = _fingerprint(program, numbers) + ("" if with_gradient else "_plain")
    except LookupError:
        key = None
    if (function := _loaded.get(key or "")) is None:
        source = SOURCE.format(size=size, count=len(flat))
        try:
            with interpreted(), uncollected():
                function = _build(program, numbers, source, key, with_gradient)
        except Exception as error:  # Numba and PyTensor have many kinds between them.
            raise RuntimeError(f"Numba could not compile it: {type(error).__name__}") from error
        if key:
            _loaded[key] = function
    native = Native(function, flat, size)
    require_same(native, density, starts_of(density))
    return native


def require_same(native: Native, density: Density, positions: Array) -> None:
    """Raises RuntimeError unless the compiled code gives the density at a few of these positions,
    where the density is itself compared with PyMC's."""
    positions = positions[
        :: -(-len(positions) // affordable_points(density, COMPARING_WORK, 2, COMPARED))
    ]
    confirm_with_library(density, positions[:2])
    evaluate, wanted = native.evaluator(), density.log_density(positions)
    compiled = np.array([evaluate(position)[0] for position in positions])
    with np.errstate(invalid="ignore"):
        # PyTensor stabilises what it compiles, so that may be finite where the other underflows.
        gaps = np.where(np.isfinite(wanted), np.abs(compiled - wanted), 0)
        allowed = SAME * (1 + np.abs(wanted))
        if not (gaps <= allowed).all():
            allowed += allowance(density, positions)
    if (wrong := np.flatnonzero(~(gaps <= allowed))).size:
        ours, right = compiled[wrong[0]], wanted[wrong[0]]
        raise RuntimeError(f"its compiled log density is {ours:.10g}, and should be {right:.10g}")


@cache
def copier() -> Any:
    signature = numba.int64(numba.uint64, numba.uint64, DOUBLES, DOUBLES, numba.types.voidptr)
    return _cached(signature, _module("copy", COPY))


def symbolic_density(program: Program, position: Variable) -> Variable:
    """The same log density as a graph with its numbers written in, for other libraries."""
    return _graph(program, {}, position, None)


Uses = dict[tuple[Apply, int], Variable]


def _numbers(program: Program) -> Uses:
    """Where a fixed value is data, and not a shape, an index or one of the `LITERALS`."""
    uses = {}
    for node in program.steps:
        for i, x in enumerate(node.inputs):
            is_dense = x in program.fixed and not sparse.issparse(program.fixed[x])
            if is_dense and isinstance(x.type, pt.TensorType):
                value = np.ravel(program.fixed[x])
                literal = not value.size or (value[0] in LITERALS and (value == value[0]).all())
                if not literal and (isinstance(node.op, Elemwise) or value.dtype.kind == "f"):
                    uses[node, i] = x
    return uses


def _distinct(numbers: Uses) -> list[Variable]:
    return list(dict.fromkeys(numbers.values()))


def _graph(program: Program, numbers: Uses, position: Variable, flat: Variable) -> Variable:
    passed, offset = {}, 1
    for x in _distinct(numbers):
        value = np.asarray(program.fixed[x])
        part = flat[offset : offset + value.size] if value.size > 1 else flat[offset]
        passed[x], offset = part.reshape(value.shape).astype(x.dtype), offset + value.size
    new = {program.inputs[0]: position}
    for node in program.steps:
        inputs = [
            passed[x] if (node, i) in numbers else new.get(x) if x in new else _literal(program, x)
            for i, x in enumerate(node.inputs)
        ]
        remade = unshared(node).clone_with_new_inputs(inputs, strict=False)
        new.update(zip(node.outputs, remade.outputs, strict=True))
    return new[program.outputs[0]]


def _literal(program: Program, x: Variable) -> Variable:
    if sparse.issparse(program.fixed[x]):  # First, since its type is a kind of TensorType.
        return pytensor.sparse.as_sparse_variable(program.fixed[x])
    if isinstance(x.type, pt.TensorType):
        return pt.constant(np.asarray(program.fixed[x], x.dtype), dtype=x.dtype)
    return x.type.make_constant(program.fixed[x])


def _build(
    program: Program, numbers: Uses, source: str, key: str | None, with_gradient: bool
) -> Any:
    def as_python() -> Any:
        count = 1 + sum(np.size(program.fixed[x]) for x in _distinct(numbers))
        position, flat = program.inputs[0].type(), pt.tensor(dtype="float64", shape=(count,))
        total = _graph(program, numbers, position, flat)
        total = rewrite_graph(total, include=("canonicalize", "stabilize"))
        outputs = [total, pt.zeros_like(position)]
        if with_gradient:
            outputs[1] = pytensor.grad(total, position, disconnected_inputs="ignore")
        options = {"mode": "NUMBA", "on_unused_input": "ignore"}
        graph = pm.pytensorf.compile([position, flat], outputs, **options).maker.fgraph
        # Numba optimises a function again in each one that calls it, so this skips PyTensor's
        # wrappers. Cached code from two processes must not share names.
        function = numba_funcify(graph).py_func
        function.__qualname__ = f"graph_{key}"
        return function

    def stand_in(position: Array, numbers: Array) -> None: ...

    once, as_pytensor = cache(as_python), numba_njit(stand_in).targetoptions
    numba.extending.overload(stand_in, as_pytensor, strict=False)(lambda *_: once())
    signature = numba.int64(numba.uint64, DOUBLES, DOUBLES, DOUBLES, numba.types.voidptr)
    try:
        if key is None:
            namespace: dict[str, Any] = {"compiled": stand_in}
            exec(source, namespace)
            return numba.cfunc(signature)(namespace["function"])
        module = _module(f"density_{key}", source)
        module.compiled = stand_in
        return _cached(signature, module)
    finally:
        program = numbers = None  # type: ignore[assignment]  # Numba keeps these closures.


def _cached(signature: Any, module: Any) -> Any:
    """The module's function, compiled. A full disk or a crash can leave a cache file cut short."""
    try:
        return numba.cfunc(signature, cache=True)(module.function)
    except (EOFError, UnpicklingError):
        FunctionCache(module.function).flush()
        return numba.cfunc(signature, cache=True)(module.function)


def _folder() -> Path:
    return Path(pytensor.config.compiledir, "bayestwin")


def _module(name: str, source: str) -> Any:
    path = _folder() / f"{name}.py"
    if not path.exists() or path.read_bytes() != source.encode():
        path.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile("wb", dir=path.parent, delete=False) as file:
            file.write(source.encode())
        os.replace(file.name, path)
    spec: Any = importlib.util.spec_from_file_location(f"bayestwin_{name}", path)
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _fingerprint(program: Program, numbers: Uses) -> str:
    """Raises LookupError for an operation of the user's own, whose code may change unseen."""
    slots = {x: (i, np.shape(program.fixed[x])) for i, x in enumerate(_distinct(numbers))}

    def leaf(node: Apply, i: int) -> Any:
        x = node.inputs[i]
        return slots[x] if (node, i) in numbers else _described(program.fixed[x])

    listing = _listing(program.steps, program.inputs, program.outputs, leaf)
    return hashlib.sha256(repr((_environment(), listing)).encode()).hexdigest()[:32]


@cache
def _environment() -> tuple[Any, ...]:
    own = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
    return own, *map(version, ("pymc", "pytensor", "numba", "scipy", "numpy"))


def _listing(
    nodes: list[Apply], inputs: list[Variable], outputs: list[Variable], leaf: Callable[..., Any]
) -> list[Any]:
    order = [*inputs, *(x for node in nodes for x in node.outputs)]
    index = {x: i for i, x in enumerate(order)}
    steps = [
        (
            _described(node.op),
            [index[x] if x in index else leaf(node, i) for i, x in enumerate(node.inputs)],
        )
        for node in nodes
    ]
    types = [repr(x.type) for x in [*order, *(x for node in nodes for x in node.inputs)]]
    return [steps, types, [index[x] if x in index else _described(x) for x in outputs]]


def _described(thing: Any) -> Any:
    if isinstance(thing, Constant):
        return _described(thing.data)
    if isinstance(thing, np.ndarray | np.generic):
        return thing.dtype.str, thing.shape, hashlib.sha256(thing.tobytes()).hexdigest()
    if sparse.issparse(thing):
        entries = thing.tocoo()
        return thing.format, thing.shape, _described([entries.row, entries.col, entries.data])
    if isinstance(thing, tuple | list):
        return [_described(part) for part in thing]
    if not isinstance(thing, Op):
        if " at 0x" in repr(thing) or isinstance(thing, Variable):
            raise LookupError(thing)
        return repr(thing)
    kind = type(thing)
    if kind.__module__.partition(".")[0] not in ("pytensor", "pymc"):
        raise LookupError(thing)
    names = [*getattr(thing, "__props__", ()), "scalar_op", "axis", "dtype", "acc_dtype", "info"]
    description = [kind.__qualname__, *(_described(getattr(thing, name, None)) for name in names)]
    if inner := getattr(thing, "fgraph", None):
        nodes = nodes_of(inner.outputs)
        description += _listing(
            nodes, inner.inputs, inner.outputs, lambda n, i: _described(n.inputs[i])
        )
    elif not (hasattr(thing, "__props__") or isinstance(thing, ScalarOp)):
        raise LookupError(thing)
    return description

"""A PyMC model written out for a reader, with one line for each of its variables.

Parameters are named, because PyMC keeps some in another form than they were given in: a Gamma's
rate becomes a scale. A part that is too long to read is given by what it depends on.
"""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph import Apply, Variable, ancestors
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from scipy import sparse

from bayestwin.comparisons.backends.pymc import graphs
from bayestwin.comparisons.backends.pymc.interpreter import Program

# An expression of more characters than this does not fit on two lines of a report.
LONGEST = 100
VAGUE = "⟨a function of"
# An array of more numbers than this is given by its shape.
MOST_NUMBERS = 4
# How tightly each kind of expression binds, as in Python.
COMPARISON, SUM, PRODUCT, SIGN, POWER, ATOM = range(6)
OPERATORS = {
    "Add": ("+", SUM),
    "Sub": ("-", SUM),
    "Mul": ("*", PRODUCT),
    "TrueDiv": ("/", PRODUCT),
    "IntDiv": ("//", PRODUCT),
    "Mod": ("%", PRODUCT),
    "Dot": ("@", PRODUCT),
    "Pow": ("**", POWER),
    "LT": ("<", COMPARISON),
    "LE": ("<=", COMPARISON),
    "GT": (">", COMPARISON),
    "GE": (">=", COMPARISON),
    "EQ": ("==", COMPARISON),
    "NEQ": ("!=", COMPARISON),
}
# Operations that only assert something of their first input, or change its type or its shape.
UNCHANGED = {
    "Alloc",
    "Assert",
    "Cast",
    "CheckAndRaise",
    "CheckParameterValue",
    "Identity",
    "Reshape",
    "ScalarFromTensor",
    "SpecifyShape",
    "TensorFromScalar",
    "TensorFromXTensor",
    "ViewOp",
    "XTensorFromTensor",
}
FAMILIES = {"_lkjcholeskycov": "LKJCholeskyCov", "MultivariateNormal": "MvNormal"}
FUNCTIONS = {"Cholesky": "cholesky", "MatrixInverse": "inverse", "Softmax": "softmax"}
REDUCTIONS = {"Sum": "sum", "Prod": "prod", "Max": "max", "Min": "min", "CumOp": "cumulative"}


@dataclass(frozen=True)
class Text:
    text: str
    binding: int = ATOM

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def description(model: pm.Model) -> str:
    writer = _Writer(model)
    return "\n".join(filter(None, map(writer.line, model.named_vars.values())))


class _Writer:
    """Writes each of a model's expressions once, from its inputs up."""

    def __init__(self, model: pm.Model) -> None:
        self.model = model
        self.names = {x: name for name, x in model.named_vars.items()}
        self.written: dict[Variable, Text] = {}
        self.varying = set(self.names)
        for node in graphs.nodes_of(list(self.names)):
            if graphs.is_random(node) or not self.varying.isdisjoint(node.inputs):
                self.varying.update(node.outputs)

    def line(self, x: Variable) -> str:
        model, name = self.model, self.names[x]
        inputs = x.owner.inputs if x.owner else []
        for node in graphs.nodes_of(inputs, [*self.names, *self.written]):
            unnamed = (y for y in node.outputs if y in self.varying and y not in self.names)
            self.written |= {y: self._expression(y) for y in unnamed}
        if x in model.potentials:
            return f"{name}: adds {self._expression(x).text} to the log density"
        if x not in model.basic_RVs:
            return f"{name} = {self._expression(x).text}"
        notes = ", ".join(self._notes(x))
        return f"{name} ~ {self._distribution(x)}" + f", {notes}" * bool(notes)

    def _notes(self, x: Any) -> Iterator[str]:
        dims = self.model.named_vars_to_dims.get(self.names[x], ())
        if dims and None not in dims:
            yield f"for each {' and '.join(dims)}"
        elif x.type.shape and None not in x.type.shape:
            yield f"{' × '.join(map(str, x.type.shape))} value{'s' * (x.type.shape != (1,))}"
        transform = self.model.rvs_to_transforms.get(x)
        if "ordered" in [getattr(t, "name", "") for t in _links(transform)]:
            yield "ordered"
        if x in self.model.observed_RVs:
            yield "observed"

    def _distribution(self, x: Variable) -> str:
        node = x.owner
        while not graphs.is_random(node) and node.inputs[0].owner:
            node = node.inputs[0].owner
        op = getattr(node.op, "core_op", node.op)
        values = [self._text(value).text for value in _parameters(node)]
        if base := getattr(op, "base_rv_op", None):  # Truncated takes its base's size too.
            *own, lower, upper = values[1:]
            return f"Truncated({_call(base, own)}, lower={lower}, upper={upper})"
        return _call(op, values)

    def _text(self, x: Variable) -> Text:
        if x in self.names:
            return Text(self.names[x])
        return self.written[x] if x in self.varying else _constant(x)

    def _expression(self, x: Variable) -> Text:
        if x.owner is None:
            return _constant(x)
        if graphs.is_random(x.owner):
            return Text(self._distribution(x))
        text = self._operation(x)
        if text and len(text.text) <= LONGEST and VAGUE not in text.text:
            return text
        inputs = ancestors(x.owner.inputs, list(self.names))
        parents = sorted(self.names[y] for y in inputs if y in self.names)
        return Text(f"{VAGUE} {', '.join(parents) or 'constants'}⟩")

    def _operation(self, x: Variable) -> Text | None:
        """None for an operation that has no short notation."""
        node = x.owner
        op = getattr(node.op, "scalar_op", None) if _is_elementwise(node) else None
        op = op or getattr(node.op, "core_op", node.op)
        kind = type(op).__name__
        if isinstance(op, DimShuffle):
            kept, first = [i for i in op.new_order if i != "x"], self._text(node.inputs[0])
            return first if kept == sorted(kept) else Text(f"{first.within(ATOM)}.T")
        if kind in UNCHANGED:
            return self._text(node.inputs[0])
        if kind == "Second":  # It broadcasts its second input to the shape of its first.
            return self._text(node.inputs[1])
        if "Subtensor" in kind:
            return None if "Inc" in kind else self._indexed(node)
        if (precision := _precision_in(node)) is not None:
            return Text(f"1 / sqrt({self._text(precision).text})", PRODUCT)
        if kind in OPERATORS:
            sign, binding = OPERATORS[kind]
            first, *rest = map(self._text, node.inputs)
            is_associative, is_chained = kind == "Add", binding in (POWER, COMPARISON)
            parts = [x.within(binding + (not is_associative)) for x in rest]
            return Text(f" {sign} ".join([first.within(binding + is_chained), *parts]), binding)
        if kind == "Neg":
            return Text(f"-{self._text(node.inputs[0]).within(POWER)}", SIGN)
        if kind == "Reciprocal":
            return Text(f"1 / {self._text(node.inputs[0]).within(SIGN)}", PRODUCT)
        if kind == "Sqr":
            return Text(f"{self._text(node.inputs[0]).within(ATOM)} ** 2", POWER)
        if kind == "MakeVector":
            return Text(f"[{self._listed(node.inputs)}]")
        if kind in REDUCTIONS:
            name = f"cum{op.mode}".replace("add", "sum") if kind == "CumOp" else REDUCTIONS[kind]
            axis = "" if node.inputs[0].ndim < 2 or op.axis is None else f", axis={op.axis}"
            return Text(f"{name.replace('mul', 'prod')}({self._listed(node.inputs)}{axis})")
        if kind in FUNCTIONS or _is_elementwise(node):
            return Text(f"{FUNCTIONS.get(kind, kind.lower())}({self._listed(node.inputs)})")
        return None

    def _indexed(self, node: Apply) -> Text:
        array, *rest = node.inputs
        indices = iter(rest)

        def one(entry: Any) -> str:
            if not isinstance(entry, slice):
                return "" if entry is None else self._text(next(indices)).text
            return f"{one(entry.start)}:{one(entry.stop)}:{one(entry.step)}".removesuffix(":")

        layout = getattr(node.op, "idx_list", rest)
        return Text(f"{self._text(array).within(ATOM)}[{', '.join(map(one, layout))}]")

    def _listed(self, inputs: Sequence[Variable]) -> str:
        return ", ".join(self._text(x).text for x in inputs)


def _precision_in(node: Apply) -> Variable | None:
    """The τ of abs(τ) ** -0.5 * sign(τ), which is how PyMC turns a precision into an sd."""
    if [graphs.kind_of(x) for x in (node, *(x.owner for x in node.inputs))] != [
        "Mul",
        "Pow",
        "Sign",
    ]:
        return None
    (size, power), (precision,) = (x.owner.inputs for x in node.inputs)
    is_size = graphs.kind_of(size.owner) == "Abs" and size.owner.inputs[0] is precision
    is_fixed = not any(graphs.is_random(each) for each in graphs.nodes_of([power]))
    return precision if is_size and is_fixed and _constant(power).text == "-0.5" else None


def _is_elementwise(node: Apply) -> bool:
    return isinstance(node.op, Elemwise) or type(node.op).__name__ == "XElemwise"


def _links(transform: Any) -> Sequence[Any]:
    return getattr(transform, "transform_list", [transform])


def _parameters(node: Apply) -> list[Variable]:
    """A distribution's inputs, without its generator and its size."""
    if getattr(node.op, "signature", None) and hasattr(node.op, "dist_params"):
        return list(node.op.dist_params(node))
    numbers = [x for x in node.inputs if hasattr(x.type, "dtype")]
    return numbers[len(getattr(node.op, "extra_dims", ())) :]


def _call(op: Any, values: Sequence[str]) -> str:
    family = getattr(op, "_print_name", (type(op).__name__,))[0]
    if len(names := _parameter_names(op.__class__)) >= len(values):
        values = [f"{name}={value}" for name, value in zip(names, values, strict=False)]
    return f"{FAMILIES.get(family, family)}({', '.join(values)})"


@cache
def _parameter_names(kind: Any) -> list[str]:
    """Those of the PyMC distribution's own `logp`, or else of the function that builds it."""
    families: list[Any] = [pm.Distribution]
    for family in families:
        families += family.__subclasses__()
        if vars(family).get("rv_type") is kind and "logp" in vars(family):
            return list(inspect.signature(family.logp).parameters)[1:]
    if not hasattr(kind, "rv_op"):
        return []
    parameters = inspect.signature(kind.rv_op).parameters.values()
    return [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD and p.name != "size"]


def _constant(x: Variable) -> Text:
    value = Program([x]).fixed[x]
    if isinstance(value, slice):
        ends = ("" if end is None else end for end in (value.start, value.stop, value.step))
        return Text(":".join(map(str, ends)).removesuffix(":"))
    if sparse.issparse(value):
        return Text(f"⟨a sparse {value.shape[0]} × {value.shape[1]} matrix⟩")
    values = np.squeeze(value)
    if values.dtype.kind not in "biuf":
        return Text(str(value))
    if values.size and (values == values.flat[0]).all():
        return Text(_number(values.flat[0]), SIGN if values.flat[0] < 0 else ATOM)
    is_square = values.ndim == 2 and values.shape[0] == values.shape[1]
    if is_square and np.array_equal(values, values[0, 0] * np.eye(len(values))):
        scale = values[0, 0]
        return Text("I") if scale == 1 else Text(f"{_number(scale)} * I", PRODUCT)
    if values.size <= MOST_NUMBERS:
        return Text(_nested(values))
    return Text(f"⟨{' × '.join(map(str, values.shape))} numbers⟩")


def _nested(values: np.ndarray) -> str:
    return f"[{', '.join(map(_nested, values))}]" if values.ndim else _number(values)


def _number(value: Any) -> str:
    return f"{float(value):.6g}"

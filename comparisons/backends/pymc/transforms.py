"""Transforms of our own, for variables to which PyMC gives none."""

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.graph import Variable

from bayestwin.comparisons.backends.protocol import NON_CENTRED

# The families whose last two parameters are a location and a scale.
LOCATION_AND_SCALE = ("Normal", "StudentT", "Laplace", "Cauchy", "Logistic", "Gumbel")


class NonCentred(Transform):
    """value = location + scale × position, which takes the funnel out of a hierarchical prior."""

    name = NON_CENTRED

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        return (value - inputs[-2]) / inputs[-1]

    def backward(self, value: Variable, *inputs: Variable) -> Variable:
        return inputs[-2] + inputs[-1] * value

    def log_jac_det(self, value: Variable, *inputs: Variable) -> Variable:
        return pt.log(inputs[-1]) + pt.zeros_like(value)


class Cholesky(Transform):
    """A positive definite matrix by its Cholesky factor, with the logarithm of the diagonal.
    PyMC 5 gives its Wishart no transform, and so cannot sample it."""

    name = "cholesky"

    def __init__(self, size: int) -> None:
        self.size, (self.rows, self.columns) = size, np.tril_indices(size)
        self.diagonal = self.rows == self.columns

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        entries = pt.linalg.cholesky(value, on_error="nan")[self.rows, self.columns]
        return pt.where(self.diagonal, pt.log(entries), entries)

    def backward(self, value: Variable, *inputs: Variable) -> Variable:
        # An overflow in the branch that is not taken would still make the gradient NaN.
        entries = pt.where(self.diagonal, pt.exp(value * self.diagonal), value)
        lower = pt.zeros((self.size, self.size))[self.rows, self.columns].set(entries)
        product = lower @ lower.T
        return (product + product.T) / 2

    def log_jac_det(self, value: Variable, *inputs: Variable) -> Variable:
        powers = self.diagonal * (self.size + 1.0 - self.rows)
        return (value * powers).sum() + self.size * np.log(2)

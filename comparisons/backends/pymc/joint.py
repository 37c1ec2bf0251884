"""A PyMC model with its data set free: the joint distribution of parameters and data."""

import numpy as np
import pymc as pm

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.pymc import graphs
from bayestwin.comparisons.backends.pymc.copying import with_attributes
from bayestwin.comparisons.backends.pymc.density import PyMCDensity
from bayestwin.comparisons.backends.pymc.state import interpreted

# A draw that an extreme parent spoils is found by halving the batch. After this many halvings the
# rest of the batch is given up, since there are then too many such draws to ignore.
MOST_HALVINGS = 200


class CannotDraw(Exception):
    """PyMC has no way to draw the variable with this `name`."""

    def __init__(self, name: str, cause: Exception) -> None:
        super().__init__(name)
        self.name, self.cause = name, cause


class Joint:
    """`density` has the model's `parameters` and its `observed` variables all as free variables,
    each after its parents, so every point has its own data."""

    def __init__(self, model: pm.Model) -> None:
        self.density = PyMCDensity(_with_data_set_free(model))
        free = self.density.free
        self.parameters = [rv.name for rv in model.free_RVs if rv.name in free]
        self.observed = [rv.name for rv in model.observed_RVs]
        self._rvs = [model[name] for name in free]
        # A user's own `random` function was not written for many sets of parameters at once.
        kinds = {type(node.op).__name__ for node in graphs.nodes_of(self._rvs)}
        is_custom = any(kind.startswith(("CustomDist", "_CustomDist")) for kind in kinds)
        # The observed and the missing parts of one variable must come from the same draw.
        is_split = len({rv.owner for rv in self._rvs}) < len(self._rvs)
        self._is_drawn_singly = is_custom or is_split or graphs.has_random_loop(self._rvs)

    def draw(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """Independent draws, as PyMC makes them. One that overflows holds NaN."""
        if self._is_drawn_singly:
            return self._draw_singly(count, rng)
        density = self.density
        points = {name: np.zeros((count, *density.shapes[name])) for name in density.free}
        for name in density.free:
            points[name] = self._draw_given_parents(name, points, rng)
        return points

    def _draw_given_parents(
        self, name: str, points: dict[str, Array], rng: np.random.Generator
    ) -> Array:
        drawn = np.full(points[name].shape, np.nan)
        waiting, halvings = [np.arange(len(drawn))], 0
        while waiting and halvings < MOST_HALVINGS:
            rows = waiting.pop()
            parents = {other: values[rows] for other, values in points.items()}
            try:
                drawn[rows] = self.density.draw(name, parents, rng).reshape(drawn[rows].shape)
            except (ValueError, ArithmeticError):  # Such as a Poisson rate of 1e30.
                halvings += 1
                waiting += np.array_split(rows, 2) if len(rows) > 1 else []
            except Exception as error:
                raise CannotDraw(name, error) from error
        return drawn

    def _draw_singly(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        with interpreted():
            try:
                drawn = pm.draw(graphs.as_tensors(self._rvs), count, random_seed=rng)
            except Exception as error:  # A user's `random` may raise anything.
                raise CannotDraw(self._first_undrawable(rng), error) from error
        return {
            rv.name: np.asarray(values, float).reshape(count, *self.density.shapes[rv.name])
            for rv, values in zip(self._rvs, drawn, strict=True)
        }

    def _first_undrawable(self, rng: np.random.Generator) -> str:
        for rv in self._rvs[:-1]:
            try:
                pm.draw(graphs.as_tensors([rv]), random_seed=rng)
            except Exception:
                return str(rv.name)
        return str(self._rvs[-1].name)


def _with_data_set_free(model: pm.Model) -> pm.Model:
    """The user's model is left as it is. Each observed variable takes its distribution's type,
    whatever type its data had."""
    place = {node: i for i, node in enumerate(graphs.nodes_of(model.basic_RVs))}
    values = {rv: rv.type(name=rv.name) for rv in model.observed_RVs}
    rvs_to_values = {**model.rvs_to_values, **values}
    return with_attributes(
        model,
        free_RVs=sorted(model.basic_RVs, key=lambda rv: place[rv.owner]),
        observed_RVs=[],
        rvs_to_values=rvs_to_values,
        values_to_rvs={value: rv for rv, value in rvs_to_values.items()},
        rvs_to_transforms={**model.rvs_to_transforms, **dict.fromkeys(values)},
        rvs_to_initial_values={**model.rvs_to_initial_values, **dict.fromkeys(values)},
    )

"""A copy of the user's model, for PyMC itself to compile or sample.

PyTensor may rewrite what it compiles, and the user may go on to change the data, so PyMC is never
given the original. `Model.copy` will not do, since it refuses initial values and nested models.
"""

from collections.abc import Collection, Mapping

import numpy as np
import pymc as pm
import pytensor
from pytensor.compile import SharedVariable
from pytensor.graph import Variable
from pytensor.graph.basic import clone_get_equiv

from bayestwin.comparisons.backends.pymc.programs import Programs


def model_for_pymc(programs: Programs) -> pm.Model:
    """With the data that the programs use, and without the terms that they leave out."""
    own = programs.graphs
    model, arrays = own.model, {**programs.snapshot, **programs.other_data}
    observed = {name: model.rvs_to_values[model[name]] for name in own.data}
    arrays |= {
        x: arrays[own.data[name]] for name, x in observed.items() if own.data[name] in arrays
    }
    holders = {x: _holding(x, value) for x, value in arrays.items()}
    names = [*own.term_names, *own.deterministics]
    return _copy(model, {**holders, **own.constants}, names)


def with_attributes(model: pm.Model, **attributes: object) -> pm.Model:
    """Another model on the same graphs, with some of its lists and dicts replaced."""
    other = object.__new__(type(model))
    vars(other).update(vars(model), **attributes)
    return other


def _copy(
    model: pm.Model, replaced: Mapping[Variable, Variable], kept: Collection[str]
) -> pm.Model:
    roots = [*model.named_vars.values(), *model.rvs_to_values.values()]
    options = {"copy_inputs": False, "copy_orphans": False}
    if pytensor.__version__.startswith("2."):  # It rewrites the inside of a Scan in place.
        options["clone_inner_graphs"] = True
    new = clone_get_equiv(list(replaced), roots, memo=dict(replaced), **options)

    def copies(variables: Collection[Variable]) -> list[Variable]:
        return [new[x] for x in variables if x.name in kept]

    rvs = [rv for rv in model.basic_RVs if rv.name in kept]
    values = {new[rv]: new[model.rvs_to_values[rv]] for rv in rvs}
    return with_attributes(
        model,
        _parent=None,
        named_vars={name: new[x] for name, x in model.named_vars.items() if name in kept},
        free_RVs=copies(model.free_RVs),
        observed_RVs=copies(model.observed_RVs),
        potentials=copies(model.potentials),
        deterministics=copies(model.deterministics),
        rvs_to_values=values,
        values_to_rvs={value: rv for rv, value in values.items()},
        rvs_to_transforms={new[rv]: model.rvs_to_transforms[rv] for rv in rvs},
        rvs_to_initial_values=dict.fromkeys(values),
    )


def _holding(variable: Variable, value: np.ndarray) -> Variable:
    """A new variable of the same type, with this value."""
    if isinstance(variable, SharedVariable):
        return type(variable)(variable.type, value, strict=False, name=variable.name)
    return variable.type.make_constant(value, variable.name)

"""A copy of a NumPyro model that shares no array with the user's.

JAX remembers the precision in which it last saw each NumPy array. We work in double precision and
the user may not, so a model that both ran would crash in the hands of whichever came second.
"""

import io
import pickle
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any, TypeVar

import cloudpickle
import jax
import numpy as np

T = TypeVar("T")


def private_copy(model: T) -> T:
    """With each array that it can reach copied into 64 bits, since JAX takes the logarithm of an
    int32 in single precision. Call it with JAX's double precision on."""
    kept: list[Any] = []
    functions: list[FunctionType] = []

    class Writer(cloudpickle.Pickler):
        def persistent_id(self, thing: object) -> int | None:
            functions.extend([thing] if isinstance(thing, FunctionType) else [])
            if not isinstance(thing, type | np.ndarray | jax.Array):
                return None
            kept.append(_widened(thing))
            return len(kept) - 1

    class Reader(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            return kept[number]

    stream = io.BytesIO()
    try:
        with _own_modules_by_value():
            (writer := Writer(stream)).dump(model)
            writer.dump(originals := functions.copy())
        reader = Reader(io.BytesIO(stream.getvalue()))
        copy, copies = reader.load(), reader.load()
    except (pickle.PickleError, TypeError):  # It holds an open file, say.
        return model
    # A copy has only the globals that its code names, but it may look up others as it runs.
    for original, function in zip(originals, copies, strict=True):
        function.__globals__.update(original.__globals__ | function.__globals__)
    return copy


def _widened(thing: Any) -> Any:
    if isinstance(thing, type) or not isinstance(thing.dtype, np.dtype):
        return thing
    # An array of uint32 may be a random key.
    is_narrow = thing.dtype.kind in "if" or thing.dtype in (np.uint8, np.uint16)
    return thing.astype((float if thing.dtype.kind == "f" else int) if is_narrow else thing.dtype)


@contextmanager
def _own_modules_by_value() -> Iterator[None]:
    """Otherwise a function that can be imported would be kept as it is, with its globals."""
    libraries = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    known = cloudpickle.list_registry_pickle_by_value()
    own = [
        module
        for name, module in list(sys.modules.items())
        if not str(getattr(module, "__dict__", {}).get("__file__") or libraries[0]).startswith(
            libraries
        )
        and name == module.__name__
        and name not in known
        and name.partition(".")[0] not in ("bayestwin", "jax", "numpyro", "numpy")
    ]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)

"""Packages that are extended by adding a file to them."""

import pkgutil
from functools import cache
from importlib import import_module
from types import ModuleType


@cache
def modules_of(package: str) -> dict[str, ModuleType]:
    """Every file of a package by name, so that adding a file is all it takes to extend one."""
    names = sorted(module.name for module in pkgutil.iter_modules(import_module(package).__path__))
    return {name: import_module(f"{package}.{name}") for name in names}

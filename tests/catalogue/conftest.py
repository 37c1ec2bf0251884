import inspect
import sys
from functools import wraps

import pytest


@pytest.fixture
def plant(monkeypatch):
    """Put `slip(right, **arguments)` in the place of a function, method or property, under every
    name by which the package has imported it."""

    def replace(target, slip):
        right = target.fget if isinstance(target, property) else target

        @wraps(right)  # A conditional claim is read by its parameters' names.
        def wrong(*args, **keywords):
            return slip(right, **inspect.signature(right).bind(*args, **keywords).arguments)

        modules = [module for name, module in sys.modules.items() if name.startswith("bayestwin")]
        classes = [
            each for each in vars(inspect.getmodule(right)).values() if inspect.isclass(each)
        ]
        for owner in (*modules, *classes):
            for name in [name for name, value in vars(owner).items() if value is target]:
                monkeypatch.setattr(owner, name, wrong if target is right else property(wrong))

    return replace

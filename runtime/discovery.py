"""Finding the modules of a package, so that adding a route, command or chore takes one new file."""

import importlib
import pkgutil
from typing import Any


def exports(package: str, name: str) -> list[Any]:
    """The attribute `name` of each of the package's modules that has it."""
    found = pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
    modules = [importlib.import_module(each.name) for each in found]
    return [getattr(module, name) for module in modules if hasattr(module, name)]

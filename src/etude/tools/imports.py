"""Importing the Python file or module that a person names on the command line."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from etude.errors import EtudeError


def load_module(name: str) -> ModuleType:
    """Return the module in a file or of a name, or raise EtudeError.

    A file may import its neighbours, and a module is also looked for in the current folder.
    """
    path = Path(name)
    if name.endswith(".py") and not path.is_file():
        raise EtudeError(f"{name}: there is no such file. Name a Python file or module.")
    sys.path.insert(0, str(path.resolve().parent if path.is_file() else Path.cwd()))
    try:
        return _import_file(path) if path.is_file() else import_module(name)
    except Exception as error:
        raise EtudeError(
            f"{name} could not be imported: {type(error).__name__}: {error}. "
            "Correct it, or name another."
        ) from None


def load_member(name: str, kind: str, is_likely: Callable[[object], bool] | None = None) -> Any:
    """Return the object at `module:object` or `file.py:object`.

    A wrong name is answered with the likely ones.
    """
    place, _, attribute = name.rpartition(":")
    if not place or not attribute.isidentifier():
        raise EtudeError(f"{name!r} names no {kind}. Write module:object, or file.py:object.")
    module = load_module(place)
    if not hasattr(module, attribute):
        likely = [key for key, value in vars(module).items() if is_likely and is_likely(value)]
        advice = f"Did you mean {' or '.join(likely)}?" if likely else f"Name your {kind}."
        raise EtudeError(f"{place} has no {attribute}. {advice}")
    return getattr(module, attribute)


def _import_file(path: Path) -> ModuleType:
    loader = SourceFileLoader(path.stem, str(path))
    module = ModuleType(path.stem)
    module.__file__ = str(path.resolve())
    sys.modules.setdefault(path.stem, module)
    loader.exec_module(module)
    return module

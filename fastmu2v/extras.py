"""Libraries that only some features need."""

import sys
from importlib import import_module
from types import ModuleType

from fastmu2v.errors import Mu2vError

# The last Python version with a build of each library. pyproject.toml has the same markers.
_LAST_SUPPORTED_PYTHON = {"ray": (3, 14)}


class MissingExtraError(Mu2vError, ImportError):
    """A feature needs a library that is not installed."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise a `MissingExtraError` that says how to install `extra`."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        cause, location = "which is not installed", "In your clone of fastmu2v"
        if (version := _LAST_SUPPORTED_PYTHON.get(module)) and sys.version_info[:2] > version:
            cause = "which has no build for Python {}.{}".format(*sys.version_info)
            location = "With Python {}.{}, in your clone of fastmu2v".format(*version)
        raise MissingExtraError(
            f'This needs {error.name}, {cause}. {location}, run: pip install ".[{extra}]"'
        ) from error

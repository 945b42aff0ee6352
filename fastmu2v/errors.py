"""Errors that a user can fix, and warnings. Each message gives the cause, then the fix."""

import os
import warnings
from pathlib import Path
from string.templatelib import Template

from fastmu2v.messages import format_message


class _MessageException(Exception):
    def __init__(self, message: Template | str) -> None:
        self.message = format_message(message)
        self.parameter = self.message.parameter
        super().__init__(self.message)


class Mu2vError(_MessageException):
    """The base class of every error that fastmu2v raises deliberately.

    Args:
        message: The cause and the fix.

    Attributes:
        message: The text. Its `cli_text` names flags in place of Python parameters.
        parameter: The first Python parameter that the message names, or None.
    """


class InputError(Mu2vError, ValueError):
    """A table, id or label is invalid."""


class SettingError(Mu2vError, ValueError):
    """An option has an invalid value."""


class StorageError(Mu2vError):
    """A stored data set or model is missing or corrupt, or cannot be written."""


class DivergedError(Mu2vError, ArithmeticError):
    """The loss or the weights overflowed during training."""


class ClusterError(Mu2vError):
    """A cluster is unreachable or misconfigured, or loses workers repeatedly."""


class Mu2vWarning(_MessageException, UserWarning):
    """Part of a request was ignored, such as an unknown id in a batch.

    Args:
        message: What was ignored, and why.

    Attributes:
        message: The text. Its `cli_text` names flags in place of Python parameters.
        parameter: The first Python parameter that the message names, or None.
    """


def emit_warning(message: Template | str) -> None:
    """Issue a `Mu2vWarning`, attributed to the first caller outside this package."""
    package_directory = f"{Path(__file__).parent}{os.sep}"
    warnings.warn(Mu2vWarning(message), stacklevel=2, skip_file_prefixes=(package_directory,))

"""Messages that name a parameter as the reader typed it: `dim` in Python, `--dim` in a shell.

Write a message as a t-string, with a `Parameter` or a `Command` wherever it names one:

    InputError(t"{name} has one column. Set {Parameter('sep', ';')}.")

Interpolated values are never parsed, so a user's text cannot be mistaken for a parameter.
"""

import shlex
from collections.abc import Mapping
from string.templatelib import Template, convert
from typing import Any, Self

_NO_VALUE: Any = object()


class Message(str):
    """The text for Python callers, with the text for the command line attached.

    Attributes:
        cli_text: The same message with flags and commands.
        parameter: The first Python parameter that the message names, or None.
    """

    cli_text: str
    parameter: str | None

    def __new__(cls, text: str, cli_text: str, parameter: str | None = None) -> Self:
        message = super().__new__(cls, text)
        message.cli_text, message.parameter = cli_text, parameter
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        return Message, (str(self), self.cli_text, self.parameter)


class Parameter(Message):
    """A parameter, optionally with a value: `sep=';'` in Python and `--sep ';'` in a shell.

    `flag` overrides the command-line name where it is not `name` with hyphens.
    """

    def __new__(cls, name: str, value: object = _NO_VALUE, *, flag: str | None = None) -> Self:
        flag = flag or format_flag(name)
        if value is _NO_VALUE:
            return super().__new__(cls, name, flag, name)
        match value:
            case bool():
                cli_text = flag if value else f"--no-{flag.removeprefix('--')}"
            case Mapping():
                pairs = (shlex.quote(f"{key}={entry}") for key, entry in value.items())
                cli_text = " ".join(f"{flag} {pair}" for pair in pairs)
            case list() | tuple():
                cli_text = f"{flag} {shlex.quote(','.join(map(str, value)))}"
            case _:
                cli_text = f"{flag} {shlex.quote(str(value))}"
        return super().__new__(cls, f"{name}={value!r}", cli_text, name)


class Command(Message):
    """An operation: `fastmu2v.train()` in Python and `fastmu2v train` in a shell."""

    def __new__(cls, function: str, *, command: str | None = None) -> Self:
        cli_text = f"`fastmu2v {command or function}`"
        return super().__new__(cls, f"fastmu2v.{function}()", cli_text)


def format_flag(name: str) -> str:
    """Return the command-line flag of the Python parameter `name`."""
    return f"-{name}" if len(name) == 1 else "--" + name.replace("_", "-")


def format_message(template: Template | str) -> Message:
    """Render a t-string for both interfaces. Nested t-strings and messages keep both texts."""
    if isinstance(template, str):
        return template if isinstance(template, Message) else Message(template, template)
    parts = []
    for part in template:
        if isinstance(part, str):
            parts.append(format_message(part))
        elif isinstance(part.value, Template | Message):
            parts.append(format_message(part.value))
        else:
            text = format(convert(part.value, part.conversion), part.format_spec)
            parts.append(format_message(text))
    parameter = next((part.parameter for part in parts if part.parameter), None)
    return Message("".join(parts), "".join(part.cli_text for part in parts), parameter)

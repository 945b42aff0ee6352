"""Library messages name parameters in Python, and flags in the CLI."""

import ast
from pathlib import Path

import pytest
import typer
from cli_helpers import run_command

import fastmu2v
from fastmu2v.errors import SettingError
from fastmu2v.messages import Command, Parameter, format_flag, format_message
from fastmu2v_cli.app import app
from fastmu2v_cli.output import print_notes

COMMANDS = typer.main.get_command(app).commands
LIBRARY_DIRECTORY = Path(fastmu2v.__file__).parent


def find_literal_calls(*function_names):
    """Yield the location and the node of each library call whose first argument is a literal."""
    for path in sorted(LIBRARY_DIRECTORY.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            match node:
                case ast.Call(ast.Name(name), [ast.Constant(str()), *_]) if name in function_names:
                    yield f"{path.relative_to(LIBRARY_DIRECTORY)}:{node.lineno}", node


def get_printed_flag(call):
    """Return the flag that the CLI prints for `call`, or None if it is not a literal."""
    name, keywords = call.args[0].value, {keyword.arg: keyword.value for keyword in call.keywords}
    match call.args[1:], keywords.get("flag"):
        case [ast.Constant(False)], _:
            return format_flag(f"no_{name}")
        case _, None:
            return format_flag(name)
        case _, ast.Constant(flag):
            return flag
    return None


def test_error_names_the_parameter_in_python_and_the_flag_in_the_cli(small_dataset):
    with pytest.raises(SettingError) as raised:
        fastmu2v.train(small_dataset, min_count=0)
    assert raised.value.parameter == "min_count"
    assert str(raised.value) == "min_count must be an integer of at least 1; got 0."
    result = run_command("train --min-count 0", exit_code=1)
    assert result.stderr == "Error: --min-count must be an integer of at least 1; got 0.\n"


def test_notes_and_warnings_are_printed_with_flags(capsys):
    message = format_message(t"Set {Parameter('max_users', 5)} in {Command('audit')}.")
    print_notes([message, fastmu2v.Mu2vWarning(message)])
    assert capsys.readouterr().err == "Note: Set --max-users 5 in `fastmu2v audit`.\n" * 2


def test_every_parameter_in_a_library_message_is_a_cli_option():
    options = [option for command in COMMANDS.values() for option in command.params]
    valid_flags = {flag for option in options for flag in option.opts + option.secondary_opts}
    # The two validators build a `Parameter` from their first argument.
    calls = find_literal_calls("Parameter", "validate_number", "validate_choice")
    flags = {(location, flag) for location, call in calls if (flag := get_printed_flag(call))}
    assert {"--label", "--window", "-k"} <= {flag for _, flag in flags}
    assert [(location, flag) for location, flag in flags if flag not in valid_flags] == []


def test_every_command_in_a_library_message_is_a_cli_command():
    calls = list(find_literal_calls("Command"))
    assert calls
    for location, call in calls:
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        command_line = ast.literal_eval(keywords.get("command", call.args[0]))
        assert command_line.split()[0] in COMMANDS, location

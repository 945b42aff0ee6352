"""One message has a text for Python callers and a text for the command line."""

import copy
import pickle
import shlex
import warnings

import pytest

import fastmu2v
from fastmu2v import errors
from fastmu2v.errors import InputError, Mu2vWarning, SettingError, emit_warning
from fastmu2v.messages import Command, Message, Parameter, format_message

EXCEPTION_TYPES = [errors.Mu2vError, *errors.Mu2vError.__subclasses__(), Mu2vWarning]


def get_attributes(message):
    return str(message), message.cli_text, message.parameter


@pytest.mark.parametrize(
    ("message", "text", "cli_text"),
    [
        (Parameter("ns_exp"), "ns_exp", "--ns-exp"),
        (Parameter("k"), "k", "-k"),
        (Parameter("labels", flag="--label"), "labels", "--label"),
        (Parameter("dim", 0), "dim=0", "--dim 0"),
        (Parameter("sep", ";"), "sep=';'", "--sep ';'"),
        (Parameter("positive", ""), "positive=''", "--positive ''"),
        (Parameter("shown", True), "shown=True", "--shown"),
        (Parameter("header", False), "header=False", "--no-header"),
        (
            Parameter("treat", {"age": "number", "job title": "text"}),
            "treat={'age': 'number', 'job title': 'text'}",
            "--treat age=number --treat 'job title=text'",
        ),
        (Command("train"), "fastmu2v.train()", "`fastmu2v train`"),
        (Command("evaluate", command="eval"), "fastmu2v.evaluate()", "`fastmu2v eval`"),
    ],
)
def test_message_has_a_text_for_each_interface(message, text, cli_text):
    message = format_message(t"Use {message}.")
    assert (message, message.cli_text) == (f"Use {text}.", f"Use {cli_text}.")


@pytest.mark.parametrize("value", [">=4", "it's", "a b", "$HOME", "\t"])
def test_parameter_quotes_its_value_for_a_shell(value):
    assert shlex.split(Parameter("positive", value).cli_text) == ["--positive", value]


def test_format_message_applies_conversions_and_format_specs():
    count, name = 12_345, "é"
    expected = f"{count:,} {name!r} {name!a:>8} {0.5:.0%}"
    message = format_message(t"{count:,} {name!r} {name!a:>8} {0.5:.0%}")
    assert get_attributes(message) == (expected, expected, None)


def test_format_message_keeps_both_texts_of_nested_messages():
    hint = t"Set {Parameter('time_format')}"
    inner = format_message(t"{Command('prepare')} failed. {hint}")
    assert format_message(inner) is inner
    assert get_attributes(format_message(t"Error: {inner}, or {Parameter('skip', 2)}.")) == (
        "Error: fastmu2v.prepare() failed. Set time_format, or skip=2.",
        "Error: `fastmu2v prepare` failed. Set --time-format, or --skip 2.",
        "time_format",
    )


@pytest.mark.parametrize(
    "text", ["--dim", "dim", "dim=3", "{dim}", "{Parameter('dim')}", "{", "%s"]
)
def test_format_message_does_not_interpret_user_text(text):
    assert get_attributes(format_message(text)) == (text, text, None)
    assert get_attributes(format_message(t"{text} or {Parameter('min_count')}")) == (
        f"{text} or min_count",
        f"{text} or --min-count",
        "min_count",
    )


@pytest.mark.parametrize("message", [Parameter("sep", ";"), Command("train"), Message("a", "b")])
def test_message_can_be_pickled_and_copied(message):
    for restored in (pickle.loads(pickle.dumps(message)), copy.deepcopy(message)):
        assert get_attributes(restored) == get_attributes(message)


@pytest.mark.parametrize("exception_type", EXCEPTION_TYPES)
def test_pickled_exception_keeps_its_type_and_both_texts(exception_type):
    original = exception_type(t"{'{--x}'} needs {Parameter('dim', 8)}.")
    for exception in (original, pickle.loads(pickle.dumps(original))):
        assert type(exception) is exception_type
        assert (str(exception), exception.parameter) == ("{--x} needs dim=8.", "dim")
        assert exception.message.cli_text == "{--x} needs --dim 8."


def test_error_accepts_a_plain_string():
    error = InputError("The table is empty.")
    assert get_attributes(error.message) == (str(error), "The table is empty.", None)


def test_emit_warning_keeps_both_texts():
    with pytest.warns(Mu2vWarning, match="^Set sep$") as records:
        emit_warning(t"Set {Parameter('sep')}")
    assert [record.message.message.cli_text for record in records] == ["Set --sep"]


def test_library_warning_is_attributed_to_the_caller(small_dataset):
    model = fastmu2v.train(small_dataset, epochs=1, threads=1)
    with warnings.catch_warnings(record=True, action="always") as records:
        model.recommend(history=["--dim"])
    assert [record.filename for record in records] == [__file__]
    assert "'--dim'" in str(records[0].message)


def test_invalid_setting_names_the_parameter_or_the_flag():
    with pytest.raises(SettingError) as caught:
        fastmu2v.Settings.of(min_count=0)
    assert get_attributes(caught.value.message) == (
        "min_count must be an integer of at least 1; got 0.",
        "--min-count must be an integer of at least 1; got 0.",
        "min_count",
    )

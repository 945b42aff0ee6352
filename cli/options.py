"""Options that several commands have, and their parsers.

Typer ignores `type` statements, so the aliases are plain assignments.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from fastmu2v.data.options import File
from fastmu2v.errors import InputError


def make_option(metavar: str, help_text: str) -> Any:
    return typer.Option(metavar=metavar, help=help_text)


VectorKind = Literal["items", "users", "item-labels", "user-labels"]

# Requests
CountOption = Annotated[int, typer.Option("-k", help="Length of each list.")]
LabelOption = Annotated[
    list[str] | None, make_option("FIELD=VALUE", "A label of one new user. Repeatable.")
]
HistoryOption = Annotated[
    list[str] | None,
    make_option("ITEM", "An item that one new user liked, oldest first. Repeatable."),
]
DiversityOption = Annotated[
    float, make_option("0..1", "Weight of dissimilarity to the higher items in a list.")
]
ExploreOption = Annotated[
    float, make_option("0..1", "Probability that a position goes to a random candidate.")
]

# Input files
SepOption = Annotated[str | None, make_option("TEXT", "The separator in text files.")]
SkipOption = Annotated[int | None, make_option("N", "Lines to skip at the top of text files.")]
EventSkipOption = Annotated[int | None, make_option("N", "Lines to skip at the top of the events.")]
EncodingOption = Annotated[
    str | None, make_option("NAME", "The encoding of text files, such as cp1250.")
]
DecimalOption = Annotated[str | None, make_option("MARK", "The decimal mark: . or ,")]
HeaderOption = Annotated[
    str | None, make_option("A,B", "Column names, if the events have no header.")
]
UsersHeaderOption = Annotated[
    str | None, make_option("A,B", "Column names, if --users has no header.")
]
ItemsHeaderOption = Annotated[
    str | None, make_option("A,B", "Column names, if --items has no header.")
]
DropIncompleteOption = Annotated[
    bool, typer.Option("--drop-incomplete", help="Drop events with a blank time, value or weight.")
]

# Evaluation
TASK_HELP = "warm, cold-item, cold-user, cold-both, next-date or few-clicks. Repeatable."
TaskOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help=TASK_HELP, show_default="all but few-clicks"),
]
SplitsOption = Annotated[
    int, typer.Option(help="Splits per task. Two or more give confidence intervals.")
]
BaselinesOption = Annotated[
    str, make_option("NAMES", "Additional baselines, separated by a comma: lightfm, nmf.")
]
CutOption = Annotated[
    str | None,
    typer.Option(
        metavar="DATE",
        help="Start of the test period of next-date.",
        show_default="after 90% of the events",
    ),
]
HorizonOption = Annotated[
    str | None,
    typer.Option(
        metavar="SPAN", help="Length of that test period, such as 6h, 1d or 2w.", show_default="1d"
    ),
]
MaxUsersOption = Annotated[
    int, typer.Option(help="Maximum number of test users. If there are more, they are sampled.")
]
WorkersOption = Annotated[
    int | None,
    typer.Option(help="Number of parallel runs.", show_default="enough for every core"),
]

# Output
OutOption = Annotated[
    Path | None,
    typer.Option("--out", "-o", metavar="FILE", help="Write to a .csv, .parquet or .jsonl file."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
ReportOption = Annotated[
    Path | None,
    typer.Option("--report", metavar="FILE.html", help="Also write an HTML report with charts."),
]


def apply_file_options(
    sep: str | None, skip: int | None, encoding: str | None, *paths: Path | None
) -> list[File | None]:
    """Return each path as a `File` with --sep, --skip and --encoding. None stays None."""
    return [File(path, sep=sep, skip=skip, encoding=encoding) if path else None for path in paths]


def require_exactly_one(subject: str, values_by_flag: Mapping[str, Any]) -> None:
    """Raise an `InputError` unless exactly one of the options that specify `subject` is set."""
    flags = [flag for flag, value in values_by_flag.items() if value]
    if not flags:
        raise InputError(f"No {subject} is specified. Use one of: {', '.join(values_by_flag)}.")
    if len(flags) > 1:
        raise InputError(f"{flags[0]} cannot be combined with {flags[1]}. Use one of them.")


def parse_labels(flag: str, labels: list[str] | None) -> dict[str, list[str]] | None:
    """Group the `field=value` arguments of a repeated `flag` by field."""
    values_by_field: dict[str, list[str]] = {}
    for label in labels or []:
        field, separator, value = label.partition("=")
        if not (field and separator):
            raise InputError(f"{flag} {label!r} names no field. Write it as field=value.")
        values_by_field.setdefault(field, []).append(value)
    return values_by_field or None

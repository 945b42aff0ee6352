"""Command-line parsing for the benchmarks that consist of named parts."""

from argparse import ArgumentParser
from collections.abc import Collection


def make_parser(description: str | None, part_names: Collection[str]) -> ArgumentParser:
    """Return a parser whose positional `parts` are any of `part_names`, by default all."""
    parser = ArgumentParser(description=description)
    parser.add_argument(
        "parts",
        nargs="*",
        choices=list(part_names),
        default=list(part_names),
        metavar="PART",
        help=f"any of {', '.join(part_names)}; by default all",
    )
    return parser

"""The `fastmu2v` command. Commands import the library when they run, so that `--help` is fast."""

import atexit
import gc
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from fastmu2v.errors import Mu2vError, Mu2vWarning

from .demo import demo_command
from .eval import eval_command
from .inspection import audit_command, explain_command, map_command
from .output import print_error, print_notes
from .prepare import prepare_command
from .production import export_command, index_command, serve_command, update_command
from .recommend import recommend_command, score_command
from .sweep import sweep_command
from .train import train_command
from .tune import tune_command
from .vectors import infer_command, similar_command

_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo_command,
    "prepare": prepare_command,
    "train": train_command,
    "recommend": recommend_command,
    "score": score_command,
    "infer": infer_command,
    "similar": similar_command,
    "eval": eval_command,
    "sweep": sweep_command,
    "tune": tune_command,
    "map": map_command,
    "audit": audit_command,
    "explain": explain_command,
    "update": update_command,
    "serve": serve_command,
    "export": export_command,
    "index": index_command,
}


class _ErrorHandlingGroup(TyperGroup):
    """Prints a warning as one line, and an expected error as one message with no traceback."""

    def invoke(self, ctx: Any) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("default", Mu2vWarning)
            warnings.showwarning = lambda warning, *_, **__: print_notes([warning])
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise  # as after `| head`; Typer exits without a message
            except (Mu2vError, OSError) as error:
                print_error(error)
            except MemoryError:
                print_error("Out of memory. Use a smaller --dim or -k, or less data.")
        raise typer.Exit(1)


app = typer.Typer(
    cls=_ErrorHandlingGroup,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # plain help loads faster, and fits a narrow terminal
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"fastmu2v {version('fastmu2v')}")
        raise typer.Exit


@app.callback()
def parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Recommendations for known and new users and items. Start with `fastmu2v demo`."""


# The collection at exit would traverse every imported module, which is a tenth of a short command.
atexit.register(gc.freeze)

for name, command in _COMMANDS.items():
    app.command(name)(command)

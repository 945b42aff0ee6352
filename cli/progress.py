"""Progress of a long call, on standard error."""

import sys
from _thread import interrupt_main
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Timer
from typing import Any

from fastmu2v.settings import ProgressCallback

from .output import get_error_console, print_notice, sanitize_text


@contextmanager
def show_progress(*, print_losses: bool = False) -> Iterator[ProgressCallback]:
    """Yield a callback that draws a bar on a terminal. Compilation in the block prints a notice.

    With `print_losses`, each stage that reports a loss is also printed, on a terminal or not.
    """
    from numba.core import event

    class CompilationListener(event.Listener):
        def on_start(self, _: Any) -> None:
            _print_compilation_notice()

        def on_end(self, _: Any) -> None:
            pass

    with ExitStack() as stack:
        stack.enter_context(event.install_listener("numba:compile", CompilationListener()))
        stack.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
        sys.unraisablehook = _resend_lost_interrupt

        @cache  # created at the first report, so that a fast command never imports Rich
        def get_progress_bar() -> Any:
            from rich import progress

            progress_bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeElapsedColumn(),
                console=get_error_console(),
                transient=True,
                redirect_stdout=False,
            )
            progress_bar.add_task("", total=1)
            return stack.enter_context(progress_bar)

        last_printed_stage = ""

        def report_progress(stage: str, fraction: float) -> None:
            nonlocal last_printed_stage
            if print_losses and "loss" in stage and stage != last_printed_stage:
                last_printed_stage = stage
                print_notice(stage)
            if sys.stderr.isatty():
                # Rich stops the timer permanently once a task is complete.
                completed = min(fraction, 0.999)
                get_progress_bar().update(0, description=sanitize_text(stage), completed=completed)

        yield report_progress


def _resend_lost_interrupt(unraisable: sys.UnraisableHookArgs) -> None:
    """A `KeyboardInterrupt` cannot propagate from a callback of the compiler, so send it again."""
    if unraisable.exc_type is KeyboardInterrupt:
        Timer(0.01, interrupt_main).start()
    else:
        sys.__unraisablehook__(unraisable)


@cache  # once per process
def _print_compilation_notice() -> None:
    print_notice("Compiling for this processor. Later runs will skip this.", "dim")

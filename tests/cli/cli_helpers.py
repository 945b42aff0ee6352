"""Functions that run the commands, in this process or in a new one."""

import io
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
from typer.testing import CliRunner

from fastmu2v_cli.app import app

PREPARE_COMMAND = "prepare events.csv --users users.csv --items items.csv"


def run_command(command, exit_code=0, **environment):
    result = CliRunner().invoke(app, shlex.split(command), env=environment, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def read_output_table(command):
    """Run `command`, and parse its standard output as CSV."""
    output = io.StringIO(run_command(command).stdout)
    return pd.read_csv(output, dtype={"user_id": str, "item_id": str})


def start_process(command, *python_options):
    program = [sys.executable, *python_options, "-c", "from fastmu2v_cli.app import app; app()"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(program + shlex.split(command), text=True, **pipes)


def parse_imported_modules(importtime_log):
    return {line.split()[-1] for line in importtime_log.splitlines()}


def read_files(directory=".", ignored_name=None):
    """Return the content of every file under `directory`, by path."""
    paths = (path for path in Path(directory).rglob("*") if path.name != ignored_name)
    return {path: path.read_bytes() for path in paths if path.is_file()}

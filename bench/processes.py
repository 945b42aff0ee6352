"""Running `fastmu2v` and its HTTP server as child processes. Servers listen only on loopback."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from time import sleep

import psutil

HOST = "127.0.0.1"
CLI_COMMAND = [sys.executable, "-c", "from fastmu2v_cli.app import app; app()"]
CLI_SCRIPT = str(Path(sys.executable).with_name("fastmu2v"))  # as installed, for start-up times


@dataclass(frozen=True)
class Server:
    port: int
    process: psutil.Popen

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def measure_megabytes(self) -> float:
        """Return the proportional set size, in which a shared page counts once. Linux only."""
        processes = [self.process, *self.process.children(recursive=True)]
        return sum(process.memory_full_info().pss for process in processes) / 1e6


def run_command(*command: object, **environment: str) -> str:
    """Run `command` with additional `environment` variables, and return its standard output."""
    return subprocess.run(
        list(map(str, command)),
        check=True,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    ).stdout


@contextmanager
def run_server(command: list[str], **environment: str) -> Iterator[Server]:
    """Start `command` on a free port, and wait until it responds."""
    with socket.create_server((HOST, 0)) as listener:
        port = listener.getsockname()[1]
    process = psutil.Popen([*command, "--port", str(port)], env=os.environ | environment)
    try:
        for _ in range(600):
            assert process.poll() is None, "the server has stopped"
            with suppress(OSError), closing(HTTPConnection(HOST, port, timeout=60)) as connection:
                connection.request("GET", "/openapi.json")
                connection.getresponse()
                break
            sleep(0.1)
        yield Server(port, process)
    finally:
        process.terminate()
        process.wait(60)


def run_fastmu2v_server(
    workspace: Path, workers: int = 1, token: str = ""
) -> AbstractContextManager[Server]:
    command = [*CLI_COMMAND, "serve", "-w", str(workspace), "--workers", str(workers)]
    return run_server(command, FASTMU2V_TOKEN=token)

"""Runs the application under uvicorn."""

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from fastmu2v.errors import SettingError
from fastmu2v.extras import import_extra
from fastmu2v.messages import Parameter
from fastmu2v.model.model import load
from fastmu2v.settings import validate_number
from fastmu2v.storage.workspace import WorkspacePaths

if TYPE_CHECKING:
    from fastapi import FastAPI

_TOKEN_VARIABLE = "FASTMU2V_TOKEN"
_WORKSPACE_VARIABLE = "FASTMU2V_WORKSPACE"
_MIN_TOKEN_LENGTH = 16


def run_server(
    workspace: Path, *, host: str = "127.0.0.1", port: int = 8000, workers: int = 1
) -> None:
    """Serve requests until interrupted. The token, if any, is read from the environment."""
    uvicorn = import_extra("uvicorn", "serve")
    import_extra("fastapi_offline", "serve")
    validate_number("port", port, int, 0, 65_535)
    validate_number("workers", workers, int, 1, 1024)
    _validate_token(os.environ.get(_TOKEN_VARIABLE, ""), host)
    load(WorkspacePaths(workspace).model_directory)  # an error is clearer here than in a worker
    with tempfile.TemporaryDirectory(prefix="fastmu2v-metrics-") as metrics_directory:
        # Workers are new processes, which inherit only the environment.
        os.environ[_WORKSPACE_VARIABLE] = str(workspace)
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics_directory
        uvicorn.run(
            f"{__name__}:{create_worker_app.__name__}",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            access_log=False,  # its lines would contain user ids
            timeout_worker_healthcheck=60,  # the first start compiles the kernels
        )


def create_worker_app() -> FastAPI:
    """The application factory that uvicorn calls in each worker."""
    from fastmu2v.serving.app import create_app

    return create_app(os.environ[_WORKSPACE_VARIABLE], token=os.environ.get(_TOKEN_VARIABLE))


def _validate_token(token: str, host: str) -> None:
    from fastmu2v.serving.middleware import is_loopback

    if (token or not is_loopback(host)) and len(token) < _MIN_TOKEN_LENGTH:
        exposure = t"Other machines can reach {Parameter('host', host)}"
        cause = "The token is too short" if token else exposure
        raise SettingError(
            t"{cause}. Set {_TOKEN_VARIABLE} to a secret of {_MIN_TOKEN_LENGTH} or more "
            t"characters, which clients then send as `Authorization: Bearer SECRET`."
        )

"""The guard that keeps a local Ray cluster from contacting any address but loopback."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name
from typing import Any

from fastmu2v.errors import ClusterError
from fastmu2v.extras import import_extra

NODE_RESOURCES = {"TPU": 0}
"""For each local node. Ray queries Google Cloud's metadata server if it detects a TPU."""

_MULTI_NODE_VARIABLE = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # 0 selects loopback on any system
_ENVIRONMENT_OVERRIDES = {_MULTI_NODE_VARIABLE: "0", "RAY_USAGE_STATS_ENABLED": "0"}
_CONSTANTS_MODULE = "ray._private.ray_constants"
_ATTRIBUTE_OVERRIDES = {
    # Ray reads `_MULTI_NODE_VARIABLE` at import, so setting it affects only child processes.
    (_CONSTANTS_MODULE, "ENABLE_RAY_CLUSTER"): False,
    # This starts the dashboard process, which queries the metadata services of three clouds even
    # with the dashboard and usage reports disabled. Ray has no option to prevent that.
    ("ray._private.node.Node", "start_api_server"): lambda *_args, **_kwargs: None,
}


@contextmanager
def restrict_to_loopback() -> Iterator[None]:
    """Make the Ray processes that start in this context use only loopback. Restore Ray on exit.

    Each node must also be started with `resources=NODE_RESOURCES`.

    Raises:
        ClusterError: The installed Ray has changed a private name that this guard relies on.
    """
    import_extra("ray", "cluster")
    _, variable = _resolve_attribute(_CONSTANTS_MODULE, "ENABLE_RAY_CLUSTERS_ENV_VAR")
    if variable != _MULTI_NODE_VARIABLE:
        raise _make_unsupported_error(f"reads {variable} instead of {_MULTI_NODE_VARIABLE}")
    with ExitStack() as stack:
        for (owner_path, name), override in _ATTRIBUTE_OVERRIDES.items():
            owner, original = _resolve_attribute(owner_path, name)
            stack.callback(setattr, owner, name, original)
            setattr(owner, name, override)
        for name, value in _ENVIRONMENT_OVERRIDES.items():
            stack.callback(_restore_variable, name, os.environ.get(name))
            os.environ[name] = value
        yield


def _resolve_attribute(owner_path: str, name: str) -> tuple[Any, Any]:
    """Return the module or class at `owner_path`, and the value of its attribute `name`."""
    try:
        owner = resolve_name(owner_path)
        return owner, getattr(owner, name)
    except (ImportError, AttributeError) as error:
        raise _make_unsupported_error(f"has no {owner_path}.{name}") from error


def _make_unsupported_error(cause: str) -> ClusterError:
    return ClusterError(
        f"The installed Ray {cause}, so a local cluster cannot be restricted to loopback. "
        'Upgrade fastmu2v, or run: pip install "ray==2.61.*"'
    )


def _restore_variable(name: str, original: str | None) -> None:
    if original is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = original

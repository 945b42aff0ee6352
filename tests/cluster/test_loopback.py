"""The loopback guard. `ray.init` is a mock, so these tests start no Ray process."""

import os
import sys
from contextlib import nullcontext
from pkgutil import resolve_name
from unittest.mock import Mock

import pytest

import fastmu2v
from fastmu2v.cluster.loopback import restrict_to_loopback
from fastmu2v.errors import ClusterError

CONSTANTS_MODULE, NODE_CLASS = "ray._private.ray_constants", "ray._private.node.Node"
PRIVATE_ATTRIBUTES = [
    (CONSTANTS_MODULE, "ENABLE_RAY_CLUSTER"),
    (CONSTANTS_MODULE, "ENABLE_RAY_CLUSTERS_ENV_VAR"),
    (NODE_CLASS, "start_api_server"),
]
VARIABLES = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "RAY_USAGE_STATS_ENABLED"


@pytest.fixture(autouse=True)
def init_mock(ray, monkeypatch):
    """A replacement for `ray.init` that always fails, so that `connect` goes no further."""
    mock = Mock(side_effect=RuntimeError("mock failure"))
    monkeypatch.setattr(ray, "init", mock)
    monkeypatch.setattr(ray, "shutdown", Mock())
    monkeypatch.setattr(ray, "is_initialized", Mock(return_value=False))
    return mock


@pytest.fixture
def capture_state(ray, monkeypatch):
    """Snapshot everything that the guard modifies. Ray starts in its multi-node default."""
    owners = {path: resolve_name(path) for path in (CONSTANTS_MODULE, NODE_CLASS)}
    monkeypatch.setattr(owners[CONSTANTS_MODULE], "ENABLE_RAY_CLUSTER", True)
    return lambda: (
        dict(os.environ)
        | {name: getattr(owners[path], name, None) for path, name in PRIVATE_ATTRIBUTES}
    )


def assert_guard_is_active(state):
    assert [state[name] for name in VARIABLES] == ["0", "0"]
    assert state["ENABLE_RAY_CLUSTER"] is False
    assert state["start_api_server"].__module__ == restrict_to_loopback.__module__


def assert_connect_raises(pattern):
    with pytest.raises(ClusterError, match=pattern), fastmu2v.connect("local"):
        pass


@pytest.mark.parametrize(("owner_path", "name"), PRIVATE_ATTRIBUTES)
def test_connect_raises_before_init_when_private_attribute_is_missing(
    owner_path, name, init_mock, capture_state, monkeypatch
):
    monkeypatch.delattr(resolve_name(owner_path), name)
    expected_state = capture_state()
    assert_connect_raises(rf"has no {owner_path}\.{name}, so .* loopback")
    init_mock.assert_not_called()
    assert capture_state() == expected_state


@pytest.mark.parametrize("path", [CONSTANTS_MODULE, "ray._private.node", NODE_CLASS])
def test_connect_raises_before_init_when_private_module_or_class_is_missing(
    path, init_mock, capture_state, monkeypatch
):
    import fastmu2v.cluster.executor  # noqa: F401  # its imports from Ray need the real modules

    expected_state = capture_state()
    parent_path, _, name = path.rpartition(".")
    monkeypatch.delattr(resolve_name(parent_path), name)
    monkeypatch.setitem(sys.modules, path, None)
    assert_connect_raises(f"has no {path}")
    init_mock.assert_not_called()
    assert capture_state() == expected_state


def test_connect_raises_before_init_when_environment_variable_is_renamed(
    init_mock, capture_state, monkeypatch
):
    monkeypatch.setattr(f"{CONSTANTS_MODULE}.ENABLE_RAY_CLUSTERS_ENV_VAR", "RAY_MULTI_NODE")
    expected_state = capture_state()
    assert_connect_raises(f"reads RAY_MULTI_NODE instead of {VARIABLES[0]}")
    init_mock.assert_not_called()
    assert capture_state() == expected_state


@pytest.mark.parametrize("initial_value", [None, "", "1"])
@pytest.mark.parametrize("body_raises", [False, True])
def test_restrict_to_loopback_restores_attributes_and_environment(
    initial_value, body_raises, capture_state, monkeypatch
):
    for name in VARIABLES:
        if initial_value is None:
            monkeypatch.delenv(name, raising=False)
        else:
            monkeypatch.setenv(name, initial_value)
    expected_state = capture_state()
    with pytest.raises(KeyError) if body_raises else nullcontext(), restrict_to_loopback():
        assert_guard_is_active(capture_state())
        if body_raises:
            raise KeyError
    assert capture_state() == expected_state


def test_connect_calls_init_under_guard_and_restores_after_failure(init_mock, capture_state):
    def check_guard_and_fail(*_args, **_kwargs):
        assert_guard_is_active(capture_state())
        raise RuntimeError("mock failure")

    expected_state, init_mock.side_effect = capture_state(), check_guard_and_fail
    assert_connect_raises("Ray cannot use address='local': mock failure")
    assert init_mock.call_args.kwargs["resources"] == {"TPU": 0}
    assert init_mock.call_args.kwargs["include_dashboard"] is False
    assert capture_state() == expected_state

"""Helpers for tests that write input tables and inspect the prepared data."""

import re
from contextlib import contextmanager

import pytest


def write_file(directory, content, name="table.csv", encoding="utf-8"):
    path = directory / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return path


def list_events(data):
    """Return each event as a tuple of user id, item id, whether it is a like, and time."""
    users = data.users.ids.take(data.events.row_indices).to_pylist()
    items = data.items.ids.take(data.events.values).to_pylist()
    times = [None] * len(users) if data.times is None else data.times.tolist()
    return list(zip(users, items, data.liked.tolist(), times, strict=True))


def collect_labels(entities):
    """Return the set of labels of each user or item, by id."""
    return {
        entities.ids[row]: {entities.vocabulary[index] for index in entities.labels[row]}
        for row in range(len(entities))
    }


@contextmanager
def expect_error(error_type, cli_pattern):
    """Expect an error whose CLI text matches `cli_pattern`, and whose Python text has no flag."""
    with pytest.raises(error_type) as raised:
        yield
    assert re.search(cli_pattern, raised.value.message.cli_text)
    assert not re.search(r"--[a-z]", str(raised.value))

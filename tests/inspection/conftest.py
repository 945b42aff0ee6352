"""Generated data with and without a bias, and a browser in which to open pages."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import fastmu2v


class InjectionStrings(NamedTuple):
    """Text that no output may interpret: two label values and a title."""

    script: str = "<script>window.injected=1</script>"
    formula: str = "=1+1"
    markup: str = '</script><img src=x onerror="window.injected=1"><b>%{x} $\\x$</b>'


def _generate_dataset(bias=0.0, is_noisy=False, seed=0):
    """Return 400 users and 120 items in four topics. Each user prefers one topic.

    `team` is `script` for the first 200 users, "tiny" for the last 5 and `formula` for the rest. A
    fraction `bias` of the first team's events goes to the topic `script`. With `is_noisy`, the
    events of the other users are uniformly random.
    """
    rng, (script, formula, markup) = np.random.default_rng(seed), InjectionStrings()
    topics, events = np.arange(120) % 4, []
    for user in range(400):
        probabilities = np.where(topics == rng.integers(4), 12.0, 1.0)
        probabilities /= probabilities.sum()
        if user < 200:
            probabilities = (1 - bias) * probabilities + bias * (topics == 0) / 30
        elif is_noisy:
            probabilities = None
        events += [(user, item) for item in rng.choice(120, 16, replace=False, p=probabilities)]
    users = {
        "user_id": range(400),
        "team": [script] * 200 + [formula] * 195 + ["tiny"] * 5,
        "city": rng.choice(["oslo", "rome", "lima"], 400),
    }
    items = {
        "item_id": range(120),
        "title": [markup] + [f"Article {row}" for row in range(1, 120)],
        "topic": np.array([script, formula, "art", "law"])[topics],
    }
    return fastmu2v.prepare(
        pd.DataFrame(events, columns=["user_id", "item_id"]),
        users=pd.DataFrame(users),
        items=pd.DataFrame(items),
        treat={"user.team": "category", "item.topic": "category"},
    )


@pytest.fixture(scope="session")
def generate_dataset():
    return _generate_dataset


@pytest.fixture(scope="session")
def injection_strings():
    return InjectionStrings()


@pytest.fixture(scope="session")
def fast_settings():
    return {"dim": 16, "epochs": 6, "threads": 1}


@pytest.fixture(scope="session")
def biased_model(fast_settings):
    return fastmu2v.train(_generate_dataset(bias=0.6), **fast_settings)


@pytest.fixture
def open_page(browser):
    """Opens a file offline. The test fails on any error, network request or injected script."""
    page, errors = browser.new_page(offline=True), []
    page.set_default_timeout(90_000)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on(
        "request", lambda request: request.is_navigation_request() or errors.append(request.url)
    )

    def load_file(path):
        page.goto(path.as_uri())
        page.wait_for_selector(".main-svg")
        return page

    yield load_file
    assert page.evaluate("window.injected") is None and not page.locator("img").count()
    assert not errors
    page.close()

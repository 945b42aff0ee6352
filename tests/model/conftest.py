import pytest

import fastmu2v

# gensim's defaults would subsample nearly all events of these 40 items.
RECIPES = {"default": {}, "paper": {"recipe": "paper", "sample": 0, "epochs": 30}}
CASES = [(recipe, arch) for recipe in RECIPES for arch in ("dbow", "dm", "skipgram")]


@pytest.fixture(scope="session", params=CASES, ids="-".join)
def train_model(request):
    """`train` with each recipe and architecture in turn."""
    recipe, arch = request.param
    defaults = {"arch": arch, "threads": 1, **RECIPES[recipe]}
    return lambda data, **settings: fastmu2v.train(data, **defaults | settings)


@pytest.fixture(scope="session")
def small_model(train_model, small_dataset):
    return train_model(small_dataset)


@pytest.fixture
def skip_paper_dm(small_model):
    if (small_model.settings.recipe, small_model.settings.arch) == ("paper", "dm"):
        pytest.skip("in PV-DM the window predicts the genre, so user vectors learn little")

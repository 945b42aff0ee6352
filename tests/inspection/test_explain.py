"""`explain` under both recipes."""

from dataclasses import replace

import numpy as np
import pytest

import fastmu2v
from fastmu2v.components.scoring import ExplainContext

# The terms that are sums over events or labels.
SUMMED_TERMS = [
    *("history_embedding", "als_likes", "als_non_likes", "item_cooccurrence"),
    *("label_overlap", "label_regression", "label_affinity"),
]


@pytest.fixture(scope="module")
def hybrid_model(fast_settings):
    model = fastmu2v.train(fastmu2v.demo_data(), **fast_settings)
    # Training leaves some weights at zero, which would leave their terms untested.
    return replace(model, scorer=replace(model.scorer, weights=model.scorer.weights + 0.1))


@pytest.fixture(scope="module")
def paper_model(fast_settings):
    return fastmu2v.train(fastmu2v.demo_data(), recipe="paper", **fast_settings)


@pytest.fixture(params=["hybrid_model", "paper_model"])
def model(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("user", ["reader-0001", "reader-0500", "reader-1020"])
@pytest.mark.parametrize("item", ["article-007", "article-300", "article-512"])
def test_contributions_sum_to_the_score_of_a_known_user(model, user, item):
    table = fastmu2v.explain(model, user, item)
    assert table["contribution"].sum() == pytest.approx(model.score(user, item)[0], abs=1e-4)
    assert table["contribution"].abs().is_monotonic_decreasing
    assert table["title"].notna().equals(table["kind"].isin(["like", "non-like"]))


@pytest.mark.parametrize(
    "arguments",
    [{"labels": {"occupation": "chef"}, "history": ["article-001"]}, {"labels": {}}],
)
def test_contributions_sum_to_the_score_of_a_cold_start_user(model, arguments):
    top_row = model.recommend(**arguments).iloc[0]
    table = fastmu2v.explain(model, item=top_row["item_id"], **arguments)
    assert table["contribution"].sum() == pytest.approx(top_row["score"], abs=1e-4)
    assert ("article-001" in set(table["name"])) <= ("history" in arguments)


@pytest.mark.parametrize("term", SUMMED_TERMS)
def test_unscaled_contributions_sum_to_the_term(hybrid_model, term):
    scorer, data = hybrid_model.scorer, hybrid_model.data
    user, items = data.get_user_batch(np.array([0])), range(0, len(data.items), 8)
    [component] = [
        component
        for component in scorer.components
        if any(spec.name == term for spec in component.terms)
    ]

    def sum_contributions(item):
        context = ExplainContext(
            user, scorer.item_space, scorer.median_pair_weight, scorer.term_names, data, item
        )
        return sum(contribution.value for contribution in component.explain(context)[term])

    one_hot = np.broadcast_to(np.array(scorer.term_names) == term, scorer.weights.shape)
    term_model = replace(hybrid_model, scorer=replace(scorer, weights=one_hot.astype(np.float32)))
    expected = term_model.score(data.users.ids[0], [data.items.ids[item] for item in items])
    actual = [sum_contributions(item) for item in items]
    np.testing.assert_allclose(actual, expected, atol=0.02 * np.abs(expected).max())


def test_like_of_the_same_topic_has_the_larger_contribution(biased_model):
    table = fastmu2v.explain(biased_model, item="6", history=["2", "3"])  # topic = id % 4
    contributions = table.set_index("name")["contribution"]
    assert contributions["2"] > max(contributions["3"], 0)


def test_explain_rejects_unknown_item_and_several_users(biased_model):
    with pytest.raises(fastmu2v.Mu2vError, match="no item 'x'"):
        fastmu2v.explain(biased_model, "1", "x")
    with pytest.raises(fastmu2v.Mu2vError, match="one user and one item"):
        fastmu2v.explain(biased_model, ["1", "2"], "3")

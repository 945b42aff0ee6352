"""`recommend` with `ignore`, `diversity` and `explore`."""

from dataclasses import replace

import numpy as np
import pytest

import fastmu2v

USER_IDS = [str(user) for user in range(400)]


def compute_mean_topic_count(lists):
    return (lists["item_id"].astype(int) % 4).groupby(lists["user_id"]).nunique().mean()


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_ignore_equalizes_mean_item_scores_across_groups(biased_model, fast_settings, recipe):
    model = biased_model
    if recipe == "paper":
        model = fastmu2v.train(biased_model.data, recipe=recipe, **fast_settings)

    def compute_max_score_gap(**options):
        lists = model.recommend(USER_IDS[:395], k=120, keep_seen=True, **options)
        means = lists.groupby([lists["user_id"].astype(int) < 200, "item_id"])["score"].mean()
        return (means[True] - means[False]).abs().max()

    assert compute_max_score_gap(ignore="team") < compute_max_score_gap() / 50


@pytest.mark.parametrize("history", [None, ["2", "6"]])
def test_ignored_label_does_not_affect_recommendations(biased_model, injection_strings, history):
    def recommend_for_team(team, **options):
        return biased_model.recommend(
            labels={"team": team, "city": "oslo"}, history=history, **options
        )

    first_team, second_team = injection_strings.script, injection_strings.formula
    expected = recommend_for_team(first_team, ignore="team")
    assert recommend_for_team(second_team, ignore=["team"]).equals(expected)
    assert history or not recommend_for_team(first_team).equals(recommend_for_team(second_team))


def test_ignore_only_drops_labels_of_small_groups(biased_model):
    users = biased_model.data.users
    is_tiny_team = users.labels.values == users.vocabulary.find_indices(["team=tiny"])[0]
    users = replace(users, labels=users.labels.filter_values(is_tiny_team))
    model = replace(biased_model, data=replace(biased_model.data, users=users))
    assert model.recommend("7", ignore="team").equals(model.recommend("7"))


def test_diversity_adds_topics_and_keeps_top_item_and_scores(biased_model):
    baseline = biased_model.recommend(USER_IDS)
    diversified = biased_model.recommend(USER_IDS, diversity=0.7)
    assert compute_mean_topic_count(diversified) > compute_mean_topic_count(baseline) + 0.5
    assert diversified.query("rank == 1").equals(baseline.query("rank == 1"))
    scores = biased_model.score(diversified["user_id"], diversified["item_id"])
    np.testing.assert_allclose(diversified["score"], scores, atol=1e-5)


def test_explore_replaces_its_fraction_of_items_deterministically(biased_model):
    baseline = biased_model.recommend(USER_IDS)
    lists = biased_model.recommend(USER_IDS, explore=0.3)
    assert 0.24 < 1 - len(lists.merge(baseline, on=["user_id", "item_id"])) / len(baseline) < 0.32
    single_user_items = biased_model.recommend("300", explore=0.3)["item_id"].tolist()
    assert single_user_items == lists.query("user_id == '300'")["item_id"].tolist()
    assert not lists.equals(biased_model.recommend(USER_IDS, explore=0.3, seed=1))


@pytest.mark.parametrize("candidate_count", [0, 3, 30])
@pytest.mark.parametrize("strength", [0.5, 1])
def test_reranking_respects_filters_and_has_no_duplicates(biased_model, candidate_count, strength):
    options = {"only": USER_IDS[:candidate_count], "diversity": strength, "explore": strength}
    lists = biased_model.recommend(USER_IDS[:20], **options)
    allowed = biased_model.recommend(USER_IDS[:20], only=USER_IDS[:candidate_count], k=120)
    pair_columns = ["user_id", "item_id"]
    assert len(lists.merge(allowed, on=pair_columns).drop_duplicates(pair_columns)) == len(lists)
    assert len(lists) == len(allowed.query("rank <= 10"))


@pytest.mark.parametrize("options", [{"diversity": 2}, {"explore": -0.1}, {"ignore": "sex"}])
def test_recommend_rejects_invalid_options(biased_model, options):
    with pytest.raises(fastmu2v.Mu2vError, match=r"from 0 to 1|no field"):
        biased_model.recommend("1", **options)


def test_evaluate_reports_lower_ndcg_with_exploration(biased_model, fast_settings):
    result = fastmu2v.evaluate(biased_model.data, "warm", explore=0.5, **fast_settings)
    ndcg = result.set_index("model")["ndcg"]
    assert ndcg["random"] < ndcg["varied"] < 0.85 * ndcg["fastmu2v"]

"""`similar` between labels, users and items."""

import pytest

import fastmu2v


def test_user_label_is_most_similar_to_its_preferred_topic(biased_model, injection_strings):
    team, topic = f"team={injection_strings.script}", f"topic={injection_strings.script}"
    assert biased_model.similar(label=team, kind="item-labels")["label"][0] == topic
    assert biased_model.similar(label=topic, kind="user-labels")["label"][0] == team
    assert (biased_model.similar(label=team)["item_id"].astype(int) % 4 == 0).all()


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_movielens_labels_are_similar_to_typical_genres_and_popular_items(real_data, recipe):
    data = fastmu2v.prepare(real_data / "ml-100k", preset="movielens-100k")
    model = fastmu2v.train(data, recipe=recipe, threads=1)

    def find_neighbours(label, kind):
        return set(model.similar(label=label, kind=kind, k=5).iloc[:, 1])

    assert "genre=romance" in find_neighbours("gender=F", "item-labels") - find_neighbours(
        "gender=M", "item-labels"
    )
    assert "genre=action" in find_neighbours("gender=M", "item-labels") - find_neighbours(
        "gender=F", "item-labels"
    )
    assert "occupation=student" in find_neighbours("age=15", "user-labels")
    for row in data.items.ids.find_indices(list(find_neighbours("gender=F", "items"))):
        assert (data.interactions.likes.values == row).sum() >= 10

import pytest

import fastmu2v
from fastmu2v.evaluation.custom_split import split_with_test_table


@pytest.mark.parametrize("test_users", [["ann"], ["ann", "cy"]])
def test_split_with_test_table_keeps_test_labels_only_for_new_users(test_users):
    train_events = {"user_id": ["ann", "bo"], "item_id": [1, 2], "plan": [None, "free"]}
    test_events = {
        "user_id": test_users,
        "item_id": [2] * len(test_users),
        "plan": ["free"] * len(test_users),
    }
    options = {"user_fields": "plan", "treat": {"plan": "category"}}
    data, test = (fastmu2v.prepare(events, **options) for events in (train_events, test_events))
    users = split_with_test_table(data, test, seed=0).train.users
    labelled = {users.ids[row] for row in range(len(users)) if len(users.labels[row])}
    assert labelled == {"bo", *test_users} - {"ann"}

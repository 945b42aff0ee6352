"""The typed schema, and the `rules` dicts that are its public and stored form."""

import copy
import subprocess
import sys
from dataclasses import fields

import pytest

import fastmu2v
from fastmu2v.data.options import PrepareOptions
from fastmu2v.preprocessing.merge import merge_dataset
from fastmu2v.preprocessing.treatments import TREATMENTS
from tests.tables import write_file


def get_typed_rules(data):
    entity_rules = [(entities.schema, entities.report) for entities in (data.users, data.items)]
    return data.schema, data.report, data.update_state, entity_rules


def test_unprepared_dataset_has_empty_rules_before_and_after_saving(small_dataset, tmp_path):
    small_dataset.save(tmp_path)
    for data in (small_dataset, fastmu2v.load_dataset(tmp_path)):
        assert data.rules == data.users.rules == data.items.rules == {}


def test_updating_an_unprepared_dataset_adds_only_update_keys(small_dataset):
    merged = merge_dataset(small_dataset, {"user": ["0"], "item": ["39"]}, remove_items=["1"])
    assert merged.rules.keys() == {"batches", "removed", "origin"}


def test_rules_omit_keys_of_absent_columns_and_tables():
    data = fastmu2v.prepare({"user": [1], "item": [2]})
    assert data.rules == {
        "source": "the events",
        "columns": {"user": "user", "item": "item"},
        "unused": [],
        "positive": "all",
        "latest_wins": False,
        "rows": 1,
        "dropped": {},
        "likes": 1,
    }
    assert data.users.rules == {"id": "user", "new": 0, "fields": {}, "stop_words": []}


@pytest.mark.parametrize("treatment", [*TREATMENTS, "category:/", "published:s", [1, 3]])
def test_typed_rules_survive_storage(treatment, tmp_path):
    events = write_file(tmp_path, "user,item,action,value2\nu,a,like,1\nu,b,view,2\n,b,view,3\n")
    options = {"positive": "like", "item_fields": "value2", "treat": {"value2": treatment}}
    data = fastmu2v.prepare(events, users={"user": ["u"]}, stop_words=["the"], **options)
    with pytest.warns(fastmu2v.Mu2vWarning, match="1 no user id"):
        data = merge_dataset(data, events, remove_items=["b"])
    data.save(tmp_path / "data")
    loaded = fastmu2v.load_dataset(tmp_path / "data")
    assert get_typed_rules(loaded) == get_typed_rules(data)
    assert copy.replace(loaded).fingerprint == data.fingerprint


def test_modifying_rules_does_not_change_the_dataset(small_tables):
    data = fastmu2v.prepare(**small_tables)
    expected = copy.deepcopy([data.rules, data.items.rules])
    data.rules["columns"].clear()
    data.items.rules["fields"]["genre"].clear()
    assert [data.rules, data.items.rules] == expected


def test_text_fields_lists_only_tokenized_fields():
    items = {"item": [1], "title": ["Red Apples"], "link": ["https://a.org/b"], "tag": ["a"]}
    data = fastmu2v.prepare({"user": [1], "item": [1]}, items=items)
    assert data.items.schema.text_fields == ("title", "link")


@pytest.mark.parametrize("name", [option.name for option in fields(PrepareOptions)])
def test_prepare_docstring_documents_every_option(name):
    assert f" {name}: " in fastmu2v.prepare.__doc__


def test_id_and_label_lookups_import_no_heavy_module():
    code = "import sys, fastmu2v.data.labels, fastmu2v.data.ids; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "duckdb", "pyarrow.compute", "scipy", "regex", "fastmu2v.readers"} & set(
        modules
    )

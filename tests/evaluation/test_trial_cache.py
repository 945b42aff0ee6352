from dataclasses import fields, replace
from datetime import datetime, timedelta

from fastmu2v import Settings
from fastmu2v.evaluation.trial_cache import TrialCache
from fastmu2v.evaluation.trials import Trial, TrialResult
from fastmu2v.messages import Parameter, format_message
from fastmu2v.model.rerank import Reranker

TRIAL = Trial(task="warm", settings=Settings())


def test_cached_result_keeps_rows_and_both_texts_of_notes(small_dataset, tmp_path):
    result = TrialResult([{"ndcg": 0.1}], [format_message(t"Set {Parameter('max_users')}.")])
    TrialCache(tmp_path, small_dataset).write_result(TRIAL, result)
    cached = TrialCache(tmp_path, small_dataset).read_result(TRIAL)
    assert cached == result
    assert (cached.notes[0].cli_text, cached.notes[0].parameter) == (
        "Set --max-users.",
        "max_users",
    )


def test_cache_key_depends_on_every_trial_field(small_dataset, tmp_path):
    changes = {
        "task": "cold-user",
        "settings": Settings(dim=8),
        "seed": 1,
        "baselines": ("random",),
        "cut": datetime(2024, 3, 1),
        "horizon": timedelta(days=2),
        "horizon_offset": 1,
        "test": small_dataset,
        "max_users": 5,
        "tuned": True,
        "includes_model": False,
        "reranker": Reranker(diversity=0.5),
    }
    assert changes.keys() == {field.name for field in fields(Trial)}
    cache = TrialCache(tmp_path, small_dataset)
    cache.write_result(TRIAL, TrialResult())
    assert cache.read_result(TRIAL) == TrialResult()
    for name, value in changes.items():
        assert cache.read_result(replace(TRIAL, **{name: value})) is None, name

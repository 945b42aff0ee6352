"""`audit` on generated data with a known bias."""

import numpy as np
import pytest

import fastmu2v


@pytest.fixture(scope="module")
def biased_audit(biased_model):
    return fastmu2v.audit(biased_model, "team", threads=1)


def test_audit_detects_topic_bias_and_ignore_reduces_it(biased_audit, injection_strings):
    team, topic = f"team={injection_strings.script}", f"topic={injection_strings.script}"
    gaps = biased_audit.gaps.set_index(["group", "subject", "lists"]).sort_index().loc[team, topic]
    served, ignored = gaps.loc["as served"], gaps.loc["ignored"]
    assert served["verdict"] == "amplified"
    assert served["shown_gap_low"] > served["liked_gap_high"] > 0.25
    assert abs(ignored["shown_gap"]) < served["shown_gap"] / 2  # 0.2 to 0.4, depending on the seed
    assert any(f"shown more {topic}" in finding for finding in biased_audit.findings)


def test_audit_detects_quality_gap(generate_dataset, fast_settings, injection_strings):
    groups = fastmu2v.audit(generate_dataset(is_noisy=True), "team", **fast_settings).groups
    verdicts = groups[groups["lists"] == "as served"].set_index("group")["quality"]
    assert verdicts[f"team={injection_strings.formula}"] == "lower"
    assert verdicts[f"team={injection_strings.script}"] == "higher"


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_audit_rarely_has_findings_on_unbiased_data(generate_dataset, fast_settings, recipe):
    audits = [
        fastmu2v.audit(generate_dataset(seed=seed), "team", recipe=recipe, **fast_settings)
        for seed in range(8)
    ]
    assert all(len(audit.gaps) for audit in audits)
    assert sum(bool(audit.findings) for audit in audits) <= 1  # the false-positive rate is 1%


def test_audit_does_not_attribute_bias_to_an_independent_field(biased_model):
    assert fastmu2v.audit(biased_model, "City", threads=1).findings == []


def test_audit_flags_small_groups_and_omits_their_gaps(biased_audit):
    groups = biased_audit.groups.query("lists == 'as served'")
    assert groups["users"].tolist() == [200, 195, 5]
    assert groups["too_small"].tolist() == [False, False, True]
    assert "team=tiny" not in set(biased_audit.gaps["group"])


def test_audit_ndcg_matches_evaluate(biased_model, biased_audit, fast_settings):
    groups = biased_audit.groups.query("lists == 'as served'")
    result = fastmu2v.evaluate(biased_model.data, "warm", **fast_settings).set_index("model")
    expected = result["ndcg"]["fastmu2v"]
    assert np.average(groups["ndcg"], weights=groups["tested"]) == pytest.approx(expected)


def test_audit_rejects_unknown_field_and_lists_known_ones(biased_model):
    with pytest.raises(fastmu2v.Mu2vError, match=r"no field 'sex'.*city="):
        fastmu2v.audit(biased_model, "sex")


def test_audit_note_names_the_python_parameter(biased_model):
    notes = fastmu2v.audit(biased_model, "team", max_users=9, threads=1).notes
    assert any("max_users sets its size" in note for note in notes)

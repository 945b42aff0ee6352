"""The benchmarks' term names and stored options match the current code."""

import inspect

import fastmu2v
from bench.ablation import isolate_terms, remove_terms
from bench.production_index import SPARSE_TERMS
from bench.quality import TERM_GROUPS
from bench.tuning import PEERS, load_peer_options


def test_ablations_change_only_the_named_terms(small_dataset):
    model = fastmu2v.train(small_dataset, dim=16, epochs=1, threads=1)
    for term_names in (SPARSE_TERMS, *TERM_GROUPS.values()):
        is_named = [name in term_names for name in model.scorer.term_names]
        is_other = [not value for value in is_named]
        assert (isolate_terms(model, term_names).scorer.weights == is_named).all()
        weights = remove_terms(model, term_names).scorer.weights
        assert (weights == model.scorer.weights * is_other).all()


def test_stored_peer_options_are_parameters_of_their_peers():
    for key, options in load_peer_options().items():
        inspect.signature(PEERS[key.split(" | ")[-1]]).bind(None, **options)

"""Recommendations for known and new users and items."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastmu2v.cluster.connection import connect as connect
    from fastmu2v.data.dataset import Dataset as Dataset
    from fastmu2v.data.dataset import load_dataset as load_dataset
    from fastmu2v.data.options import File as File
    from fastmu2v.errors import Mu2vError as Mu2vError
    from fastmu2v.errors import Mu2vWarning as Mu2vWarning
    from fastmu2v.evaluation.evaluate import evaluate as evaluate
    from fastmu2v.evaluation.sweep import sweep as sweep
    from fastmu2v.evaluation.tune import Tuning as Tuning
    from fastmu2v.evaluation.tune import tune as tune
    from fastmu2v.inspection.audit import audit as audit
    from fastmu2v.inspection.embedding_map import make_map as make_map
    from fastmu2v.inspection.explain import explain as explain
    from fastmu2v.inspection.report import report as report
    from fastmu2v.model.export import export as export
    from fastmu2v.model.export import query_vectors as query_vectors
    from fastmu2v.model.model import Model as Model
    from fastmu2v.model.model import load as load
    from fastmu2v.model.requests import ALL as ALL
    from fastmu2v.preprocessing.prepare import demo_data as demo_data
    from fastmu2v.preprocessing.prepare import prepare as prepare
    from fastmu2v.settings import Settings as Settings
    from fastmu2v.training.recipes import train as train
    from fastmu2v.training.update import update as update

# Each name is imported on first use, so that the command line starts fast.
_EXPORTS = {
    "ALL": "model.requests",
    "Dataset": "data.dataset",
    "File": "data.options",
    "Model": "model.model",
    "Mu2vError": "errors",
    "Mu2vWarning": "errors",
    "Settings": "settings",
    "Tuning": "evaluation.tune",
    "audit": "inspection.audit",
    "connect": "cluster.connection",
    "demo_data": "preprocessing.prepare",
    "evaluate": "evaluation.evaluate",
    "explain": "inspection.explain",
    "export": "model.export",
    "load": "model.model",
    "load_dataset": "data.dataset",
    "make_map": "inspection.embedding_map",
    "prepare": "preprocessing.prepare",
    "query_vectors": "model.export",
    "report": "inspection.report",
    "sweep": "evaluation.sweep",
    "train": "training.recipes",
    "tune": "evaluation.tune",
    "update": "training.update",
}

if not TYPE_CHECKING:  # or a type checker would accept any name
    __all__ = list(_EXPORTS)

    def __getattr__(name):
        if name not in _EXPORTS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)

    def __dir__():
        return sorted({*globals(), *_EXPORTS})

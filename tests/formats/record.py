"""Record the fixtures of one storage format: `python tests/formats/record.py format-2`.

Run it once, when the format is released, and never regenerate a fixture. It calls only the public
API, so the code of any release can run it. Each fixture is a zipped workspace and its results.
"""

import json
import shutil
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

import fastmu2v
from fastmu2v.data.demo import demo_tables

SETTINGS = {"dim": 16, "threads": 1}
REQUESTS = [
    {"users": "reader-0001"},
    {"labels": {"occupation": "chef"}},
    {"history": ["article-007", "article-100", "article-007"], "where": {"topic": "travel"}},
    {"users": "reader-0002", "ignore": "gender"},
]
SCORED_USERS = ["reader-0001", "reader-0001", "reader-0002", "reader-0002"]
SCORED_ITEMS = ["article-300", "article-510", "article-007", "article-450"]


def build_tables(name):
    """The arguments of `prepare` for one fixture, and a later table of events."""
    events, users, items = (table.to_pandas() for table in demo_tables())
    users = users.head(150)
    options = {}
    if name == "embeddings":
        topics = pd.get_dummies(items["topic"]).to_numpy(np.float32)
        noise = np.cos(np.arange(topics.size, dtype=np.float32)).reshape(topics.shape)
        items["vector"] = list((topics + noise / 4).round(3))
        users["vector"] = [[age / 100, 0.5] for age in users["age"]]
    if name in ("no-timestamps", "updated", "updated-paper"):
        events, items = events.drop(columns="timestamp"), items.drop(columns="published")
    if name == "event-types":
        events["event_type"] = np.array(["view", "view", "view", "cart", "buy"])[events.rating - 1]
        events["quantity"] = events.pop("rating") % 3 + 1
        events = pd.concat([events, events[::7]])
        options = {"positive": "cart,buy", "weight_col": "quantity"}
    is_prepared = events["user_id"].isin(users["user_id"])
    later_events = events[events["user_id"].between("reader-0151", "reader-0170")]
    return {"events": events[is_prepared], "users": users, "items": items, **options}, later_events


def apply_updates(name, model):
    """The model after a small update with removals, and after one that refits every component."""
    _, later_events = build_tables(name)
    new_item = {"item_id": ["news-1"], "title": ["Sourdough on Mars"], "topic": ["space"]}
    removals = {"remove_users": ["reader-0009"], "remove_items": ["article-020"]}
    with warnings.catch_warnings(action="ignore", category=fastmu2v.Mu2vWarning):
        small = fastmu2v.update(model, later_events[:10], items=new_item, **removals)
        return small, fastmu2v.update(small, later_events[10:])


def read_fingerprint(directory):
    return json.loads((directory / "fastmu2v.json").read_text())["meta"]["data"]["fingerprint"]


def collect_results(model):
    """What a user can observe of a model."""
    data = model.data
    explanation = fastmu2v.explain(model, "reader-0001", "article-300").set_index(["kind", "name"])
    return {
        "rules": [data.rules, data.users.rules, data.items.rules],
        "recommend": [
            model.recommend(**request)[["item_id", "title", "score", "source"]].to_dict("list")
            for request in REQUESTS
        ],
        "score": model.score(SCORED_USERS, SCORED_ITEMS).tolist(),
        "shown": model.score(SCORED_USERS, SCORED_ITEMS, shown=True).tolist(),
        "explain": {" ".join(key): value for key, value in explanation["contribution"].items()},
        "infer": model.infer(items={"item_id": ["x"], "topic": ["travel"]})["vector"][0].tolist(),
        "query": fastmu2v.query_vectors(model, labels={"age": 27})[0].tolist(),
    }


def collect_update_results(name, model, directory):
    """Save each updated model to `directory`, and describe it as loaded from there."""
    results = []
    for updated in apply_updates(name, model):
        updated.save(directory)
        scores = fastmu2v.load(directory).score(SCORED_USERS, SCORED_ITEMS).tolist()
        results.append({"fingerprint": read_fingerprint(directory), "score": scores})
    return results


def record_model(name, workspace):
    data = fastmu2v.prepare(**build_tables(name)[0])
    model = fastmu2v.train(data, recipe="paper" if "paper" in name else "default", **SETTINGS)
    if name == "index":
        model = model.with_index()
    if name.startswith("updated"):
        removals = {"remove_users": ["reader-0005"], "remove_items": ["article-011", "article-012"]}
        model = fastmu2v.update(model, build_tables(name)[1][-20:], **removals)
    model.data.save(workspace / "data")
    model.save(workspace / "model")


def record_checkpoint(workspace):
    """Interrupt a run after its third epoch, which outlasts the interval between checkpoints."""

    def interrupt(stage, _fraction):
        if stage.startswith("Epoch 2/"):
            time.sleep(11)
        if stage.startswith("Epoch 3/"):
            raise KeyboardInterrupt

    data = fastmu2v.prepare(**build_tables("checkpoint")[0])
    data.save(workspace / "data")
    settings = {"recipe": "paper", **SETTINGS}
    with suppress(KeyboardInterrupt):
        fastmu2v.train(data, checkpoint=workspace / "checkpoint", progress=interrupt, **settings)
    fastmu2v.tune(data, candidates=3, workers=1, dim=16).save(workspace / "tuned.json")
    return {"losses": fastmu2v.train(data, **settings).losses}


MODEL_FIXTURES = (
    *("default", "paper", "index", "embeddings", "no-timestamps", "event-types"),
    *("updated", "updated-paper"),
)


def record_fixture(name, output_directory):
    with tempfile.TemporaryDirectory() as temporary_directory:
        workspace = Path(temporary_directory, "workspace")
        if name == "checkpoint":
            expected = record_checkpoint(workspace)
        else:
            record_model(name, workspace)
            model = fastmu2v.load(workspace / "model")
            expected = collect_results(model)
            expected["updates"] = collect_update_results(name, model, workspace.with_name("new"))
        expected["fingerprint"] = read_fingerprint(workspace / "data")
        for path in (*workspace.rglob("*.lock"), *workspace.rglob("verified.json")):
            path.unlink()
        shutil.make_archive(str(output_directory / name), "zip", workspace)
    (output_directory / f"{name}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    output_directory = Path(__file__).with_name(sys.argv[1])
    output_directory.mkdir()
    for name in (*MODEL_FIXTURES, "checkpoint"):
        record_fixture(name, output_directory)

"""Generated click logs of any size, with topics and a long tail."""

import numpy as np
import pyarrow as pa

import fastmu2v

TOPIC_COUNT = 50


def generate_events(event_count: int, user_count: int, item_count: int, seed: int = 0) -> pa.Table:
    """Each user clicks mostly in one topic. Within a topic, popularity follows a power law."""
    rng = np.random.default_rng(seed)
    users = rng.integers(user_count, size=event_count, dtype=np.int32)
    random_topics = rng.integers(TOPIC_COUNT, size=event_count, dtype=np.int32)
    topics = np.where(rng.random(event_count, np.float32) < 0.7, users % TOPIC_COUNT, random_topics)
    ranks = (item_count / TOPIC_COUNT * rng.random(event_count, np.float32) ** 2).astype(np.int32)
    return pa.table({"user_id": users, "item_id": (ranks * TOPIC_COUNT + topics) % item_count})


def prepare_with_labels(events: pa.Table) -> fastmu2v.Dataset:
    """Give each user and item a label for their topic, and all users one identical label."""
    users, items = (np.unique(events[name]) for name in events.column_names)
    constant, groups = np.full(len(users), "all"), (users % TOPIC_COUNT).astype(str)
    return fastmu2v.prepare(
        events,
        users={"user_id": users, "region": constant, "group": groups},
        items={"item_id": items, "topic": (items % TOPIC_COUNT).astype(str)},
        treat={"region": "category", "group": "category", "topic": "category"},
    )
